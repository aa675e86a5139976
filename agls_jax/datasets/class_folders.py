"""Reads the layout of an image folder: a folder a class, with or without train/ and test/ above."""

from agls_jax.datasets.image_files import ImageFile, Tree
from agls_jax.datasets.labels import clean_name
from agls_jax.datasets.listing import PART_NAMES, Listing
from agls_jax.wording import count, some


def read(tree: Tree) -> Listing:
    """Lists the images by their folders. Folders below a class folder belong to that class."""
    images = tree.images
    depth = _wrapper_depth(images)
    has_parts = _has_parts([file.folders[depth:] for file in images])
    listing, stray, unlabeled = Listing(tree.root, notes=tree.notes()), [], []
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
