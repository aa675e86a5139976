import jax
import numpy as np
import pytest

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


@pytest.mark.parametrize("shape", [(7, 8, 1), (32, 28, 3), (224, 41, 2)])
def test_an_accelerators_selects_give_what_a_cpus_slices_do(shape):
    shifts = [np.arange(-(side // 8), side // 8 + 1) for side in shape[:2]]
    draws = np.stack([np.resize(each, 120) for each in (*shifts, [0, 1])], axis=1)
    images = np.random.default_rng(0).integers(1, 256, (120, *shape), np.uint8)
    forms = (augmentation._by_selects, augmentation._by_slices)
    np.testing.assert_array_equal(*(jax.jit(form)(images, draws) for form in forms), strict=True)


def test_each_example_draws_up_to_an_eighth_of_each_side():
    def values(enabled, flip):
        draws = augmentation.draw(jax.random.key(0), (500, 32, 16, 3), np.bool_(enabled), flip)
        return [np.unique(column).tolist() for column in draws.T]

    assert values(True, True) == [list(range(-4, 5)), list(range(-2, 3)), [0, 1]]
    assert values(True, False)[2] == [0]
    assert values(False, True) == [[0], [0], [0]]
