"""Describes what the package offers: `python -m tests.released.surface > FILE.json`.

Each release stores its description beside this file, and `test_surface.py` holds us to them all.
"""

import argparse
import dataclasses
import importlib
import inspect
import json

import agls_jax
from agls_jax import settings

COMMANDS = ("train", "check", "predict", "audit", "calibrate", "report", "suggest", "export")
PRESET_ARGUMENTS = {
    "fast": ("cifar10",),
    "own_data": ("scratch", "pretrained"),
    "refinement": ("cifar100", "stl10"),
    **dict.fromkeys(("ggde", "smoothing", "selective", "train_size"), ("cifar100", "svhn")),
    **dict.fromkeys(("small_ggde", "small_smoothing", "small_train_size"), ("cifar10",)),
    **dict.fromkeys(("small_refinement", "small_selective"), ("svhn",)),
}


def parameters(function):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def signatures():
    """Of each public function and class, and of those classes' methods."""
    found = {}
    for module in (agls_jax, agls_jax.metrics, agls_jax.posthoc):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isfunction(value) or dataclasses.is_dataclass(value):
                found[path] = parameters(value)
            if dataclasses.is_dataclass(value):
                for method, function in inspect.getmembers(value, inspect.isroutine):
                    if not method.startswith("_"):
                        found[f"{path}.{method}"] = parameters(function)
    return found


def flags(command):
    parser = argparse.ArgumentParser()
    importlib.import_module(f"agls_jax.commands.{command}").add_arguments(parser)
    return {
        " ".join(action.option_strings) or action.dest: {
            "action": type(action).__name__,
            "nargs": action.nargs,
            "default": action.default,
            "required": action.required,
        }
        for action in parser._actions
    }


def describe():
    defaults, presets = settings.flatten(settings.resolve(None)), {}
    for name in settings.presets():
        for spec in (name, *(f"{name}:{each}" for each in PRESET_ARGUMENTS.get(name, ()))):
            values = settings.flatten(settings.resolve(spec))
            presets[spec] = {key: v for key, v in values.items() if v != defaults[key]}
    surface = {
        "signatures": signatures(),
        "flags": {command: flags(command) for command in COMMANDS},
        "defaults": defaults,
        "presets": presets,
    }
    return json.loads(json.dumps(surface))


if __name__ == "__main__":
    sections = (
        f'"{title}": {{\n'
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in rows.items())
        + "\n}"
        for title, rows in describe().items()
    )
    print("{\n" + ",\n".join(sections) + "\n}")
