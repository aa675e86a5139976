import json
import subprocess
import sys

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as sk

from agls_jax import metrics
from agls_jax.errors import InputError
from agls_jax.metrics import evaluate, outputs
from tests.metrics.samples import ensemble, probabilities


def tied(seed):
    """Vote shares, full of ties and of values on the bins' edges."""
    probs, labels = probabilities(seed=seed)
    return (np.random.default_rng(seed).multinomial(5, probs) + 1) / 10, labels


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("make", [tied, probabilities])
def test_matches_scikit_learn_and_scipy(seed, make):
    probs, labels = make(seed=seed)
    mean = probs.mean(0).round(13)
    predicted, s = mean.argmax(-1), mean[np.arange(len(labels)), labels]
    agreement = (probs.mean(0) ** 2).sum(-1).round(13)
    expected = {
        "accuracy": sk.accuracy_score(labels, predicted),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, predicted),
        "member_accuracy": np.mean([sk.accuracy_score(labels, p.argmax(-1)) for p in probs]),
        "soft_accuracy": s.mean(),
        "nll": sk.log_loss(labels, mean),
        "brier": ((mean - np.eye(5)[labels]) ** 2).sum(-1).mean(),
        "auroc": sk.roc_auc_score(predicted == labels, mean.max(-1)),
        "gcac_distance": stats.ks_2samp(agreement, s, method="asymp").statistic,
    }
    found = evaluate(labels, probs=probs)
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_class_errors_match_their_definitions():
    probs, labels = probabilities(members=1, sharpen=2)
    found, mean, onehot = evaluate(labels, probs=probs), probs[0], np.eye(5)[labels]
    columns = list(zip(mean.T, onehot.T, strict=True))
    assert found["classwise_ece"] == pytest.approx(np.mean([metrics.ece(*c) for c in columns]))
    adaptive = np.mean([metrics.adaptive_ece(*c) for c in columns])
    assert found["adaptive_classwise_ece"] == pytest.approx(adaptive)
    pooled = 5 * metrics.ece(mean.ravel(), onehot.ravel())
    assert found["class_aggregated_ece"] == pytest.approx(pooled)


def test_single_metrics_equal_the_summary():
    probs, labels = probabilities()
    found = evaluate(labels, probs=probs)
    for name in ("accuracy", "ecce", "nll", "brier", "classwise_ece"):
        assert getattr(metrics, name)(probs, labels) == pytest.approx(found[name])
    for name in ("hard_agreement", "soft_agreement", "self_agreement"):
        assert getattr(metrics, name)(probs) == pytest.approx(found[name])


def test_logits_in_blocks_equal_their_probabilities(monkeypatch):
    logits, labels = ensemble()
    expected = evaluate(labels, probs=special.softmax(logits, axis=-1))
    monkeypatch.setattr(outputs, "_BLOCK", 100)
    assert evaluate(labels, logits=logits) == pytest.approx(expected)


def test_saturated_logits_keep_their_order_and_their_loss():
    logits = np.float32([[20, 0], [25, 0], [30, 0], [35, 0]])
    assert evaluate([1, 1, 0, 0], logits=logits)["auroc"] == 1
    found = evaluate([1, 1, 0, 0], logits=np.stack([100 * logits] * 2))
    assert (found["auroc"], found["nll"]) == (1, pytest.approx(1125))


def test_undefined_figures_have_reasons():
    found = evaluate([0, 1], probs=[[0.9, 0.1], [0.2, 0.8]])
    assert found["auroc"] is found["fpr95"] is found["hard_agreement"] is None
    assert found["aurc"] == found["augrc"] == 0
    assert found.reasons["auroc"] == "every prediction is right"
    assert set(found.reasons) == {name for name, value in found.items() if value is None}
    assert json.loads(json.dumps(found, allow_nan=False)) == found


@pytest.mark.parametrize("scores", [{"probs": np.eye(2)}, {"logits": [[0, -np.inf], [0, 1]]}])
def test_an_impossible_label_has_no_nll(scores):
    found = evaluate([1, 1], **scores)
    assert found["nll"] is None
    assert "1 of 2 rows" in found.reasons["nll"]


@pytest.mark.parametrize(
    "convert",
    [lambda y: y[:, None], np.uint16, np.float32, lambda y: np.eye(5)[y], np.ndarray.tolist],
)
def test_labels_in_any_usual_form(convert):
    logits, labels = ensemble()
    assert evaluate(convert(labels), logits=logits) == evaluate(labels, logits=logits)


def test_unlabelled_rows_count_only_where_no_label_is_needed():
    logits, labels = ensemble()
    labels[50:] = -1
    found, without = evaluate(labels, logits=logits), evaluate(logits=logits)
    assert found["ece"] == evaluate(labels[:50], logits=logits[:, :50])["ece"]
    assert found["hard_agreement"] == without["hard_agreement"]
    assert without.reasons["ece"] == "there are no labels"


@pytest.mark.parametrize("kind", ["probs", "logits"])
def test_order_of_members_rows_and_classes_changes_nothing(kind):
    probs, labels = tied(0)
    top = np.sort([*probs, probs.mean(0).round(9)], axis=-1)
    rows = np.flatnonzero((top[..., -1] > top[..., -2]).all(0))  # Argmax ties favour low classes.
    scores = probs if kind == "probs" else np.log(probs)
    order = np.array([3, 0, 4, 1, 2])
    shuffled = scores[::-1, rows[::-1]][..., order]
    found = evaluate(np.argsort(order)[labels[rows[::-1]]], **{kind: shuffled})
    assert found == pytest.approx(evaluate(labels[rows], **{kind: scores[:, rows]}))


def test_float16_is_summed_in_float64():
    probs, labels = probabilities(members=1, examples=100_000, classes=2)
    half = probs.astype(np.float16)
    assert evaluate(labels, probs=half) == evaluate(labels, probs=half.astype(np.float64))


def test_own_confidence_replaces_the_largest_probability():
    logits, labels = ensemble(members=1)
    found = evaluate(labels, logits=logits, confidence=logits[0].argmax(-1) == labels)
    assert (found["ece"], found["auroc"]) == (0, 1)
    assert found["accuracy"] == evaluate(labels, logits=logits)["accuracy"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either logits= or probs="),
        ({"probs": [[2.0, -1.0]]}, "are they logits"),
        ({"probs": [[60, 40]]}, "do not sum to 1"),
        ({"logits": [[0, 1], [np.nan, 0]]}, "NaN.*example 1"),
        ({"logits": [[0, 1], [0]]}, "rectangular"),
        ({"logits": [0.2, 0.3]}, "a column for each class"),
        ({"logits": np.zeros((0, 3))}, "empty"),
        ({"logits": np.eye(3), "labels": [1, 2, 3]}, "subtract 1"),
        ({"logits": np.eye(3), "labels": [0, 1]}, "2 values for 3 examples"),
        ({"logits": np.eye(3), "labels": [0, 1, 0.5]}, "whole numbers"),
        ({"logits": np.eye(3), "labels": [0, 1, 7]}, "from 0 to 2"),
        ({"logits": np.eye(3), "labels": ["a", "b", "c"]}, "real numbers"),
        ({"logits": np.eye(3), "labels": [0, 1, 2], "bins": 0}, "bins"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate(**arguments)


def test_metrics_do_not_import_jax():
    code = "import sys, agls_jax.metrics; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
