"""The built-in networks. Their parameters are the same under every lowering and dtype."""

from agls_jax.errors import InputError, suggest
from agls_jax.networks.base import Network
from agls_jax.networks.conv import LOWERINGS, default_lowering
from agls_jax.networks.convnet import ConvNet
from agls_jax.networks.resnet import CifarResNet18, ResNet18
from agls_jax.networks.vgg import VGG16
from agls_jax.networks.wide_resnet import WideResNet22
from agls_jax.runtime.allocator import keep_freed_memory, tidy_heap

__all__ = [
    "DTYPES",
    "LOWERINGS",
    "NAMES",
    "build",
    "check_image_size",
    "default_lowering",
    "keep_freed_memory",
    "tidy_heap",
]

_NETWORKS: dict[str, type[Network]] = {
    "resnet18": ResNet18,
    "resnet18_cifar": CifarResNet18,
    "wrn22_2": WideResNet22,
    "vgg16_bn": VGG16,
    "convnet": ConvNet,
}
NAMES = tuple(_NETWORKS)
DTYPES = ("float32", "bfloat16")


def build(
    name: str,
    num_classes: int,
    *,
    dtype: str = "float32",
    lowering: str,
    axis_name: str | None = None,
    dropout: float = 0.0,
) -> Network:
    """Returns a network. `axis_name` is the mesh axis, if any, over which a batch is split."""
    _check_choice("network", name, NAMES)
    _check_choice("dtype", dtype, DTYPES)
    _check_choice("lowering", lowering, LOWERINGS)
    if not 0 <= dropout < 1:
        raise InputError(f"dropout must be at least 0 and below 1, not {dropout}")
    return _NETWORKS[name](num_classes, dtype, lowering, axis_name, dropout)


def check_image_size(name: str, height: int, width: int) -> None:
    """Refuses images that the network would pool away to nothing."""
    _check_choice("network", name, NAMES)
    needed, side = _NETWORKS[name].smallest_image, min(height, width)
    if side < needed:
        fitting = [other for other in NAMES if _NETWORKS[other].smallest_image <= side]
        alternative = f", or model.name to one of {', '.join(fitting)}" if fitting else ""
        raise InputError(
            f"{name} is too deep for {height}x{width} images: it needs at least "
            f"{needed}x{needed}. Set data.image_size={needed}{alternative}"
        )


def _check_choice(kind: str, value: str, valid: tuple[str, ...]) -> None:
    if value not in valid:
        raise InputError(f"there is no {kind} '{value}'; {suggest(value, valid)}")
