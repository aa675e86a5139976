import csv
import errno
import json
import os
from pathlib import Path

import numpy as np
import pytest

from agls_jax.errors import InputError
from agls_jax.files import writing


def test_a_failed_write_leaves_the_old_file_and_names_it(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(OSError, match=r"kept\.txt"), writing.atomic(path) as temporary:
        temporary.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_new_file_gets_its_folders_and_the_usual_permissions(tmp_path):
    path = tmp_path / "a" / "b" / "scores"
    writing.write_npz(path, path=np.arange(3))
    (tmp_path / "plain").touch()
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    assert np.load(path)["path"].tolist() == [0, 1, 2]


def test_links_pipes_and_folders_are_not_replaced(tmp_path):
    (tmp_path / "link").symlink_to("target")
    writing.write_json(tmp_path / "link", 1)
    assert (tmp_path / "target").read_text() == "1\n"
    os.mkfifo(tmp_path / "pipe")
    with writing.atomic(tmp_path / "pipe") as path:
        assert path.is_fifo()
    with pytest.raises(InputError, match="is a folder"):
        writing.write_json(tmp_path, 1)


def test_json_is_strict(tmp_path):
    obj = {np.int64(1): (np.float32(0.5), np.nan), "b": np.array([[np.inf, 2]]), "c": Path("x")}
    writing.write_json(tmp_path / "x.json", obj)
    expected = {"1": [0.5, None], "b": [[None, 2.0]], "c": "x"}
    assert json.loads((tmp_path / "x.json").read_text()) == expected


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", "'=1+1", "@x", "-1+2", "'tis", "é", "-1"]
    writing.write_csv(tmp_path / "x.csv", texts, [[-1, np.float32(-0.1), None]])
    header, row = csv.reader((tmp_path / "x.csv").read_text("utf-8").splitlines())
    assert header == ["'=1+1", "''=1+1", "'@x", "'-1+2", "'tis", "é", "-1"]
    assert [writing.unguard(cell) for cell in header] == texts
    assert row == ["-1", "-0.1", ""]
