"""Labels a folder's images from the lists that Roboflow and Hugging Face put beside them."""

import dataclasses
import posixpath
from collections.abc import Iterable
from pathlib import Path

from agls_jax.datasets import image_files, list_columns, list_paths, list_tables
from agls_jax.datasets.image_files import ImageFile, Tree
from agls_jax.datasets.listing import PART_NAMES, Listing
from agls_jax.datasets.manifests import Manifest
from agls_jax.datasets.reading import Reading
from agls_jax.errors import InputError
from agls_jax.files.table_layout import name_key
from agls_jax.wording import count, some

_NAMES = (list_columns.ROBOFLOW, "metadata.jsonl", "metadata.csv", "metadata.parquet")


def find(tree: Tree) -> list[ImageFile]:
    """The lists in a folder, those of the train images first."""
    lists = [file for file in tree.others if posixpath.basename(file.path).lower() in _NAMES]
    return sorted(lists, key=_is_held_out)


def read(tree: Tree, reading: Reading, *, need_labels: bool) -> Manifest:
    """Reads all of a folder's lists, with the labels in the column that the first one uses.

    With `need_labels`, the lists of the train images must have labels.
    """
    images, lists = {list_paths.path_key(file.path): file for file in tree.images}, find(tree)
    first = _read_list(lists[0], images, reading, need_labels)
    reading = dataclasses.replace(reading, label_column=first.labels.column)
    found = [first]
    for file in lists[1:]:
        if twin := next((o for o in lists if o.folders == file.folders and o is not file), None):
            raise InputError(f"{file.path} and {twin.path} list the same images: keep one.")
        found.append(_read_list(file, images, reading, need_labels and not _is_held_out(file)))
        column = found[-1].labels.column
        if column and first.labels.column and name_key(column) != name_key(first.labels.column):
            raise InputError(
                f"{lists[0].path} has its labels in column '{first.labels.column}', and "
                f"{file.path} in '{column}'. Give them one name."
            )
    labels = first.labels._replace(
        cells=[cell for each in found for cell in each.labels.cells],
        parts=[part for each in found for part in each.labels.parts or ()],
    )
    notes = tree.notes(used=lists)
    notes.append(f"The labels were read from {some([file.path for file in lists], 3)}.")
    notes += [note for each in found for note in each.notes]
    return Manifest([file for each in found for file in each.files], labels, notes)


def overrules(listed: Manifest, by_folder: Iterable[tuple[ImageFile, object]]) -> bool:
    """Whether the lists surely hold labels, and group the images otherwise than folders do."""
    cells = listed.cells_by_path()
    pairs = {(cells[file.path], label) for file, label in by_folder if cells.get(file.path)}
    sides = zip(*pairs, strict=True)
    return listed.labels.certain and any(len(set(side)) < len(pairs) for side in sides)


def as_listing(tree: Tree, listed: Manifest) -> Listing:
    """The listed images, and as unlabelled ones those in test/, val/ or unlabeled/ of no list."""
    listing, named = listed.listing(tree.root), listed.cells_by_path()
    rest = [file for file in tree.images if file.path not in named]
    for file in filter(_is_held_out, rest):
        listing.add("unlabeled", file, None)
    for held_out, fate in ((False, "Not used"), (True, "Taken as unlabelled")):
        if paths := [file.path for file in rest if _is_held_out(file) == held_out]:
            images = count(len(paths), "image")
            listing.notes.append(f"{fate}: {images} in no list ({some(paths, 3)}).")
    return listing


def _read_list(
    file: ImageFile, images: dict[str, ImageFile], reading: Reading, needed: bool
) -> Manifest:
    path = Path(file.path)
    try:
        with file.open() as stream:
            table = list_tables.read(path, reading, needed, stream.read())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    column = list_columns.path_column(table)
    if column is None:
        raise InputError(f"{path} has no column of image files, such as 'file_name'.")
    paths = [str(path.parent / cell) for cell in list_paths.names(table, column)]
    files = [
        images.get(list_paths.path_key(each)) or image_files.missing(each, "not in the folder")
        for each in paths
    ]
    labels = list_columns.read_labels(table, [column], reading, needed)
    guessed = labels.column and not labels.certain and not table.find(list_columns.LABEL)
    if guessed and len(set(labels.cells)) == len(table):
        raise InputError(
            f"{path} has no labels: column '{labels.column}' differs for every image, as captions "
            "do. Add a column 'label', or set data.label_column."
        )
    labels = labels._replace(parts=labels.parts or _parts(file, files))
    return Manifest(files, labels, list(labels.notes))


def _parts(file: ImageFile, images: list[ImageFile]) -> list[str]:
    """Each image's part of the data set: from the list's folder, or else from the image's."""
    # A train/ beside bus/ is a class. An image that is missing has no folders.
    if not _part(file) and all(_part(image) for image in images if image.folders):
        return [_part(image) or "train" for image in images]
    return [_part(file) or "train"] * len(images)


def _part(file: ImageFile) -> str | None:
    names = [name.lower() for name in file.folders if name.lower() in PART_NAMES]
    return PART_NAMES[names[-1]] if names else None


def _is_held_out(file: ImageFile) -> bool:
    return _part(file) not in (None, "train")
