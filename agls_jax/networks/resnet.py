"""ResNet-18 (He et al., 2016), with the ImageNet stem or the CIFAR one."""

import flax.linen as nn
import jax

from agls_jax.networks.built_in import BuiltInNetwork
from agls_jax.networks.pooling import global_mean


class ResNet18(BuiltInNetwork):
    smallest_image = 17  # any smaller, and the last stage would have nothing left to halve

    @nn.nowrap
    def body(self, x: jax.Array, train: bool) -> jax.Array:
        x = self.stem(x, train)
        for stage, width in enumerate((64, 128, 256, 512), 1):
            x = self.block(f"layer{stage}_0", x, width, 1 if stage == 1 else 2, train)
            x = self.block(f"layer{stage}_1", x, width, 1, train)
        return self.drop(global_mean(x), train)

    @nn.nowrap
    def stem(self, x: jax.Array, train: bool) -> jax.Array:
        x = self.conv("conv1", x, 64, size=7, stride=2)
        return nn.relu(self.norm("bn1", x, train, pool=3))

    @nn.nowrap
    def block(self, name: str, x: jax.Array, width: int, stride: int, train: bool) -> jax.Array:
        y = self.conv(f"{name}_conv1", x, width, stride=stride)
        y = nn.relu(self.norm(f"{name}_bn1", y, train))
        y = self.norm(f"{name}_bn2", self.conv(f"{name}_conv2", y, width), train)
        if stride > 1:
            x = self.conv(f"{name}_shortcut", x, width, size=1, stride=stride)
            x = self.norm(f"{name}_shortcut_bn", x, train)
        return nn.relu(x + y)


class CifarResNet18(ResNet18):
    smallest_image = 5

    @nn.nowrap
    def stem(self, x: jax.Array, train: bool) -> jax.Array:
        return nn.relu(self.norm("bn1", self.conv("conv1", x, 64), train))
