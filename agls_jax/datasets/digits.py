"""The 1,797 handwritten 8x8 digits that scikit-learn ships (UCI; Alpaydin and Kaynak, 1998)."""

import numpy as np

from agls_jax.datasets import pixels
from agls_jax.datasets.dataset import Dataset, Split

_TEST_SIZE = 500


def read() -> Dataset:
    """Returns 1,297 train and 500 test images, the same on every machine."""
    from sklearn.datasets import load_digits  # Slow to import, and needed only here.

    values, labels = load_digits(return_X_y=True)
    everything = Split.from_arrays(pixels.to_uint8(values, white=16).reshape(-1, 8, 8, 1), labels)
    # RandomState's stream is frozen across NumPy versions.
    order = np.random.RandomState(0).permutation(len(everything))
    return Dataset(
        train=everything.take(np.sort(order[_TEST_SIZE:])),
        test=everything.take(np.sort(order[:_TEST_SIZE])),
        class_names=tuple("0123456789"),
    )
