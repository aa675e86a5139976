import jax
import numpy as np

from agls_jax.training import augmentation

IMAGES = np.arange(1, 1 + 8 * 16 * 3, dtype=np.int32).reshape(1, 8, 16, 3)


def test_a_shift_brings_in_black():
    shifted = np.asarray(augmentation.apply(IMAGES, np.array([[1, -2, 0]])))
    np.testing.assert_array_equal(shifted[:, 1:, :-2], IMAGES[:, :-1, 2:])
    assert not shifted[:, 0].any() and not shifted[:, :, -2:].any()


def test_a_flip_is_horizontal():
    np.testing.assert_array_equal(
        augmentation.apply(IMAGES, np.array([[0, 0, 1]])), IMAGES[:, :, ::-1]
    )


def test_each_example_draws_up_to_an_eighth_of_each_side():
    def values(enabled, flip):
        draws = augmentation.draw(jax.random.key(0), (500, 32, 16, 3), np.bool_(enabled), flip)
        return [np.unique(column).tolist() for column in draws.T]

    assert values(True, True) == [list(range(-4, 5)), list(range(-2, 3)), [0, 1]]
    assert values(True, False)[2] == [0]
    assert values(False, True) == [[0], [0], [0]]
