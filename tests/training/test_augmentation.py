import jax
import numpy as np
import pytest

from agls_jax.training import augmentation
from agls_jax.training.augmentation import Augmentation

IMAGES = np.arange(1, 1 + 8 * 16 * 3, dtype=np.int32).reshape(1, 8, 16, 3)


def test_a_shift_brings_in_black():
    shifted = np.asarray(Augmentation(True).apply(IMAGES, np.array([[1, -2, 0]])))
    np.testing.assert_array_equal(shifted[:, 1:, :-2], IMAGES[:, :-1, 2:])
    assert not shifted[:, 0].any() and not shifted[:, :, -2:].any()


def test_a_flip_is_horizontal():
    np.testing.assert_array_equal(
        Augmentation(True).apply(IMAGES, np.array([[0, 0, 1]])), IMAGES[:, :, ::-1]
    )


@pytest.mark.parametrize("shape", [(7, 8, 1), (32, 28, 3), (224, 41, 2)])
def test_an_accelerators_selects_give_what_a_cpus_slices_do(shape):
    size = tuple(side - side // 4 for side in shape[:2])
    corners = np.stack([np.arange(120) % (side // 4 + 1) for side in shape[:2]], axis=1)
    images = np.random.default_rng(0).integers(1, 256, (120, *shape), np.uint8)
    forms = (augmentation._crop_by_selects, augmentation._crop_by_slices)
    crops = (jax.jit(form, static_argnums=2)(images, corners, size) for form in forms)
    np.testing.assert_array_equal(*crops, strict=True)


def test_a_light_shift_brings_in_the_reflection():
    shifted = Augmentation(True, light=True).apply(IMAGES, np.array([[1, -1, 0]]))
    np.testing.assert_array_equal(shifted, IMAGES[:, [1, *range(7)]][:, :, [*range(1, 16), 14]])


def test_each_example_draws_up_to_an_eighth_of_each_side_or_half_that():
    def values(enabled, *options):
        draws = Augmentation(*options).draw(jax.random.key(0), (500, 32, 16, 3), np.bool_(enabled))
        return [np.unique(column).tolist() for column in draws.T]

    assert values(True, True) == [list(range(-4, 5)), list(range(-2, 3)), [0, 1]]
    assert values(True, False, True) == [list(range(-2, 3)), [-1, 0, 1], [0]]
    assert values(False, True) == [[0], [0], [0]]


def test_strong_augmentation_changes_colours_and_greys_out_a_square():
    images = np.broadcast_to(np.uint8([200, 100, 40]), (50, 16, 16, 3))
    strong = Augmentation(False, strong=True)
    changed = np.asarray(strong(jax.random.key(0), images, np.bool_(True)))
    grey = (changed == 127.5).all(axis=-1)
    assert grey.sum(axis=(1, 2)).max() == 36 and grey.sum(axis=(1, 2)).min() >= 9
    assert len(np.unique(changed[~grey], axis=0)) == 50
    assert changed.min() >= 0 and changed.max() <= 255
    np.testing.assert_array_equal(strong(jax.random.key(0), images, np.bool_(False)), images)
