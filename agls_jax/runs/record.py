"""What `config.json` records about a run, and whether a command may carry that run on."""

import dataclasses
import importlib.metadata
from pathlib import Path
from typing import Any

from agls_jax import __version__, settings
from agls_jax.config import Config
from agls_jax.errors import InputError

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
# Where files lie may change, since the fingerprint vouches for their contents.
_LOCATIONS = ("data.source", "data.dir", "data.unlabeled", "model.init", "agls.start_from")
# These change no result beyond rounding, and are the way out when memory runs short.
_PLACEMENT = ("data.stream", "ensemble.members_per_device")


def describe(config: Config, fingerprint: dict[str, str]) -> dict[str, Any]:
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return {
        "config": dataclasses.asdict(config),
        "fingerprint": fingerprint,
        "versions": {"agls_jax": __version__} | versions,
    }


def differences(
    old: dict[str, Any], new: dict[str, Any], ignore: tuple[str, ...] = ()
) -> list[str]:
    """Names each setting, and each part of the data, in which two records differ."""
    before, after = (settings.flatten(settings.resolve(each["config"])) for each in (old, new))
    free = (*_LOCATIONS, *_PLACEMENT, *ignore)
    found = [
        f"{key} was {before[key]!r} and is now {after[key]!r}"
        for key in after
        if before[key] != after[key] and key not in free and not key.startswith("checkpoint.")
    ]
    parts = sorted(old["fingerprint"] | new["fingerprint"])
    changed = [key for key in parts if old["fingerprint"].get(key) != new["fingerprint"].get(key)]
    return found or ([f"the data differs ({', '.join(changed)})"] if changed else [])


def adds_rounds(old: dict[str, Any], new: dict[str, Any]) -> bool:
    rounds = [record["config"]["agls"]["rounds"] for record in (old, new)]
    return new["config"]["task"] == "agls" and rounds[1] > rounds[0]


def check_resumable(old: dict[str, Any], new: dict[str, Any], workdir: Path) -> None:
    if found := differences(old, new, ignore=("agls.rounds",) if adds_rounds(old, new) else ()):
        raise InputError(
            f"{workdir} holds another run: {'; '.join(found)}. Choose another --workdir, or "
            "repeat that run's settings to resume it"
        )
