"""The network of the short recipe, after K. Jordan, "94% on CIFAR-10 in 3.29 Seconds" (2024)."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from agls_jax.networks.batch_norm import BatchNorm
from agls_jax.networks.built_in import HEAD_PRECISION, PYTORCH_INIT, BuiltInNetwork
from agls_jax.networks.lowerings import LOWERINGS
from agls_jax.networks.network import Variables
from agls_jax.networks.pooling import global_max

_NORM_MOMENTUM = 0.6
_LOGIT_SCALE = 0.25
_WHITENING_EPSILON = 5e-4
_SMALLEST_POOLED_SIDE = 4


def _identity_first(key: jax.Array, shape: tuple[int, ...], dtype: Any = jnp.float32) -> jax.Array:
    """Dirac initialisation: the first filters copy the input channels, and the rest are random."""
    *_, inputs, outputs = shape
    drawn = PYTORCH_INIT(key, shape, dtype)
    identity = jnp.zeros(shape, dtype).at[1, 1].set(jnp.eye(inputs, outputs))
    return jnp.where(jnp.arange(outputs) < inputs, identity, drawn)


class FastNet(BuiltInNetwork):
    """Frozen whitening, two convolutions for each of `widths`, and a maximum over the map."""

    smallest_image = 2
    kernel_init = staticmethod(_identity_first)

    def setup(self) -> None:
        self.head = nn.Dense(self.num_classes, use_bias=False, precision=HEAD_PRECISION)

    @nn.nowrap
    def body(self, x: jax.Array, train: bool) -> jax.Array:
        lowering, channels = LOWERINGS[self.lowering], x.shape[-1]
        filters = self.variable(
            "whitening", "filters", jnp.eye, 4 * channels, _kept(channels)
        ).value
        kernel = jnp.concatenate([filters, -filters], 1).reshape(2, 2, channels, -1)
        kernel = jnp.pad(kernel, [(1, 0), (1, 0), (0, 0), (0, 0)])  # Kernels have an odd size.
        x = nn.relu(lowering.conv(x, kernel.astype(x.dtype), 1))
        for group, width in enumerate(self.widths, 1):
            x = self.conv(f"conv{group}_1", x, width)
            if min(x.shape[1:3]) >= _SMALLEST_POOLED_SIDE:
                x = lowering.max_pool(x, 2)
            x = self.activate(f"bn{group}_1", x, train)
            x = self.activate(f"bn{group}_2", self.conv(f"conv{group}_2", x, width), train)
        return self.drop(_LOGIT_SCALE * global_max(x), train)

    @nn.nowrap
    def activate(self, name: str, x: jax.Array, train: bool) -> jax.Array:
        options: dict[str, Any] = {"momentum": _NORM_MOMENTUM, "use_scale": False, "name": name}
        return nn.relu(BatchNorm(self.lowering, self.axis_name, 0, **options)(x, train))


def whitening(images: np.ndarray) -> Variables:
    """PCA whitening filters for the 2x2 patches of normalised `images`."""
    windows = np.lib.stride_tricks.sliding_window_view(images, (2, 2), axis=(1, 2))
    patches = np.moveaxis(windows, 3, -1).reshape(-1, 4 * images.shape[-1]).astype(np.float64)
    values, vectors = np.linalg.eigh(patches.T @ patches / len(patches))
    filters = vectors / np.sqrt(values + _WHITENING_EPSILON)
    return {"whitening": {"filters": filters[:, -_kept(images.shape[-1]) :].astype(np.float32)}}


def _kept(channels: int) -> int:
    """How many principal components are kept. For RGB, 8 and their negatives fill a CPU vector."""
    return min(4 * channels, max(2 * channels, 8))
