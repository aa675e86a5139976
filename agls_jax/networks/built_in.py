"""The base class of the built-in networks, and its layers, which behave as PyTorch's do."""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from agls_jax.networks.batch_norm import BatchNorm
from agls_jax.networks.lowerings import LOWERINGS

# By default a GPU rounds a product's float32 factors to TF32, and a TPU to bfloat16. In a head,
# that rounding would reach the logits directly, and avoiding it costs little.
HEAD_PRECISION = lax.Precision.HIGHEST
# Uniform within 1 / sqrt(fan_in): PyTorch's default for a kernel.
PYTORCH_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


class Conv(nn.Module):
    features: int
    size: int
    stride: int
    lowering: str
    use_bias: bool
    kernel_init: nn.initializers.Initializer

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape)
        x = LOWERINGS[self.lowering].conv(x, kernel.astype(x.dtype), self.stride)
        if self.use_bias:
            x += self.param("bias", nn.initializers.zeros, (self.features,)).astype(x.dtype)
        return x


class Dense(nn.Module):
    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        bound = x.shape[-1] ** -0.5

        def uniform(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
            return jax.random.uniform(key, shape, jnp.float32, -bound, bound)

        kernel = self.param("kernel", uniform, (x.shape[-1], self.features))
        bias = self.param("bias", uniform, (self.features,))
        return jnp.matmul(x, kernel, precision=HEAD_PRECISION) + bias


class BuiltInNetwork(nn.Module):
    """A classifier. A subclass writes `body`, from the layers that the methods here make.

    Attributes:
      widths: the channels of each group of layers, in a network where they can be set.
      mirror: in evaluation, it averages over each image and its mirror image.
    """

    num_classes: int
    dtype: str
    lowering: str
    axis_name: str | None
    dropout: float
    widths: tuple[int, ...] = ()
    mirror: bool = False

    smallest_image: ClassVar[int]
    kernel_init: ClassVar[Any] = staticmethod(  # He et al. (2015)
        nn.initializers.variance_scaling(2.0, "fan_out", "normal")
    )

    def setup(self) -> None:
        self.head: nn.Module = Dense(self.num_classes)

    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        """Maps `[batch, height, width, channels]` to float32 logits `[batch, classes]`."""
        return self.head(self.features(images, train))

    @nn.compact
    def features(self, images: jax.Array, train: bool = False) -> jax.Array:
        """The last hidden layer: float32 `[batch, features]`."""
        x = images.astype(self.dtype)
        if train or not self.mirror:
            return self.body(x, train)
        both = self.body(jnp.concatenate([x, x[:, :, ::-1]]), train)
        return (both[: len(x)] + both[len(x) :]) / 2

    @nn.nowrap
    def body(self, x: jax.Array, train: bool) -> jax.Array:
        """Maps `[batch, height, width, channels]` to float32 `[batch, features]`."""
        raise NotImplementedError

    @nn.nowrap
    def conv(
        self,
        name: str,
        x: jax.Array,
        width: int,
        size: int = 3,
        stride: int = 1,
        bias: bool = False,
    ) -> jax.Array:
        return Conv(width, size, stride, self.lowering, bias, self.kernel_init, name=name)(x)

    @nn.nowrap
    def norm(self, name: str, x: jax.Array, train: bool, pool: int = 0) -> jax.Array:
        """Batch norm, then a max-pool of size `pool`. A ReLU after that equals one before it."""
        return BatchNorm(self.lowering, self.axis_name, pool, name=name)(x, train)

    @nn.nowrap
    def drop(self, x: jax.Array, train: bool) -> jax.Array:
        """Dropout. On a split batch, each device takes its rows of the whole batch's mask."""
        if not train or not self.dropout:
            return x
        shares = lax.axis_size(self.axis_name) if self.axis_name else 1
        whole = (shares * len(x), *x.shape[1:])
        keep = jax.random.bernoulli(self.make_rng("dropout"), 1 - self.dropout, whole)
        if self.axis_name:
            keep = lax.dynamic_slice_in_dim(keep, lax.axis_index(self.axis_name) * len(x), len(x))
        return jnp.where(keep, x / (1 - self.dropout), 0)
