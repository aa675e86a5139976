"""What `config.json` records about a run, and how two such records differ."""

import dataclasses
import importlib.metadata
from typing import Any, Self

from agls_jax import __version__
from agls_jax.config import Config, user_code
from agls_jax.config.sizing import SIZED
from agls_jax.config.validation import flatten, resolve
from agls_jax.wording import some

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy")
# Where files lie may change, since the fingerprint vouches for their contents.
_LOCATIONS = (
    "data.source",
    "data.dir",
    "data.unlabeled",
    "data.labels",
    "data.shifted",
    "model.init",
    "model.backbone",
    "agls.start_from",
)
# These change no result beyond rounding, and are the way out when memory runs short.
PLACEMENT = ("data.stream", "ensemble.members_per_device")


@dataclasses.dataclass
class RunRecord:
    """A run's identity, and how far it has come.

    Attributes:
      config: nested, as the release that wrote it knew the keys.
      fingerprint: hashes of the data, and of whatever else the config does not spell out.
      devices: how many trained.
      placement: the lowerings and layouts that were chosen.
      merged: whether it was made from a study's shards.
      legacy_reading: whether a release began it that read some data otherwise (`Reading.legacy`).
      flags: the `--config` flags of the command that ran it, if one did. No part of its identity.
      checksums: of a finished run's results, by their paths in its folder.
    """

    config: dict[str, Any]
    fingerprint: dict[str, str]
    versions: dict[str, str]
    finished: bool = False
    devices: int = 0
    placement: dict[str, Any] = dataclasses.field(default_factory=dict)
    merged: bool = False
    legacy_reading: bool = True
    flags: tuple[str, ...] = ()
    checksums: dict[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, config: Config, fingerprint: dict[str, str]) -> Self:
        versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
        versions = {"agls_jax": __version__} | versions
        return cls(dataclasses.asdict(config), fingerprint, versions, legacy_reading=False)

    def differences(self, new: Self, ignore: tuple[str, ...] = ()) -> list[str]:
        """Names the settings, or else the code or the data, in which `new` is another run."""
        before, after = (flatten(resolve(each.config)) for each in (self, new))
        free = (*_LOCATIONS, *PLACEMENT, *ignore)
        if self.fingerprint == new.fingerprint:  # Then either rule gave the same test set.
            free += ("data.test_split",)
        elif self.fingerprint.get("train") != new.fingerprint.get("train"):
            free += SIZED  # They may only have followed the data, which is then named.
        found = [
            f"{key} was {before[key]!r} and is now {after[key]!r}"
            for key in after
            if _identity(key, before[key]) != _identity(key, after[key])
            and key not in free
            and not key.startswith("checkpoint.")
        ]
        parts = sorted(self.fingerprint | new.fingerprint)
        changed = [key for key in parts if self.fingerprint.get(key) != new.fingerprint.get(key)]
        if not found and (code := [key for key in changed if key in user_code.KEYS]):
            places = dict.fromkeys(str(after[key]) for key in code)
            return [f"the code of {some(list(places), 2)} has changed, or code that it uses"]
        return found or ([f"the data differs ({', '.join(changed)})"] if changed else [])


def _identity(key: str, value: Any) -> Any:
    return user_code.without_location(value) if key in user_code.KEYS else value
