"""The program as a scheduler sees it: real processes, signals and exit statuses, on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time

import chex
import pytest

from agls_jax.runs import checkpoint_files
from tests import tiny

CHANGES = {"train.epochs": 4, "agls.rounds": 2, "agls.min_epochs": 2, "train.learning_rate": 0.002}
EVERY_EPOCH = "--config.checkpoint.every_seconds=0"
PATIENCE = 300


@contextlib.contextmanager
def started(flags, processes=1):
    """Two devices in all, in one process or in two."""
    command = [sys.executable, "-m", "agls_jax.main", *flags]
    commands = [command]
    if processes > 1:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        shared = [*command, f"--coordinator={address}", f"--num-processes={processes}"]
        commands = [[*shared, f"--process-id={index}"] for index in range(processes)]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(2 // processes)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    running = [subprocess.Popen(each, env=environment, **pipes) for each in commands]
    try:
        yield running
    finally:
        for process in running:
            process.kill()
            process.communicate()


def ending(process):
    out, err = process.communicate(timeout=PATIENCE)
    return process.returncode, out, err


def wait_for_rows(workdir, rows, running):
    history, deadline = workdir / "history.jsonl", time.monotonic() + PATIENCE
    while not (history.exists() and history.read_text().count("\n") >= rows):
        for process in running:
            assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture(scope="module")
def unbroken(source, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("unbroken")
    with started([*tiny.flags(source, workdir, CHANGES), "--tensorboard"]) as (process,):
        status, out, err = ending(process)
    assert status == 0, err
    return workdir, out, err


def test_results_go_to_stdout_and_progress_to_stderr(unbroken):
    workdir, out, err = unbroken
    summary = json.loads((workdir / "summary.json").read_text())
    for figure in ("accuracy", "ece", "ecce"):
        assert f"{summary['baseline'][figure]:.4f}" in out
    assert f"(round {summary['selected']['round']})" in out and "unlabelled set predicts" in out
    assert "ETA" in err and "2 of 2 cpu devices" in err and "resumed" not in err
    assert len(err.splitlines()) < 15
    (events,) = (workdir / "tensorboard").iterdir()
    assert b"round/AGLS/hard_agreement" in events.read_bytes()


def test_a_run_killed_inside_a_round_ends_as_an_unbroken_one(unbroken, source, tmp_path):
    flags = tiny.flags(source, tmp_path, CHANGES)
    with started([*flags, EVERY_EPOCH]) as running:
        wait_for_rows(tmp_path, 7, running)
    with started(flags) as (process,):
        status, _, err = ending(process)
    assert status == 0 and "resumed" in err
    assert tiny.history(tmp_path) == tiny.history(unbroken[0])
    chex.assert_trees_all_equal(tiny.weights(tmp_path), tiny.weights(unbroken[0]))


def test_two_hosts_stop_together_and_resume_on_any_count(unbroken, source, tmp_path):
    flags = [*tiny.flags(source, tmp_path, CHANGES), EVERY_EPOCH]
    with started(flags, processes=2) as running:
        wait_for_rows(tmp_path, 1, running)
        running[1].send_signal(signal.SIGTERM)
        assert [ending(process)[0] for process in running] == [75, 75]
    assert checkpoint_files.load(tmp_path / "checkpoints").history_rows >= 1

    with started(flags) as running:
        wait_for_rows(tmp_path, 7, running)
    with started(flags, processes=2) as running:
        (status, out, err), (other_status, other_out, _) = map(ending, running)
    assert (status, other_status) == (0, 0), err
    assert "resumed" in err and "baseline" in out and "baseline" not in other_out
    assert len(tiny.history(tmp_path)) == len(tiny.history(unbroken[0]))
    chex.assert_trees_all_close(tiny.weights(tmp_path), tiny.weights(unbroken[0]), atol=1e-4)
