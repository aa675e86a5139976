"""Whole runs on folds and with a pile: linear heads on vectors, and a tiny network from scratch."""

import json
import signal
import types

import chex
import numpy as np
import pytest
from scipy import special

import agls_jax
from agls_jax import InputError, Stopped, metrics, settings
from agls_jax.main import main
from agls_jax.progress import Message, Row, silent
from agls_jax.runs import model_files
from agls_jax.tasks import runner
from tests import tiny

pytestmark = pytest.mark.usefixtures("no_reports")
SMALL = {"ensemble.size": 4, "train.epochs": 8, "train.batch_size": 16, "self_train.rounds": 2}
NO_TEST = {"test_features": None, "test_labels": None}
SCRATCH = {"task": "self_train", "self_train.rounds": 2, "data.augment": True, "train.epochs": 6}


def run(folder, changes=None, progress=silent, **arrays):
    folder.mkdir(exist_ok=True)
    source = tiny.write_vectors(folder / "data.npz", **arrays)
    config = settings.resolve("few_labels", SMALL | {"data.source": source} | (changes or {}))
    return runner.run(config, folder / "run", progress)


def saved(folder, name):
    return np.load(folder / f"run/predictions/{name}.npz")


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heads")
    return types.SimpleNamespace(folder=folder, summary=run(folder))


def test_the_rounds_take_a_growing_share_and_raise_accuracy(heads):
    summary, rounds = heads.summary, heads.summary["rounds"]
    assert [row.get("share") for row in rounds] == [None, 0.5, 1.0]
    assert 0 < rounds[1]["taken"] < rounds[2]["taken"] <= 200 - rounds[2]["foreign"]
    assert all(sum(row["taken_by_class"]) == row["taken"] for row in rounds[1:])
    assert summary["selected"]["round"] == 2
    assert summary["selected"]["accuracy"] > summary["baseline"]["accuracy"]
    assert "taught the members to agree" in summary["no_estimate"]


@pytest.mark.parametrize(
    ("name", "key"),
    [("test", "selected"), ("test_baseline", "baseline"), ("cross_validated", "cross_validated")],
)
def test_the_summary_scores_the_saved_predictions(heads, name, key):
    arrays = saved(heads.folder, name)
    figures = metrics.evaluate(arrays["labels"], logits=arrays["logits"])
    assert figures.items() <= heads.summary[key].items()


def test_every_label_is_cross_validated_and_sets_the_temperature(heads):
    arrays, figures = saved(heads.folder, "cross_validated"), heads.summary["cross_validated"]
    assert arrays["logits"].shape == (1, 20, 5) and figures["examples"] == 20
    low, high = figures["accuracy_interval"]
    assert low < heads.summary["selected"]["accuracy"] <= high
    assert heads.summary["temperature"]["fitted_on"] == "cross_validated"
    tried = [row["weight_decay"] for row in heads.summary["weight_decay"]["tried"]]
    assert len(tried) == 3 and heads.summary["weight_decay"]["value"] in tried


def test_the_page_counts_what_each_round_took_of_each_class(heads, tmp_path):
    assert main(["report", str(heads.folder / "run"), f"--out={tmp_path / 'page.html'}"]) == 0
    page = (tmp_path / "page.html").read_text()
    for text in ("Examples taken from the pile", "Cross-validated accuracy is", "Weight decay"):
        assert text in page
    assert heads.summary["verdict"].split(":")[0] in page


def test_predict_gives_the_measured_accuracy_in_place_of_agreement(heads, tmp_path, capsys):
    np.save(tmp_path / "new.npy", tiny.vectors(60, seed=3)[0])
    paths = [str(heads.folder / "run"), str(tmp_path / "new.npy")]
    assert main(["predict", *paths, f"--out={tmp_path / 'out.csv'}"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "Agreement gives no estimate" in printed and "Estimated" not in printed
    assert f"150 test examples, accuracy was {heads.summary['selected']['accuracy']:.3f}" in printed


def test_an_audit_takes_no_estimate_from_agreement_that_was_taught(heads, tmp_path):
    np.save(tmp_path / "new.npy", vectors := tiny.vectors(60, seed=3)[0])
    workdir, out = heads.folder / "run", tmp_path / "out.npz"
    assert main(["predict", str(workdir), str(tmp_path / "new.npy"), f"--out={out}"]) == 0
    answers = agls_jax.load(workdir).predict(vectors)
    for predictions in (out, workdir / "predictions/unlabeled.npz", answers):
        result = agls_jax.audit(predictions).to_dict()
        assert not result.get("estimates") and "taught the members to agree" in str(result)


def test_no_test_set_is_needed_and_it_changes_no_weight(heads, tmp_path):
    summary = run(tmp_path, **NO_TEST)
    assert summary["cross_validated"] == heads.summary["cross_validated"]
    assert summary["baseline"] is None and summary["comparison"]["accuracy"] == "cross-validated"
    chex.assert_trees_all_equal(tiny.weights(tmp_path / "run"), tiny.weights(heads.folder / "run"))


def choices(summary, workdir):
    model = model_files.load(workdir)
    taken = [row.get("taken_by_class") for row in summary["rounds"]]
    return summary["selected"]["round"], taken, model.temperature, model.threshold, model.cutoff


@pytest.mark.parametrize("transductive", [False, True])
def test_scrambled_test_labels_change_no_weight_and_no_choice(tmp_path, transductive):
    labels, found = tiny.vectors(150)[1], []
    pile = {"unlabeled_features": None} if transductive else {}
    for name, given in (("true", labels), ("scrambled", np.roll(labels, 1))):
        changes = {"data.transductive": transductive}
        summary = run(tmp_path / name, changes, test_labels=given, **pile)
        found.append((choices(summary, tmp_path / name / "run"), summary["weight_decay"]))
    assert found[0] == found[1] and summary["selected"]["accuracy"] < 0.2
    chex.assert_trees_all_equal(
        *(tiny.weights(tmp_path / n / "run") for n in ("true", "scrambled"))
    )


def test_the_labels_of_a_held_out_pile_change_no_weight_and_no_choice(tmp_path, monkeypatch):
    """From scratch. The labels are scrambled once the pile has been held out of the train set."""
    divide, found = agls_jax.datasets.splits.divide, []

    def scrambled(*arguments, **options):
        data = divide(*arguments, **options)
        pile = data.unlabeled
        wrong = type(pile).from_arrays(pile.inputs(), np.zeros(len(pile), int))
        return data.replacing("unlabeled", wrong)

    source = tiny.write_data(tmp_path / "data.npz")
    for name in ("true", "scrambled"):
        summary = tiny.run(source, tmp_path / name, SCRATCH)
        found.append(choices(summary, tmp_path / name))
        monkeypatch.setattr("agls_jax.datasets.splits.divide", scrambled)
    assert found[0] == found[1] and summary["rounds"][2]["taken"] > 0
    assert not np.load(tmp_path / "scrambled/predictions/unlabeled.npz")["labels"].any()
    chex.assert_trees_all_equal(*(tiny.weights(tmp_path / n) for n in ("true", "scrambled")))


def test_no_label_of_a_fold_reaches_its_own_predictions_through_the_pile(tmp_path, monkeypatch):
    folds, labels = np.arange(20, dtype=np.int32) % 4, tiny.vectors(20)[1]
    monkeypatch.setattr("agls_jax.datasets.splits.deal", lambda *arguments: folds)
    logits = []
    for name, given in (("true", labels), ("wrong", (labels + (folds == 0)) % 5)):
        summary = run(tmp_path / name, {"train.weight_decay": 0.01}, train_labels=given)
        assert summary["selected"]["round"] == 2
        logits.append(saved(tmp_path / name, "cross_validated")["logits"][0])
    np.testing.assert_array_equal(logits[0][folds == 0], logits[1][folds == 0])
    assert not np.allclose(logits[0][folds == 1], logits[1][folds == 1])


def test_a_run_stopped_in_each_stage_ends_as_an_unbroken_one(heads, tmp_path):
    stages = []

    def progress(event):
        if isinstance(event, Row) and event.fields["kind"] == "epoch":
            stage = event.fields["stage"], event.fields["round"]
            if stage not in stages and event.fields["epoch"] == 3:
                stages.append(stage)
                signal.raise_signal(signal.SIGTERM)

    for _ in range(4):
        with pytest.raises(Stopped):
            run(tmp_path, progress=progress)
    assert run(tmp_path) == heads.summary and len(stages) == 4
    assert tiny.history(tmp_path / "run") == tiny.history(heads.folder / "run")
    chex.assert_trees_all_equal(tiny.weights(tmp_path / "run"), tiny.weights(heads.folder / "run"))


def test_with_no_pile_it_says_so_and_trains_as_task_train_does(tmp_path):
    events = []
    summary = run(tmp_path / "a", progress=events.append, unlabeled_features=None)
    assert any(isinstance(each, Message) and "no unlabelled pile" in each.text for each in events)
    assert "no unlabelled pile" in summary["verdict"] and summary["selected"]["round"] == 0
    trained = run(tmp_path / "b", {"task": "train"}, unlabeled_features=None)
    assert trained["cross_validated"] == summary["cross_validated"]
    chex.assert_trees_all_equal(*(tiny.weights(tmp_path / name / "run") for name in "ab"))


def test_foreign_examples_and_copies_of_labelled_ones_are_not_taken(tmp_path):
    features = np.pad(tiny.vectors(20, noise=0.3)[0], ((0, 0), (0, 24)))
    foreign = np.pad(np.random.default_rng(0).normal(size=(60, 24)), ((0, 0), (24, 0)))
    pile = np.concatenate([foreign + features.mean(axis=0), features])
    summary = run(tmp_path, train_features=features, unlabeled_features=pile, **NO_TEST)
    assert summary["selected"]["round"] == 0 and "The pile gave nothing" in summary["verdict"]
    assert any("60 of the pile's 80 vectors look unlike" in text for text in summary["warnings"])


def test_near_copies_among_the_labels_do_not_make_the_pile_foreign(tmp_path):
    features, labels = (each.repeat(5, axis=0) for each in tiny.vectors(20))
    features += np.random.default_rng(0).normal(0, 0.05, features.shape)
    summary = run(tmp_path, train_features=features, train_labels=labels)
    assert summary["rounds"][-1]["foreign"] < 60


def test_the_labels_only_ensemble_is_kept_if_the_folds_show_that_the_pile_hurt(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(
        "agls_jax.inference.pseudo_labels.select", lambda logits, *rest: logits[0].argmin(axis=-1)
    )
    summary = run(tmp_path)
    assert summary["selected"]["round"] == 0 and len(summary["rounds"]) == 3
    assert "The pile hurt" in summary["verdict"] and "labels-only" in summary["verdict"]
    kept, baseline = (saved(tmp_path, name)["logits"] for name in ("test", "test_baseline"))
    np.testing.assert_array_equal(kept, baseline)
    answers = agls_jax.load(tmp_path / "run").predict(tiny.vectors(150, seed=1)[0])
    np.testing.assert_allclose(answers.logits, baseline, atol=1e-5)


def test_classes_of_one_or_two_examples_are_learnt_and_named(tmp_path):
    features, labels = tiny.vectors(60, noise=0.3)
    kept = (labels < 3) | np.isin(np.arange(60), [3, 4, 9])
    test = dict(zip(NO_TEST, tiny.vectors(150, seed=1, noise=0.3), strict=True))
    arrays = {"train_features": features[kept], "train_labels": labels[kept], **test}
    summary = run(tmp_path, unlabeled_features=None, **arrays)
    notes = " ".join(summary["notes"])
    assert "one example each: '3'" in notes and "few examples: '4' (2)" in notes
    assert summary["cross_validated"]["examples"] == kept.sum() - 1
    assert summary["cross_validated"]["classes_left_out"] == ["3"]
    assert min(row["recall"] for row in summary["classes"]) > 0.9


def test_nothing_is_cross_validated_unless_two_classes_have_two_examples(tmp_path):
    features, labels = tiny.vectors(6, noise=0.1)
    summary = run(tmp_path, train_features=features, train_labels=labels)
    assert summary["cross_validated"] is None and summary["selected"]["accuracy"] > 0.8
    assert main(["report", str(tmp_path / "run"), f"--out={tmp_path / 'page.html'}"]) == 0
    assert "Nothing could be cross-validated" in (tmp_path / "page.html").read_text()


def test_networks_from_scratch_self_train_on_folds(source, tmp_path):
    summary = tiny.run(source, tmp_path, SCRATCH | {"ensemble.diversity": "folds"})
    assert summary["cross_validated"]["examples"] == 40 and summary["rounds"][2]["taken"] > 0
    assert summary["more_training"]
    assert ("More training" in summary["verdict"]) == (summary["comparison"]["difference"] > 0)
    probs = special.softmax(np.load(tmp_path / "predictions/test.npz")["logits"], axis=-1)
    assert probs.shape == (2, 45, 5) and not np.allclose(*probs)


def test_folds_with_no_test_set_keep_the_piles_agreement_to_tell_a_shift_by(tmp_path):
    images, labels = tiny.examples(40)
    config = {"task": "train", "ensemble.diversity": "folds", "data.test_fraction": 0}
    config |= {"train.epochs": 3, "train.batch_size": 16}
    pile = tiny.examples(45, seed=1)[0]
    model = agls_jax.fit(tiny.Net(), images, labels, pile, config=config, workdir=tmp_path)
    reference = model_files.load(tmp_path).reference
    assert (reference.data, reference.examples) == ("cross-validated", 40)
    assert reference.hard_agreement == pytest.approx(model.predict(pile).agreement.mean())


def test_labelled_vectors_that_are_all_the_same_are_refused_whatever_the_pile(tmp_path):
    with pytest.raises(InputError, match="nothing to learn from"):
        run(tmp_path, train_features=np.ones((20, 24)))


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"task": "agls", "agls.rounds": 1}, "rounds"),
        ({"task": "smoothing", "study.seeds": 1, "study.epsilons": (0.1,)}, "task"),
        ({"task": "ggde", "study.seeds": 1}, "task"),
        ({"task": "refinement", "study.seeds": 1, "study.methods": "mixup,crl"}, "task"),
    ],
)
def test_the_other_tasks_take_vectors(tmp_path, changes, key):
    summary = run(tmp_path, changes | {"train.epochs": 2})
    assert summary[key] and summary["inputs"] == "vectors"
    assert summary == json.loads((tmp_path / "run/summary.json").read_text())
    assert main(["report", str(tmp_path / "run"), f"--out={tmp_path / 'page.html'}"]) == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train.method": "confidnet"}, "freezes the classifier"),
        ({"train.method": "crl"}, "once an epoch"),
        ({"ensemble.size": 1}, "size of 2 or more"),
        ({"task": "agls", "agls.start_from": "earlier"}, "learnt from every fold"),
    ],
)
def test_what_folds_or_self_training_cannot_do_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        run(tmp_path, changes)
    assert not (tmp_path / "run").exists()
