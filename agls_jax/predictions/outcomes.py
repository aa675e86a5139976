"""Files that give each prediction's confidence and whether it was correct, and no labels."""

import numpy as np

from agls_jax.errors import InputError
from agls_jax.metrics.checks import UNLABELLED
from agls_jax.predictions.class_indices import to_class_number
from agls_jax.predictions.raw import RawLabels, RawPredictions, map_values

_WORDS = {"yes": "1", "right": "1", "correct": "1", "no": "0", "wrong": "0", "incorrect": "0"}


def to_top1(file: RawPredictions, outcomes: RawLabels, confidence: np.ndarray) -> None:
    """Makes the file a top-1 table of two made-up classes, in which every label is class 0."""
    correct = as_numbers(outcomes.values)
    if (bad := ~np.isin(correct, (1, 0, UNLABELLED))).any():
        row = int(bad.argmax())
        raise InputError(
            f"{file.where(row)}: '{outcomes.values[row]}' does not say whether the prediction is "
            "right: use 1 and 0, or true and false"
        )
    file.kind, file.scores, file.class_names = "outcomes", None, ["right", "wrong"]
    file.confidence, file.predicted = confidence[None], (correct == 0).astype(int)[None]
    file.labels = RawLabels(file.path, values=np.minimum(correct, 0).astype(np.int64))
    file.note(f"{outcomes.title} says which predictions are right")


def as_numbers(outcomes: np.ndarray) -> np.ndarray:
    """Returns 1 for right, 0 for wrong and -1 for unknown; anything else is no outcome."""
    return map_values(lambda x: to_class_number(_WORDS.get(str(x).lower(), str(x))), outcomes)


def check_alone(files: list[RawPredictions], rivals: bool) -> None:
    """Refuses a file of outcomes as an ensemble's member, or as a rival of another kind."""
    found = [file for file in files if file.kind == "outcomes"]
    if found and len(files) > 1 and not (rivals and len(found) == len(files)):
        raise InputError(
            f"{found[0].path} says only which predictions are right: audit it alone, or with "
            "--compare beside others like it, or add the true and the predicted classes"
        )
