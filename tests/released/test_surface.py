"""Whatever a release offered keeps working. Never edit a release's file to make this pass."""

import json
import shutil
from pathlib import Path

import pytest

import agls_jax
from agls_jax import settings
from tests.released import surface

HERE = Path(__file__).parent


@pytest.fixture(params=sorted(HERE.glob("*.json")), ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


@pytest.fixture(scope="module")
def today():
    return surface.describe()


def test_every_call_still_binds(released, today):
    for name, old in released["signatures"].items():
        new = today["signatures"][name]
        assert [each for each in new if each in old] == old, name
        positional = [each for each in old if each[1] != "KEYWORD_ONLY"]
        assert new[: len(positional)] == positional, name
        assert all(each[2] is not None for each in new if each not in old), name


def test_the_exceptions_keep_their_bases():
    assert issubclass(agls_jax.InputError, ValueError) and issubclass(agls_jax.Stopped, Exception)


def test_every_flag_remains_and_no_new_one_is_required(released, today):
    for command, old in released["flags"].items():
        new = today["flags"][command]
        assert {name: new.get(name) for name in old} == old
        assert not any(new[name]["required"] for name in new.keys() - old.keys())


def test_every_key_keeps_its_default(released, today):
    assert {key: today["defaults"][key] for key in released["defaults"]} == released["defaults"]


def test_every_preset_keeps_its_values(released, today):
    assert {name: today["presets"][name] for name in released["presets"]} == released["presets"]


@pytest.mark.parametrize("name", ["cifar10", "own_data", "smoothing"])
def test_a_copy_of_a_released_preset_loads(name, tmp_path):
    copy = shutil.copy(HERE / "presets" / f"{name}.py", tmp_path / "mine.py")
    assert settings.resolve(copy) == settings.resolve(name)
