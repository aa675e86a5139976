"""Labels a folder's images from the lists that Roboflow and Hugging Face put beside them."""

import dataclasses
import posixpath
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from agls_jax.datasets import image_files, list_columns, list_paths, list_tables, manifests
from agls_jax.datasets.image_files import ImageFile, Tree
from agls_jax.datasets.listing import PART_NAMES, Listing
from agls_jax.datasets.manifests import Manifest
from agls_jax.datasets.reading import Reading
from agls_jax.errors import InputError
from agls_jax.wording import count, some

_NAMES = (list_columns.ROBOFLOW, "metadata.jsonl", "metadata.csv", "metadata.parquet")


@dataclasses.dataclass(frozen=True)
class Listed:
    """The rows of all of a folder's lists. `certain` is that of `LabelCells`."""

    files: list[ImageFile]
    cells: list[str]
    parts: list[str]
    certain: bool
    notes: list[str]

    def overrule(self, folder_labels: Iterable[tuple[ImageFile, object]]) -> bool:
        """Whether these are surely the labels, and group the images otherwise than folders do."""
        listed = {
            file.path: cell for file, cell in zip(self.files, self.cells, strict=True) if cell
        }
        pairs = {(listed[file.path], label) for file, label in folder_labels if file.path in listed}
        return self.certain and any(
            len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)
        )


def find(tree: Tree) -> list[ImageFile]:
    """The lists in a folder, those of the train images first."""
    lists = [file for file in tree.others if posixpath.basename(file.path).lower() in _NAMES]
    return sorted(lists, key=lambda file: _part(file) not in (None, "train"))


def read(tree: Tree, reading: Reading, *, need_labels: bool) -> Listed:
    """With `need_labels` the first list must have labels. The others follow it in their column."""
    images = {_key(file.path): file for file in tree.images}
    lists = find(tree)
    found: list[Manifest] = []
    for file in lists:
        if twin := next((o for o in lists if o.folders == file.folders and o is not file), None):
            raise InputError(f"{file.path} and {twin.path} list the same images: keep one.")
        optional = found and _part(file) not in (None, "train")
        needed = need_labels and (not optional or list_columns.is_roboflow(Path(file.path)))
        found.append(_read_list(file, tree, images, reading, needed))
        if not reading.label_column:
            reading = dataclasses.replace(reading, label_column=found[0].labels.column)
    return Listed(
        [file for manifest in found for file in manifest.files],
        [cell for manifest in found for cell in manifest.labels.cells],
        [
            part
            for file, manifest in zip(lists, found, strict=True)
            for part in _parts(file, manifest)
        ],
        found[0].labels.certain,
        [
            f"The labels were read from {some([file.path for file in lists], 3)}.",
            *(note for manifest in found for note in manifest.notes),
        ],
    )


def as_listing(tree: Tree, listed: Listed) -> Listing:
    """Images that no list names are unlabelled in test/, val/ or unlabeled/, and else not used."""
    notes = tree.notes(used=find(tree)) + listed.notes
    listing = manifests.as_listing(tree.root, listed.files, listed.cells, listed.parts, notes)
    named = {file.path for file in listed.files}
    rest = [file for file in tree.images if file.path not in named]
    for is_used, fate in ((False, "Not used"), (True, "Taken as unlabelled")):
        files = [file for file in rest if (_part(file) not in (None, "train")) == is_used]
        if files:
            paths = some([file.path for file in files], 3)
            notes.append(f"{fate}: {count(len(files), 'image')} in no list ({paths}).")
        for file in files if is_used else ():
            listing.add("unlabeled", file, None)
    return listing


def _read_list(
    file: ImageFile, tree: Tree, images: dict[str, ImageFile], reading: Reading, needed: bool
) -> Manifest:
    path = Path(file.path)
    try:
        with file.open() as stream:
            data = stream.read()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    table = list_tables.read_copy(path, data, manifests.header_names(reading), path.suffix)
    table = manifests.with_its_header(table)
    column = list_columns.path_column(table)
    if column is None:
        raise InputError(f"{path} has no column of image files, such as 'file_name'.")
    home = tree.root.joinpath(*file.folders)
    files = [
        images.get(_key(posixpath.join(posixpath.dirname(file.path), cell.replace("\\", "/"))))
        or (
            image_files.on_disk(list_paths.join(home, cell))
            if tree.root.is_dir()
            else image_files.missing(f"{path.parent}/{cell}", "not in the archive")
        )
        for cell in list_paths.names(table, column)
    ]
    manifest = manifests.describe(table, files, [column], reading, needed)
    labels = manifest.labels
    guessed = labels.column and not labels.certain and not table.find(list_columns.LABEL)
    if guessed and len(set(labels.cells)) == len(table):
        raise InputError(
            f"{path} has no labels: column '{labels.column}' differs for every image, as captions "
            "do. Add a column 'label', or set data.label_column."
        )
    return manifest


def _key(path: str) -> str:
    return unicodedata.normalize("NFC", posixpath.normpath(path))


def _part(file: ImageFile) -> str | None:
    names = [name.lower() for name in file.folders if name.lower() in PART_NAMES]
    return PART_NAMES[names[-1]] if names else None


def _parts(file: ImageFile, manifest: Manifest) -> Sequence[str]:
    """From the list's folder, or else its column of splits, or else the folders of its images."""
    if part := _part(file):
        return [part] * len(manifest.files)
    parts = [_part(image) for image in manifest.files]
    # A train/ beside bus/ is a class. An image that is missing has no folders.
    is_split = all(
        part or not image.folders for part, image in zip(parts, manifest.files, strict=True)
    )
    return manifest.parts or [(is_split and part) or "train" for part in parts]
