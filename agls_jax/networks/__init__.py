"""The networks. A built-in one has the same parameters under every lowering and dtype."""

from agls_jax.config.sizing import FAST_NETWORK
from agls_jax.errors import InputError, choose
from agls_jax.networks.built_in import BuiltInNetwork
from agls_jax.networks.convnet import ConvNet
from agls_jax.networks.fast import FastNet
from agls_jax.networks.linear import LinearHead
from agls_jax.networks.resnet import CifarResNet18, ResNet18
from agls_jax.networks.vgg import VGG16
from agls_jax.networks.wide_resnet import WideResNet22

NETWORKS: dict[str, type[BuiltInNetwork]] = {
    "resnet18": ResNet18,
    "resnet18_cifar": CifarResNet18,
    "wrn22_2": WideResNet22,
    "vgg16_bn": VGG16,
    "convnet": ConvNet,
    FAST_NETWORK: FastNet,
}
LINEAR_HEAD = "linear"  # It takes the place of any of those when the data are feature vectors.


def build(
    name: str,
    num_classes: int,
    *,
    dtype: str = "float32",
    lowering: str,
    axis_name: str | None = None,
    dropout: float = 0.0,
    widths: tuple[int, ...] = (),
    mirror: bool = False,
) -> BuiltInNetwork:
    """Returns a network. `axis_name` is the mesh axis, if any, over which a batch is split."""
    network = LinearHead if name == LINEAR_HEAD else choose("model.name", name, NETWORKS)
    return network(num_classes, dtype, lowering, axis_name, dropout, widths, mirror)


def check_image_size(name: str, height: int, width: int) -> None:
    """Refuses images that the network would pool away to nothing."""
    needed, side = choose("model.name", name, NETWORKS).smallest_image, min(height, width)
    if side < needed:
        fitting = [other for other, network in NETWORKS.items() if network.smallest_image <= side]
        alternative = f", or model.name to one of {', '.join(fitting)}" if fitting else ""
        raise InputError(
            f"{name} is too deep for {height}x{width} images: it needs at least "
            f"{needed}x{needed}. Set data.image_size={needed}{alternative}"
        )
