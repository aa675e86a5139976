import numpy as np

from benchmarks import disagreement


def test_it_prints_the_figures_that_a_hand_count_gives(tmp_path, monkeypatch, capsys):
    summary = {"temperature": {"value": 0.5}}
    monkeypatch.setattr(disagreement.RunFolder, "read_summary", lambda _: summary)
    # Both members are right on 70 examples, one is on 20, and neither on 10.
    classes = np.repeat([[0, 0, 1], [0, 1, 1]], [70, 20, 10], axis=1)
    logits = np.log(np.where(np.eye(2)[classes], 0.75, 0.25))
    np.savez(tmp_path / "pair.npz", logits=logits, labels=np.zeros(100, int))
    disagreement.main([str(tmp_path), str(tmp_path / "pair.npz")])
    printed = capsys.readouterr().out
    assert "| hard | 0.2000 | 0.2000 | 1.00 | 0.62 to 1.38 |" in printed
    assert "| soft | 0.4250 | 0.3500 | 0.82 |" in printed
    assert "| soft, with the temperature | 0.3080 | 0.2600 | 0.84 |" in printed
