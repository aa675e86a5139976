"""Decides where the labels of a folder's images are: in its folders' names, or in its lists."""

from pathlib import Path

from agls_jax.datasets import class_folders, folder_lists, image_files, manifests
from agls_jax.datasets.image_files import Tree
from agls_jax.datasets.labels import NoLabelsError
from agls_jax.datasets.listing import Listing
from agls_jax.datasets.reading import Reading
from agls_jax.errors import InputError
from agls_jax.wording import some


def read(root: Path, reading: Reading, without: Path | None = None) -> Listing:
    """Lists a folder or a zip archive.

    `without` is the folder of unlabelled images, which is no class even if it lies in `root`.
    """
    tree = image_files.search(root, without)
    listing = class_folders.read(tree)
    has_classes = len(set(listing.labels.get("train", ()))) > 1
    if not reading.legacy and folder_lists.find(tree):
        if has_classes and not reading.label_column:
            return _folders_or_lists(tree, listing, reading)
        return folder_lists.as_listing(tree, folder_lists.read(tree, reading, need_labels=True))
    tables = [file.path for file in tree.others if file.path.lower().endswith(manifests.SUFFIXES)]
    if "train" not in listing.files or (tables and not has_classes):
        raise NoLabelsError(
            f"{root} has no class folders to train on. Put each class's images in a folder of "
            "its own, as in train/cat/1.jpg, or give a list of paths and labels as data.source"
            + (f", such as {some(tables, 3)}." if tables else ".")
        )
    if reading.label_column:
        listing.notes.append("data.label_column was not used: the folders' names are the labels.")
    return listing


def _folders_or_lists(tree: Tree, by_folder: Listing, reading: Reading) -> Listing:
    """Takes the folders' labels, unless a list surely has labels and they differ from those."""
    try:
        listed = folder_lists.read(tree, reading, need_labels=True)
    except InputError as error:
        by_folder.notes.append(f"The folders' names are the labels, and no list is used: {error}")
        return by_folder
    labelled = zip(by_folder.files["train"], by_folder.labels["train"], strict=True)
    if folder_lists.overrules(listed, labelled):
        return folder_lists.as_listing(tree, listed)
    by_folder.notes.append(
        f"The folders' names are the labels. To take them from {folder_lists.find(tree)[0].path}, "
        "set data.label_column."
    )
    return by_folder
