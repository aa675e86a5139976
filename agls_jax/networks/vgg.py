"""VGG-16 with batch norm (Simonyan and Zisserman, 2015), with the small head used on CIFAR."""

import flax.linen as nn
import jax

from agls_jax.networks.built_in import BuiltInNetwork, Dense
from agls_jax.networks.pooling import global_mean


class VGG16(BuiltInNetwork):
    smallest_image = 32

    @nn.nowrap
    def body(self, x: jax.Array, train: bool) -> jax.Array:
        for group, (width, depth) in enumerate(
            [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)], 1
        ):
            for i in range(1, depth + 1):
                x = self.conv(f"conv{group}_{i}", x, width, bias=True)
                x = nn.relu(self.norm(f"bn{group}_{i}", x, train, pool=2 if i == depth else 0))
        x = Dense(512, name="dense")(global_mean(x))
        return self.drop(nn.relu(self.norm("dense_bn", x, train)), train)
