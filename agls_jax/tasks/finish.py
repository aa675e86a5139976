"""Finishes a trained ensemble: calibrates it, scores it, and stores it with its predictions."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from agls_jax import posthoc
from agls_jax.datasets.dataset import Split
from agls_jax.datasets.splits import Splits
from agls_jax.datasets.survey import IMBALANCED
from agls_jax.inference.accuracy_estimate import CORRELATED
from agls_jax.inference.prediction import correct, interpret, learnt_confidence, score
from agls_jax.metrics.summary import Metrics
from agls_jax.networks import exported
from agls_jax.networks.network import Outputs, Variables, count_members
from agls_jax.runs import model_files
from agls_jax.runs.model_files import Reference, StoredModel
from agls_jax.runtime import hosts
from agls_jax.tasks.base import Run, Summary

BySplit = Mapping[str, Outputs]
# A split's metrics by its name, after a temperature unless that is None.
Scorer = Callable[[str, float | None], Metrics]


class Temperature(NamedTuple):
    value: float = 1.0
    method: str | None = None
    fitted_on: str | None = None


class AbstentionRule(NamedTuple):
    """The threshold for `risk`, or why it `declined`, and how the rule fares on the test set."""

    risk: float
    members: int
    threshold: float | None = None
    declined: str | None = "there is no calibration set"
    test_coverage: float | None = None
    test_risk: float | None = None


def finish(
    run: Run, variables: Variables, risk: float, known: BySplit | None = None
) -> tuple[Metrics | None, Summary]:
    """Returns the test metrics before any temperature, and the rest of the ensemble's summary.

    Args:
      risk: the error rate that the abstention threshold allows.
      known: the outputs that have been computed already.
    """
    data, outputs = run.data, dict(known or {})
    for name, split in data.parts().items():
        if name != "train" and name not in outputs:
            outputs[name] = run.predict(variables, split)

    @functools.cache
    def scored(name: str, temperature: float | None) -> Metrics:
        labels = None if name == "unlabeled" else data.parts()[name].labels
        return score(outputs[name], labels, temperature)

    temperature, summary = _agreement_temperature(run, outputs, scored)
    rule = AbstentionRule(risk, count_members(variables))
    if data.calibration is not None:
        held_out, labels = outputs["calibration"], data.calibration.labels
        temperature = _label_temperature(run, held_out, labels) or temperature
        confidence = interpret(held_out, temperature.value, None).confidence
        fitted = posthoc.fit_abstention(confidence, correct(held_out, labels), risk=risk)
        rule = rule._replace(threshold=fitted.threshold, declined=fitted.reason)

    figures = calibrated = None
    if data.test is not None:
        test, labels = outputs["test"], data.test.labels
        figures = scored("test", None)
        of_members = {key: figures[key] for key in ("member_accuracy", "hard_agreement")}
        calibrated = scored("test", temperature.value) | of_members
        wrong = ~correct(test, labels)[~interpret(test, temperature.value, rule.threshold).abstain]
        seen = wrong.mean() if len(wrong) else None
        rule = rule._replace(test_coverage=len(wrong) / len(data.test), test_risk=seen)
        summary |= {"undefined": figures.reasons} | _by_class(data, test)
    if "unlabeled" in outputs:
        agreement = scored("unlabeled", None)["hard_agreement"]
        summary["estimated_member_accuracy"] = agreement
        if agreement is not None and not run.independent:
            run.log.warn(CORRELATED)

    architecture, reference = run.trainer.classifier.architecture, _reference(run, scored, risk)
    model = StoredModel(architecture, variables, temperature.value, rule.threshold, reference)
    hosts.on_writer(lambda: _store(run, model, outputs))
    summary |= {"temperature": temperature._asdict(), "abstention": rule._asdict()}
    return figures, summary | {"calibrated": calibrated}


def write_predictions(run: Run, name: str, split: Split, outputs: Outputs) -> None:
    run.folder.write_predictions(
        name,
        logits=outputs.logits,
        confidence=learnt_confidence(outputs),
        labels=split.labels,
        class_names=np.array(run.data.class_names),
        paths=None if split.paths is None else split.paths.astype(str),
    )


def _agreement_temperature(
    run: Run, outputs: BySplit, scored: Scorer
) -> tuple[Temperature, Summary]:
    """The temperature that needs no labels, unless it declines, and its effect on test ECE."""
    if "unlabeled" not in outputs:
        return Temperature(), {}
    fitted = posthoc.fit_agreement_temperature(logits=outputs["unlabeled"].logits)
    value, reason = fitted.parameters["temperature"], fitted.reason
    if not run.independent:
        value, reason = 1.0, "the members did not start from independent weights"
    tried = {"value": value, "unguarded": fitted.parameters["unguarded"], "declined": reason}
    if run.data.test is not None:
        for key, each in (("ece_without", 1.0), ("ece_with", value)):
            tried[key] = scored("test", each)["ece"]
    chosen = Temperature() if reason else Temperature(value, "agreement", "unlabeled")
    return chosen, {"agreement_temperature": tried}


def _label_temperature(run: Run, outputs: Outputs, labels: np.ndarray | None) -> Temperature | None:
    assert labels is not None
    if correct(outputs, labels).all():
        run.log.warn(
            "Every calibration image was labelled correctly, so no temperature could be "
            "fitted on them: it would claim certainty. Hold out more of them."
        )
        return None
    fitted = posthoc.fit_calibrator(labels, logits=outputs.logits)
    for text in fitted.warnings:
        run.log.warn(f"The temperature: {text}")
    return Temperature(fitted.parameters["temperature"], "labels", "calibration")


def _by_class(data: Splits, outputs: Outputs) -> Summary:
    """Each class's test recall, and whether the train or the test set is imbalanced."""
    names, labels = data.class_names, np.asarray(data.parts()["test"].labels)
    found = labels[correct(outputs, labels)]
    sizes, hits = (np.bincount(each, minlength=len(names)) for each in (labels, found))
    counts = (sizes, np.bincount(np.asarray(data.train.labels)))
    return {
        "imbalanced": any(each.max() >= IMBALANCED * each[each > 0].min() for each in counts),
        "classes": [
            {"class": name, "examples": size, "recall": hit / size if size else None}
            for name, size, hit in zip(names, sizes, hits, strict=True)
        ],
    }


def _reference(run: Run, scored: Scorer, risk: float) -> Reference:
    reference = Reference(run.independent, risk, run.train_fingerprint)
    for name in ("test", "calibration", "unlabeled"):
        if split := run.data.parts().get(name):
            figures = scored(name, None)
            kept: Summary = {
                key: figures[key] for key in ("hard_agreement", "member_accuracy", "accuracy")
            }
            return dataclasses.replace(reference, data=name, examples=len(split), **kept)
    return reference


def _store(run: Run, model: StoredModel, outputs: BySplit) -> None:
    for name, each in outputs.items():
        write_predictions(run, name, run.data.parts()[name], each)
    if (classifier := run.trainer.classifier).user_module is not None:
        model = dataclasses.replace(model, program=exported.serialise(classifier, model.variables))
        if model.program is None:
            run.log.warn(f"JAX could not export the module: {exported.NEEDS_MODULE}.")
    model_files.save(run.folder.model, model)
