"""Reads images or vectors that need no labels: those to predict, and `data.unlabeled`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from agls_jax.datasets import (
    arrays,
    cache,
    folder_lists,
    image_files,
    labels,
    list_columns,
    listing,
    manifests,
    pixels,
    vectors,
)
from agls_jax.datasets.dataset import Shape, Split, Unreadable
from agls_jax.datasets.decoding import Target
from agls_jax.datasets.embedder import Embedder
from agls_jax.datasets.pixel_scale import PixelScale
from agls_jax.datasets.reading import Reading
from agls_jax.errors import InputError
from agls_jax.files.numpy_files import open_npy
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.progress import Progress, silent
from agls_jax.wording import count, dimensions

_PREDICTING = Reading(PixelScale(predicting=True))


@dataclasses.dataclass(frozen=True)
class UnlabeledImages:
    """Images with their paths (`FILE[ROW]` for arrays), and the files that could not be read.

    `split.labels` is None unless the input names some of the model's classes; then it is -1 for
    each image whose class is not known. `warnings` name the guesses that may be wrong.
    """

    split: Split
    unreadable: tuple[Unreadable, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...] = ()

    def embedded(self, embedder: Embedder, source: Path) -> Self:
        """The same as feature vectors, if they are not yet."""
        if self.split.holds_vectors:
            return self
        ((split, failed, _),) = embedder.embed({"input": self.split})
        listing.require_some(split, failed, source)
        return dataclasses.replace(self, split=split, unreadable=(*self.unreadable, *failed))


def read_images(
    path: str | Path,
    *,
    shape: Shape,
    resize: str,
    class_names: Sequence[str] = (),
    data_dir: str | None = None,
    reading: Reading = _PREDICTING,
    progress: Progress = silent,
    embedder: Embedder | None = None,
    labelled: bool = False,
) -> UnlabeledImages:
    """Reads a folder, a zip archive, an image, a list of paths, an .npy or an .npz.

    Args:
      path: the input.
      shape: height, width and channels that the model takes, or the width of its vectors.
      resize: "crop" or "stretch", as in training.
      class_names: the model's classes, to which any labels in the input are matched.
      data_dir: where to cache decoded files; None keeps nothing.
      reading: the scale of an array, and the column of labels in a list.
      progress: told how far decoding has come.
      embedder: what makes the model's vectors. Images are then left for it to `embed`.
      labelled: of an .npz with several parts, read a labelled one and not the pile.
    """
    path, shape = Path(path).expanduser(), tuple(shape)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.suffix.lower() in (".npy", ".npz") and not path.is_dir():
        return _read_array(path, shape, resize, class_names, reading.scale, embedder, labelled)
    if len(shape) == 1 and not embedder:
        raise InputError(
            f"{path} is not an .npy or an .npz, and the model takes vectors of "
            f"{count(shape[0], 'feature')}. Make them as the train vectors were, and np.save them."
        )
    found, indices, notes = _list(path, class_names, reading)
    if reading.scale.predicting and reading.scale.stated:
        notes.append(f"{reading.scale.setting} was not used: it is the scale of an array.")
    folder = None
    if data_dir is not None and not embedder:
        folder = cache.entry_folder(data_dir, path, "inputs", Target.exactly(shape, resize))
    decoded = read_files(found, shape, resize, progress, embedder, folder)
    listing.require_some(decoded.split, decoded.unreadable, path)
    return _labelled(decoded.split, indices[decoded.kept], decoded.unreadable, notes)


def read_files(
    files: Sequence[image_files.ImageFile],
    shape: Shape,
    resize: str,
    progress: Progress,
    embedder: Embedder | None,
    cache_folder: Path | None = None,
) -> cache.Decoded:
    """Decodes them, or only screens them for an `embedder`."""
    if embedder:
        return embedder.screen(files)
    return cache.decode_all(files, Target.exactly(shape, resize), cache_folder, progress)


def _list(
    path: Path, class_names: Sequence[str], reading: Reading
) -> tuple[list[image_files.ImageFile], np.ndarray, list[str]]:
    """Returns the files, their class indices `[files]`, and notes."""
    if image_files.is_tree(path):
        tree = image_files.search(path)
        return tree.images, *_tree_labels(tree, class_names, reading)
    if path.name.lower().endswith(manifests.SUFFIXES):
        manifest = manifests.read(path, reading, need_labels=False)
        return manifest.files, _match_cells(manifest.labels.cells, class_names), manifest.notes
    return [image_files.on_disk(str(path))], np.array([UNLABELLED]), []


def _tree_labels(
    tree: image_files.Tree, class_names: Sequence[str], reading: Reading
) -> tuple[np.ndarray, list[str]]:
    """Takes labels from the folders' names, or from the folder's lists, as training does."""
    indices, notes = _folder_labels(tree.images, class_names), tree.notes()
    by_folder = [(file, i) for file, i in zip(tree.images, indices, strict=True) if i != UNLABELLED]
    if not reading.legacy and folder_lists.find(tree):
        try:
            listed = folder_lists.read(tree, reading, need_labels=False)
        except InputError as error:
            notes.append(f"No labels were taken from a list that cannot be read: {error}")
        else:
            cells = listed.cells_by_path()
            given = _match_cells([cells.get(file.path, "") for file in tree.images], class_names)
            preferred = not by_folder or folder_lists.overrules(listed, by_folder)
            if preferred and (given != UNLABELLED).any():
                return given, listed.notes
    if by_folder:
        notes.append(f"The folder names in {tree.root} were taken as labels.")
    return indices, notes


def _match_cells(cells: Sequence[str], class_names: Sequence[str]) -> np.ndarray:
    given = [UNLABELLED if label is None else label for label in list_columns.as_labels(cells)]
    return _match(np.array(given), None, class_names)


def _folder_labels(found: list[image_files.ImageFile], class_names: Sequence[str]) -> np.ndarray:
    """Class indices, `[files]`, from the level of folders at which most names are classes."""
    levels = []
    for depth in range(max(1, *(len(file.folders) for file in found))):
        names = (labels.clean_name("".join(file.folders[depth : depth + 1])) for file in found)
        levels.append(labels.look_up_in_any_case(names, class_names))
    return max(levels, key=lambda indices: np.count_nonzero(indices != UNLABELLED))


def _match(
    given: np.ndarray, own_names: np.ndarray | None, class_names: Sequence[str]
) -> np.ndarray:
    """Maps names, or numbers that may index the input's `own_names`, to the model's indices."""
    by_name = labels.look_up_in_any_case(given.astype(str), class_names)
    if given.dtype.kind == "U":
        return by_name
    present = given >= 0
    if own_names is not None and given.max() < own_names.size:
        renumbered = labels.look_up_in_any_case(
            map(labels.clean_name, own_names.ravel()), class_names
        )
        if (renumbered != UNLABELLED).any():
            return np.where(present, renumbered[np.maximum(given, 0)], UNLABELLED)
        if not all(name.isdigit() for name in class_names):
            return np.full(len(given), UNLABELLED)
    if (by_name[present] != UNLABELLED).all() or given.max() >= len(class_names):
        return by_name
    return np.where(present, given, UNLABELLED)


def _read_array(
    path: Path,
    shape: Shape,
    resize: str,
    class_names: Sequence[str],
    scale: PixelScale,
    embedder: Embedder | None,
    labelled: bool,
) -> UnlabeledImages:
    name, part, given, own_names, notes = str(path), "", None, None, []
    kinds = ("images", "features") if embedder or len(shape) > 1 else ("features",)
    if path.suffix.lower() == ".npy":
        array, kind = open_npy(path).load(mapped=True), ""
    else:
        stored, keys = arrays.open_npz(path)
        chosen, kind, key = arrays.choose_part(path, list(stored), keys, kinds, labelled)
        named_features = key.lower() in arrays.KEYS.get(f"{chosen}_features", ())
        if len(shape) > 1 and named_features and len(stored[key].shape) == 2:
            raise InputError(f"{path}: {key} holds feature vectors, and the model takes images.")
        labels_key = keys.get(f"{chosen}_labels")
        # The rows of a model of images keep the names that were released.
        part = chosen if len(shape) == 1 and "train_labels" in keys else ""
        name, array = f"{path}: {key}", stored[key].load()
        given = stored[labels_key].load() if labels_key else None
        own_names = stored[keys["class_names"]].load() if "class_names" in keys else None
        notes.append(f"Read {key} from {path}.")
    warnings: tuple[str, ...] = ()
    if len(shape) == 1 and (
        not embedder or kind == "features" or vectors.are_vectors(array, single=True)
    ):
        examples = vectors.as_vectors(array, name, shape[0])
        notes += unused_scale_notes(scale)
    else:
        shape = embedder.extractor.spec.shape if embedder else shape
        converted = pixels.as_inputs(array, shape, name, scale)
        examples, warnings = converted.images, tuple(converted.warnings)
        notes += converted.notes
        if not embedder and examples.shape[1:] != shape:
            was = dimensions(examples.shape[1:])
            notes.append(f"{name} was converted from {was} to {dimensions(shape)}.")
            examples = pixels.fit_images(examples, shape, resize, name)
    split = Split.from_arrays(examples, paths=arrays.row_names(path, part, len(examples)))
    if given is None:
        return UnlabeledImages(split, (), tuple(notes), warnings)
    vector = labels.as_vector(given, len(split), f"{path}: {labels_key}", split.noun)
    indices = _match(vector, own_names, class_names)
    if class_names and (indices == UNLABELLED).all():
        notes.append(f"{path}: {labels_key} are not the model's classes, and were left out.")
    return dataclasses.replace(_labelled(split, indices, [], notes), warnings=warnings)


def unused_scale_notes(scale: PixelScale) -> list[str]:
    """For a pixel scale that was given with vectors to predict."""
    note = f"{scale.setting} was not used: these are feature vectors."
    return [note] if scale.predicting and scale.stated else []


def _labelled(
    split: Split, indices: np.ndarray, unreadable: list[Unreadable], notes: list[str]
) -> UnlabeledImages:
    unknown = int(np.count_nonzero(indices == UNLABELLED))
    if unknown < len(split):
        split = dataclasses.replace(split, labels=indices.astype(np.int32))
        if unknown:
            notes = [*notes, f"No class of the model is given for {count(unknown, split.noun)}."]
    return UnlabeledImages(split, tuple(unreadable), tuple(notes))
