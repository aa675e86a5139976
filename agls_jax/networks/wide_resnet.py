"""The wide residual network WRN-22-2 (Zagoruyko and Komodakis, 2016)."""

import flax.linen as nn
import jax

from agls_jax.networks.built_in import BuiltInNetwork
from agls_jax.networks.pooling import global_mean


class WideResNet22(BuiltInNetwork):
    smallest_image = 3  # any smaller, and the last stage would have nothing left to halve

    @nn.nowrap
    def body(self, x: jax.Array, train: bool) -> jax.Array:
        x = self.conv("conv1", x, 16)
        for stage, (width, stride) in enumerate([(32, 1), (64, 2), (128, 2)], 1):
            for i in range(3):
                x = self.block(f"layer{stage}_{i}", x, width, stride if i == 0 else 1, train)
        return global_mean(nn.relu(self.norm("bn", x, train)))

    @nn.nowrap
    def block(self, name: str, x: jax.Array, width: int, stride: int, train: bool) -> jax.Array:
        y = nn.relu(self.norm(f"{name}_bn1", x, train))
        if x.shape[-1] != width:
            x = self.conv(f"{name}_shortcut", y, width, size=1, stride=stride)
        y = self.conv(f"{name}_conv1", y, width, stride=stride)
        y = self.drop(nn.relu(self.norm(f"{name}_bn2", y, train)), train)
        return x + self.conv(f"{name}_conv2", y, width)
