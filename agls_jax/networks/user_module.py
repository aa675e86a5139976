"""Adapts a user's Flax module: builds it, describes it, and tells it whether it is training."""

import dataclasses
import functools
import inspect
import re
import types
from collections.abc import Iterable
from typing import Any

import flax.linen as nn

from agls_jax.config.user_code import UserCode, from_object
from agls_jax.errors import InputError

# The usual names of the switch, each with the value that means training.
_SWITCHES = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


def build(given: Any, num_classes: int) -> nn.Module:
    """Takes a module, its class or a partial of that, or the `UserCode` of any of them."""
    module = given.target if isinstance(given, UserCode) else given
    other_class = isinstance(module, type) and not issubclass(module, nn.Module)
    if not other_class and isinstance(module, type | functools.partial | types.FunctionType):
        code = given if isinstance(given, UserCode) else from_object("module", given)
        takes_classes = "num_classes" in inspect.signature(module).parameters
        fields = {"num_classes": num_classes} if takes_classes else {}
        code.check_call("NAME(num_classes) or NAME()", **fields)
        module = module(**fields)
    name = f"{given.key}={given}" if isinstance(given, UserCode) else "the module"
    if not isinstance(module, nn.Module):
        kind = module if isinstance(module, type) else type(module)
        raise InputError(
            f"{name} must be a flax.linen.Module or its class, not {kind.__name__}. "
            "For an NNX module, pass flax.nnx.bridge.to_linen(ItsClass, *its_arguments)"
        )
    try:
        inspect.signature(module.__call__).bind(None, **in_mode(module, train=False)[1])
    except (TypeError, AttributeError) as error:
        raise InputError(
            f"{name} cannot be called as module(inputs) or module(inputs, train): {error}"
        ) from None
    return module


def describe(module: nn.Module) -> str:
    """The module's class and attributes, less the addresses that differ between processes."""
    names = (field.name for field in dataclasses.fields(module))
    attributes = {name: getattr(module, name) for name in names if name not in ("parent", "name")}
    return re.sub(r" at 0x[0-9a-f]+", "", f"{type(module).__name__}{attributes}")


def in_mode(module: nn.Module, train: bool) -> tuple[nn.Module, dict[str, Any]]:
    """Returns the module with its attributes set, and the keyword arguments to call it with."""

    def switches(names: Iterable[str]) -> dict[str, Any]:
        return {name: train == _SWITCHES[name] for name in names if name in _SWITCHES}

    def call_nnx(inner: Any, images: Any) -> Any:
        (inner.train if train else inner.eval)()
        return inner(images, **switches(inspect.signature(inner.__call__).parameters))

    if hasattr(module, "nnx_class"):
        return module, {"nnx_method": call_nnx}
    arguments = switches(inspect.signature(module.__call__).parameters)
    # Flax refuses a switch that is given both as an attribute and as an argument.
    attributes = switches(name for name in vars(module) if name not in arguments)
    return module.clone(**attributes) if attributes else module, arguments
