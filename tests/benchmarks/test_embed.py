"""Both sides of the embedding benchmark still run. No timing is judged."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import embed, processes
from tests.networks import tiny_backbone


def test_it_prints_both_rates_and_their_ratio(tmp_path, monkeypatch, capsys):
    pytest.importorskip("torch")
    # Fresh processes would spend seconds on imports. So it runs here, and changes no setting.
    monkeypatch.setattr(
        processes,
        "ProcessPoolExecutor",
        lambda size, _, *start: ThreadPoolExecutor(size, "", *start),
    )
    monkeypatch.setattr(embed, "cores", lambda: 1)
    monkeypatch.setattr("jax.config.update", lambda *_: None)
    monkeypatch.setattr("torch.set_num_threads", lambda _: None)
    monkeypatch.setattr("agls_jax.runtime.allocator.keep_freed_memory", lambda: None)
    tiny = f"--backbone={tiny_backbone.write(tmp_path)}", "--side=16", "--size=8", "--batch=2"
    embed.main([*tiny, "--images=3", "--repeats=1"])
    printed = capsys.readouterr().out
    assert "| ours, the Python API |" in printed and ": a ratio of " in printed
