"""Finishes a trained ensemble: calibrates it, scores it, and stores it with its predictions."""

from typing import Any

import numpy as np

from agls_jax import metrics, posthoc
from agls_jax.datasets.survey import IMBALANCED
from agls_jax.inference.model import CORRELATED, interpret, learnt_confidence
from agls_jax.metrics.outputs import as_scores
from agls_jax.networks import exported
from agls_jax.networks.classifier import Outputs, Variables
from agls_jax.runs import model_files
from agls_jax.runtime import hosts
from agls_jax.training.trainer import Experiment

Summary = dict[str, Any]


def finish(
    experiment: Experiment, variables: Variables, known: dict[str, Outputs], name: str
) -> Summary:
    """Writes the model and its predictions, and returns their part of the summary.

    Args:
      known: the outputs that have been computed already, by split.
      name: the summary's key for the test metrics before any temperature.
    """
    data = experiment.data
    outputs = dict(known)
    for part, split in data.parts().items():
        if part != "train" and part not in outputs:
            outputs[part] = experiment.predict(variables, split)

    summary = _temperatures(experiment, outputs)
    temperature = summary["temperature"]["value"]
    summary["abstention"] = _abstention(experiment, outputs, temperature)
    summary[name] = summary["calibrated"] = None
    if data.test is not None:
        summary[name] = score(outputs["test"], data.test.labels)
        summary["undefined"] = summary[name].reasons
        summary["calibrated"] = _tempered(outputs["test"], data.test.labels, temperature)
        summary["calibrated"] |= {
            key: summary[name][key] for key in ("member_accuracy", "hard_agreement")
        }
        summary |= _by_class(experiment, outputs["test"])
    if "unlabeled" in outputs:
        agreement = score(outputs["unlabeled"], None)["hard_agreement"]
        summary["estimated_member_accuracy"] = agreement
        if agreement is not None and not experiment.inputs.independent:
            experiment.journal.warn(CORRELATED)
    hosts.on_writer(lambda: _store(experiment, variables, outputs, summary))
    return summary


def score(outputs: Outputs, labels: np.ndarray | None) -> Any:
    return metrics.evaluate(labels, logits=outputs.logits, confidence=learnt_confidence(outputs))


def write_predictions(experiment: Experiment, name: str, part: str, outputs: Outputs) -> None:
    """Saves the outputs for one `part` of the data under `name`."""
    split = experiment.data.parts()[part]
    experiment.journal.folder.write_predictions(
        name,
        logits=outputs.logits,
        confidence=learnt_confidence(outputs),
        labels=split.labels,
        class_names=np.array(experiment.data.class_names),
        paths=None if split.paths is None else split.paths.astype(str),
    )


def _by_class(experiment: Experiment, outputs: Outputs) -> Summary:
    """Each class's test recall, and whether the train or the test set is imbalanced."""
    names, labels = experiment.data.class_names, np.asarray(experiment.test_set.labels)
    right = as_scores(outputs.logits, None).predicted == labels
    sizes, hits = (np.bincount(each, minlength=len(names)) for each in (labels, labels[right]))
    counts = (sizes, np.bincount(np.asarray(experiment.data.train.labels)))
    return {
        "imbalanced": any(each.max() >= IMBALANCED * each[each > 0].min() for each in counts),
        "classes": [
            {"class": name, "examples": size, "recall": hit / size if size else None}
            for name, size, hit in zip(names, sizes, hits, strict=True)
        ],
    }


def _tempered(outputs: Outputs, labels: np.ndarray | None, temperature: float) -> Any:
    logits = as_scores(outputs.logits, None).log_probs / temperature
    return score(outputs._replace(logits=logits), labels)


def _temperatures(experiment: Experiment, outputs: dict[str, Outputs]) -> Summary:
    """Tries the agreement temperature on V, but prefers one fitted on labels."""
    data, summary = experiment.data, {}
    chosen: Summary = {"value": 1.0, "method": None, "fitted_on": None}
    if "unlabeled" in outputs:
        tried = posthoc.fit_agreement_temperature(logits=outputs["unlabeled"].logits)
        value, reason = tried.parameters["temperature"], tried.reason
        if not experiment.inputs.independent:
            value, reason = 1.0, "the members did not start from independent weights"
        trial = {"value": value, "unguarded": tried.parameters["unguarded"], "declined": reason}
        if data.test is not None:
            for key, each in (("ece_without", 1.0), ("ece_with", value)):
                trial[key] = _tempered(outputs["test"], data.test.labels, each)["ece"]
        summary["agreement_temperature"] = trial
        if reason is None:
            chosen = {"value": value, "method": "agreement", "fitted_on": "unlabeled"}
    if data.calibration is not None and data.calibration.labels is not None:
        logits, labels = outputs["calibration"].logits, data.calibration.labels
        if (as_scores(logits, None).predicted == labels).all():
            experiment.journal.warn(
                "Every calibration image was labelled correctly, so no temperature could be "
                "fitted on them: it would claim certainty. Hold out more of them."
            )
        else:
            fitted = posthoc.fit_calibrator(labels, logits=logits)
            for text in fitted.warnings:
                experiment.journal.warn(f"The temperature: {text}")
            chosen = {"value": fitted.temperature, "method": "labels", "fitted_on": "calibration"}
    return summary | {"temperature": chosen}


def _abstention(experiment: Experiment, outputs: dict[str, Outputs], temperature: float) -> Summary:
    """Fits the threshold on the calibration set, and tries the resulting rule on the test set."""
    data, risk = experiment.data, experiment.config.calibration.risk
    rule: Summary = {"risk": risk, "threshold": None, "declined": "there is no calibration set"}
    rule["members"] = experiment.config.ensemble.size
    if data.calibration is not None:
        answers = interpret(outputs["calibration"], temperature, None)
        right = answers.labels == data.calibration.labels
        fitted = posthoc.fit_abstention(answers.confidence, right, risk=risk)
        rule |= {"threshold": fitted.threshold, "declined": fitted.reason}
    if data.test is not None:
        answers = interpret(outputs["test"], temperature, rule["threshold"])
        wrong = (answers.labels != data.test.labels)[~answers.abstain]
        rule["test_coverage"] = len(wrong) / len(data.test)
        rule["test_risk"] = wrong.mean() if len(wrong) else None
    return rule


def _store(
    experiment: Experiment, variables: Variables, outputs: dict[str, Outputs], summary: Summary
) -> None:
    for part, each in outputs.items():
        write_predictions(experiment, part, part, each)
    classifier, program = experiment.classifier, None
    if classifier.own is not None:
        program = exported.serialise(classifier, variables)
        if program is None:
            experiment.journal.warn(f"JAX could not export the module: {exported.NEEDS_MODULE}.")
    stored = model_files.StoredModel(
        classifier.architecture,
        variables,
        summary["temperature"]["value"],
        summary["abstention"]["threshold"],
        _reference(experiment, outputs),
        program,
    )
    model_files.save(experiment.journal.folder.model, stored)


def _reference(experiment: Experiment, outputs: dict[str, Outputs]) -> Summary:
    """What the model did on data that it did not learn from, labelled if there was any."""
    inputs = experiment.inputs
    reference: Summary = {
        "independent": inputs.independent,
        "risk": inputs.config.calibration.risk,
        "train_fingerprint": inputs.fingerprint["train"],
    }
    for part in ("test", "calibration", "unlabeled"):
        if part in outputs:
            split = inputs.data.parts()[part]
            figures = score(outputs[part], None if part == "unlabeled" else split.labels)
            kept = {key: figures[key] for key in ("hard_agreement", "member_accuracy", "accuracy")}
            return reference | kept | {"data": part, "examples": len(split)}
    return reference
