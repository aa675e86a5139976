"""A small four-layer network that trains in seconds on a CPU."""

import flax.linen as nn
import jax

from agls_jax.networks.built_in import BuiltInNetwork
from agls_jax.networks.pooling import global_mean


class ConvNet(BuiltInNetwork):
    smallest_image = 8
    # Within 1 / sqrt(fan_in): PyTorch's default.
    kernel_init = staticmethod(nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform"))

    @nn.nowrap
    def body(self, x: jax.Array, train: bool) -> jax.Array:
        for i, width in enumerate((16, 32, 64, 128), 1):
            x = self.conv(f"conv{i}", x, width)
            x = nn.relu(self.norm(f"bn{i}", x, train, pool=2 if i < 4 else 0))
        return self.drop(global_mean(x), train)
