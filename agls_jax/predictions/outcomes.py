"""Files that give each answer's confidence and whether it was right, and no true classes."""

import numpy as np

from agls_jax.errors import InputError
from agls_jax.predictions import classes
from agls_jax.predictions.saved import Labels, Saved

_WORDS = {"yes": "1", "right": "1", "correct": "1", "no": "0", "wrong": "0", "incorrect": "0"}


def adopt(saved: Saved, confidence: np.ndarray) -> None:
    """Makes the file a top-1 table of two made-up classes, in which every label is 'right'."""
    assert saved.correct is not None
    right = _right(saved, saved.correct.values)
    saved.kind, saved.scores, saved.class_names = "outcomes", None, ["right", "wrong"]
    saved.confidence, saved.predicted = confidence[None], (right == 0).astype(int)[None]
    saved.labels = Labels(saved.path, values=np.minimum(right, 0))
    saved.note(f"{saved.correct.title} says which predictions are right")


def check_alone(files: list[Saved], rivals: bool) -> None:
    """Refuses to line up outcomes with classes, or to have them vote."""
    found = [file for file in files if file.kind == "outcomes"]
    if found and len(files) > 1 and not (rivals and len(found) == len(files)):
        raise InputError(
            f"{found[0].path} says only which predictions are right: audit it alone, or with "
            "--compare beside others like it, or add the true and the predicted classes"
        )


def _right(saved: Saved, values: np.ndarray) -> np.ndarray:
    """Returns 1, 0, or -1 where it is not known."""
    distinct, inverse = np.unique(values, return_inverse=True)
    texts = [_WORDS.get(str(value).lower(), str(value)) for value in distinct.tolist()]
    numbers = [classes.as_numbers(np.array([text])).item() for text in texts]
    bad = np.array([number not in (1, 0, classes.UNLABELLED) for number in numbers])[inverse]
    if bad.any():
        row = int(bad.argmax())
        raise InputError(
            f"{saved.where(row)}: '{values[row]}' does not say whether the prediction is right: "
            "use 1 and 0, or true and false"
        )
    return np.array(numbers, np.int64)[inverse]
