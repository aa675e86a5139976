"""A small four-layer network that trains in seconds on a CPU."""

import flax.linen as nn
import jax

from agls_jax.networks.built_in import PYTORCH_INIT, BuiltInNetwork
from agls_jax.networks.pooling import global_mean


class ConvNet(BuiltInNetwork):
    smallest_image = 8
    kernel_init = staticmethod(PYTORCH_INIT)

    @nn.nowrap
    def body(self, x: jax.Array, train: bool) -> jax.Array:
        for i, width in enumerate((16, 32, 64, 128), 1):
            x = self.conv(f"conv{i}", x, width)
            x = nn.relu(self.norm(f"bn{i}", x, train, pool=2 if i < 4 else 0))
        return self.drop(global_mean(x), train)
