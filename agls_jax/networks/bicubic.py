"""PyTorch's bicubic resizing, for a backbone's images and its grid of positions."""

import numpy as np

PYTORCH_A = -0.75


def resize_bicubic(grid: np.ndarray, side: int) -> np.ndarray:
    """Resizes `[height, width, channels]` to float32 `[side, side, channels]`, as PyTorch does.

    That is Keys' kernel with a = -0.75, repeated edges and no antialiasing. `jax.image.resize`
    and Pillow differ in all three.
    """
    grid, a = grid.astype(np.float32), PYTORCH_A
    for axis in (1, 0):
        size = grid.shape[axis]
        if size == side:
            continue
        centres = (np.arange(side) + 0.5) * size / side - 0.5
        taps = np.floor(centres).astype(int) + np.arange(-1, 3)[:, None]
        d = np.abs(taps - centres)
        weights = np.where(d < 1, ((a + 2) * d - a - 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2)
        values = np.moveaxis(grid, axis, 0)[taps.clip(0, size - 1)]
        grid = np.moveaxis(np.einsum("ts,tsoc->soc", weights.astype(np.float32), values), 0, axis)
    return grid
