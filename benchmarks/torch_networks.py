"""Five networks in PyTorch: the reference for the tests, and the rival in the benchmark.

Modules bear the names of our layers, so that weights carry over by name.
"""

import torch
import torch.nn.functional as F
from torch import nn


class _Network(nn.Module):
    def add_conv(self, name, inputs, outputs, size=3, stride=1, bias=False):
        conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=bias)
        nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
        self.add_module(name, conv)

    def add_norm(self, name, width):
        self.add_module(name, nn.BatchNorm2d(width))

    def through(self, x, *names):
        for name in names:
            x = getattr(self, name)(x)
        return x

    def forward(self, x):
        return self.head(self.features(x))


class ConvNet(_Network):
    def __init__(self, num_classes, channels):
        super().__init__()
        for i, width in enumerate((16, 32, 64, 128), 1):
            self.add_conv(f"conv{i}", channels, width)
            self.add_norm(f"bn{i}", width)
            channels = width
        self.head = nn.Linear(128, num_classes)

    def features(self, x):
        for i in (1, 2, 3, 4):
            x = self.through(x, f"conv{i}", f"bn{i}").relu_()
            x = F.max_pool2d(x, 2) if i < 4 else x
        return x.mean((2, 3))


class VGG16(_Network):
    groups = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))

    def __init__(self, num_classes, channels):
        super().__init__()
        for group, (width, depth) in enumerate(self.groups, 1):
            for i in range(1, depth + 1):
                self.add_conv(f"conv{group}_{i}", channels, width, bias=True)
                self.add_norm(f"bn{group}_{i}", width)
                channels = width
        self.dense, self.dense_bn = nn.Linear(512, 512), nn.BatchNorm1d(512)
        self.head = nn.Linear(512, num_classes)

    def features(self, x):
        for group, (_, depth) in enumerate(self.groups, 1):
            for i in range(1, depth + 1):
                x = self.through(x, f"conv{group}_{i}", f"bn{group}_{i}").relu_()
            x = F.max_pool2d(x, 2)
        return self.through(x.mean((2, 3)), "dense", "dense_bn").relu_()


class ResNet18(_Network):
    imagenet_stem = True

    def __init__(self, num_classes, channels):
        super().__init__()
        self.add_conv("conv1", channels, 64, *((7, 2) if self.imagenet_stem else (3, 1)))
        self.add_norm("bn1", 64)
        self.blocks, channels = [], 64
        for stage, width in enumerate((64, 128, 256, 512), 1):
            for i in (0, 1):
                name, stride = f"layer{stage}_{i}", 1 if width == channels else 2
                self.add_conv(f"{name}_conv1", channels, width, stride=stride)
                self.add_norm(f"{name}_bn1", width)
                self.add_conv(f"{name}_conv2", width, width)
                self.add_norm(f"{name}_bn2", width)
                if stride == 2:
                    self.add_conv(f"{name}_shortcut", channels, width, 1, stride)
                    self.add_norm(f"{name}_shortcut_bn", width)
                self.blocks.append(name)
                channels = width
        self.head = nn.Linear(512, num_classes)

    def features(self, x):
        x = self.through(x, "conv1", "bn1").relu_()
        x = F.max_pool2d(x, 3, 2, 1) if self.imagenet_stem else x
        for name in self.blocks:
            y = self.through(x, f"{name}_conv1", f"{name}_bn1").relu_()
            y = self.through(y, f"{name}_conv2", f"{name}_bn2")
            if hasattr(self, f"{name}_shortcut"):
                x = self.through(x, f"{name}_shortcut", f"{name}_shortcut_bn")
            x = y.add_(x).relu_()
        return x.mean((2, 3))


class CifarResNet18(ResNet18):
    imagenet_stem = False


class WideResNet22(_Network):
    def __init__(self, num_classes, channels):
        super().__init__()
        self.add_conv("conv1", channels, 16)
        self.blocks, channels = [], 16
        for stage, width in enumerate((32, 64, 128), 1):
            for i in range(3):
                name, stride = f"layer{stage}_{i}", 2 if stage > 1 and i == 0 else 1
                self.add_norm(f"{name}_bn1", channels)
                self.add_conv(f"{name}_conv1", channels, width, stride=stride)
                self.add_norm(f"{name}_bn2", width)
                self.add_conv(f"{name}_conv2", width, width)
                if i == 0:
                    self.add_conv(f"{name}_shortcut", channels, width, 1, stride)
                self.blocks.append(name)
                channels = width
        self.add_norm("bn", 128)
        self.head = nn.Linear(128, num_classes)

    def features(self, x):
        x = self.conv1(x)
        for name in self.blocks:
            y = self.through(x, f"{name}_bn1").relu_()
            if hasattr(self, f"{name}_shortcut"):
                x = self.through(y, f"{name}_shortcut")
            y = self.through(y, f"{name}_conv1", f"{name}_bn2").relu_()
            x = self.through(y, f"{name}_conv2").add_(x)
        return self.bn(x).relu_().mean((2, 3))


def build(name: str, num_classes: int, channels: int = 3) -> torch.nn.Module:
    networks = {
        "resnet18": ResNet18,
        "resnet18_cifar": CifarResNet18,
        "wrn22_2": WideResNet22,
        "vgg16_bn": VGG16,
        "convnet": ConvNet,
    }
    return networks[name](num_classes, channels)
