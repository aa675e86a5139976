import errno
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from agls_jax.datasets import cache, cache_lock, decoding, sources
from agls_jax.errors import InputError
from agls_jax.progress import Advance, silent
from tests.datasets.images import config_for, load, named, reds, save, tree


@pytest.fixture
def root(tmp_path):
    return tree(tmp_path / "photos", "ant/1.png", "ant/3.png", "bee/4.png")


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that have been decoded."""
    names, decode = [], decoding.decode

    def counting(file, *args):
        names.append(Path(file.path).name)
        return decode(file, *args)

    monkeypatch.setattr(decoding, "decode", counting)
    return names


def pixel_files(root):
    return list(root.parent.glob("cache/decoded/*/*.pixels"))


def test_images_are_decoded_once_with_progress_into_a_mapped_file(root, decoded):
    events = []
    sources.load(config_for(root), events.append)
    assert (events[-1].done, events[-1].total) == (3, 3) and "Decoding" in events[-1].name
    train = load(root).train
    assert sorted(decoded) == ["1.png", "3.png", "4.png"]
    assert isinstance(train.array, np.memmap) and reds(train) == [0, 1, 2]


def test_only_changed_files_are_decoded_again(root, decoded):
    before = load(root)
    decoded.clear()
    save(root / "ant/2.png", (50, 0, 0))
    status = (root / "ant/3.png").stat()
    save(root / "new.png", (60, 100, 200)).replace(root / "ant/3.png")
    os.utime(root / "ant/3.png", ns=(status.st_atime_ns, status.st_mtime_ns + 1))
    assert reds(load(root).train) == [0, 50, 60, 2]
    assert sorted(decoded) == ["2.png", "3.png"]
    (root / "ant/1.png").unlink()
    assert named(load(root)) == ["ant", "ant", "bee"]
    assert len(pixel_files(root)) == 1
    assert reds(before.train) == [0, 1, 2]


def test_outdated_pixels_are_checked_only_once(root, monkeypatch):
    load(root)
    (old,), checked, crc32 = pixel_files(root), [], cache._crc32
    monkeypatch.setattr(cache, "_crc32", lambda path: checked.append(path) or crc32(path))
    save(root / "ant/2.png")
    load(root)
    assert checked.count(old) == 1


def test_another_shape_is_not_served_from_the_cache(root):
    assert load(root).train.shape == (4, 6, 3)
    assert load(root, image_size=5).train.shape == (5, 5, 3)
    save(root / "bee/5.png", size=(9, 9))
    for _ in range(2):
        dataset = load(root)
        assert dataset.train.shape == (64, 64, 3) and "mixed sizes" in dataset.notes[0]


def test_a_passing_failure_is_not_remembered(root, monkeypatch):
    decode = decoding.decode

    def flaky(file, *args):
        if file.path.endswith("3.png"):
            raise OSError(5, "Input/output error")
        return decode(file, *args)

    with monkeypatch.context() as patch:
        patch.setattr(decoding, "decode", flaky)
        assert reds(load(root, skip_unreadable=True).train) == [0, 2]
    assert reds(load(root).train) == [0, 1, 2]


def warnings_of_loading(root):
    events = []
    assert reds(sources.load(config_for(root), events.append).train) == [0, 1, 2]
    return [event.text for event in events if getattr(event, "level", "") == "warning"]


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("index.json", lambda content: content[:20]),
        ("index.json", lambda content: content.replace(b'": 1,', b'": 0,')),
        ("index.json", lambda content: content.replace(b"checksum", b"checksun")),
        ("*.pixels", lambda content: content[:20]),
        ("*.pixels", lambda content: b"\7" + content[1:]),
    ],
)
def test_a_damaged_entry_is_named_and_rebuilt(root, pattern, damage):
    load(root)
    (path,) = root.parent.glob(f"cache/decoded/*/{pattern}")
    path.write_bytes(damage(path.read_bytes()))
    assert warnings_of_loading(root) == [f"{path} is damaged, so the images are decoded afresh."]
    assert not warnings_of_loading(root) and len(pixel_files(root)) == 1


def test_an_entry_without_checksums_is_rebuilt_quietly(root, decoded):
    load(root)
    (path,) = root.parent.glob("cache/decoded/*/index.json")
    index = json.loads(path.read_text())
    path.write_text(json.dumps({key: index[key] for key in ("file", "shape", "notes", "rows")}))
    assert not warnings_of_loading(root) and len(decoded) == 6


def test_leftovers_beside_a_whole_entry_are_cleared(root, decoded):
    load(root)
    left = [
        pixel_files(root)[0].with_name(name) for name in ("a.pixels", ".0123456789abcdef.tmp.json")
    ]
    for path in left:
        path.touch()
    assert not warnings_of_loading(root) and len(decoded) == 3
    assert not any(map(Path.exists, left))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(cache_lock, "PATIENCE_SECONDS", 0.0)
    monkeypatch.setattr(cache_lock, "_SECONDS_BETWEEN_LOOKS", 0.0)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_flock_a_dead_lock_is_named_and_passed(root, monkeypatch, impatient, code):
    def no_flock(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", no_flock)
    assert not warnings_of_loading(root)
    lock = pixel_files(root)[0].with_name("lock" if code == errno.ENOSYS else "lock.soft")
    lock.write_text("1\nanother-node\n")
    assert not warnings_of_loading(root)  # A whole entry needs no lock.
    lock.with_name("index.json").unlink()
    (warning,) = warnings_of_loading(root)
    assert f"{lock} has made no headway" in warning
    lock.unlink()
    assert not warnings_of_loading(root) and lock.with_name("index.json").exists()


def test_a_holder_is_waited_for_while_it_makes_headway(tmp_path, monkeypatch, impatient):
    looks, read = [], cache_lock._read
    with cache_lock.writing(tmp_path, silent) as report:

        def look(path):
            looks.append(path)
            if len(looks) <= 3:
                report(Advance("Decoding", len(looks), 9))
            return read(path)

        monkeypatch.setattr(cache_lock, "_read", look)
        with cache_lock.writing(tmp_path, silent) as second:
            assert second is None and len(looks) == 4


def test_a_killed_run_leaves_neither_its_lock_nor_its_pixels(root):
    script = f"""
import os, signal
from pathlib import Path
from agls_jax.datasets import sources
from tests.datasets.images import config_for
def die(event):
    if "Decoding" in event.name:
        os.kill(os.getpid(), signal.SIGKILL)
sources.load(config_for(Path({str(root)!r})), die)
"""
    process = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2])
    assert process.returncode == -signal.SIGKILL
    (half_written,) = pixel_files(root)
    assert reds(load(root).train) == [0, 1, 2]
    assert not half_written.exists()


def test_two_runs_at_once_decode_once(root, decoded):
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(load, [root, root]))
    assert [reds(dataset.train) for dataset in results] == [[0, 1, 2]] * 2
    assert len(decoded) == 3


def test_a_cache_that_cannot_be_written(root):
    with pytest.raises(InputError, match=r"Set data\.dir"):
        load(root, dir=str(root / "ant/1.png"))


def test_a_home_that_cannot_be_written_stops_nothing(root, monkeypatch):
    monkeypatch.setenv("HOME", str(root / "ant/1.png"))
    assert reds(load(root, dir="~/.cache/agls_jax").train) == [0, 1, 2]
