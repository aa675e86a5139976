"""Reads the layout of an image folder: a folder a class, with or without train/ and test/ above."""

from pathlib import Path

from agls_jax.datasets import image_files
from agls_jax.datasets.image_files import ImageFile
from agls_jax.datasets.labels import clean_name
from agls_jax.datasets.listing import PART_NAMES, Listing
from agls_jax.errors import InputError
from agls_jax.wording import count, some


def read(root: Path, without: Path | None = None) -> Listing:
    """Lists a folder or a zip archive. Folders below a class folder belong to that class.

    `without` is the folder of unlabelled images, which is no class even if it lies in `root`.
    """
    images, notes = image_files.search(root)
    if without is not None and root.resolve() in without.resolve().parents:
        inside = without.resolve().relative_to(root.resolve()).parts
        images = [file for file in images if file.folders[: len(inside)] != inside]
    depth = _wrapper_depth(images)
    has_parts = _has_parts([file.folders[depth:] for file in images])
    listing, stray, unlabeled = Listing(root, notes=notes), [], []
    for file in images:
        folders = file.folders[depth:]
        part = PART_NAMES.get(folders[0].lower()) if folders else None
        if has_parts:
            folders = folders[1:]
        elif part != "unlabeled":
            part = "train"
        if folders and PART_NAMES.get(folders[0].lower()) == "unlabeled":
            part = "unlabeled"
        if part is None or (part == "train" and not folders):
            stray.append(file.path)
        else:
            listing.add(part, file, clean_name(folders[0]) if folders else None)
            if not folders and part != "unlabeled":
                unlabeled.append(file.path)
    if "train" not in listing.files:
        raise InputError(
            f"{root} has no class folders to train on. Put each class's images in a folder of "
            "its own, as in train/cat/1.jpg, or give a CSV of paths and labels as data.source."
        )
    for paths, fate in ((stray, "Not used"), (unlabeled, "Taken as unlabelled")):
        if paths:
            outside = f"{count(len(paths), 'image')} outside the class folders"
            listing.notes.append(f"{fate}: {outside} ({some(paths, 3)}).")
    return listing


def _wrapper_depth(images: list[ImageFile]) -> int:
    """How many folders merely wrap the data set, as the top folder of an archive does."""
    depth = 0
    while len({file.folders[depth : depth + 1] for file in images}) == 1:
        below = {file.folders[depth + 1 : depth + 2] for file in images}
        if below == {()} or images[0].folders[depth].lower() in PART_NAMES:
            break
        depth += 1
    return depth


def _has_parts(paths: list[tuple[str, ...]]) -> bool:
    """Whether the top folders are parts. A train/ of loose images beside bus/ is a class."""
    top = [(PART_NAMES.get(folders[0].lower()), len(folders) > 1) for folders in paths if folders]
    nested = [deep for part, deep in top if part == "train"]
    return all(part for part, _ in top) or 2 * sum(nested) > len(nested)
