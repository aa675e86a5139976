"""Chooses a finished ensemble's temperature and abstention rule. No test label reaches either."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import optimize

from agls_jax import posthoc
from agls_jax.inference.prediction import correct, interpret, score
from agls_jax.metrics.agreement import pair_matches
from agls_jax.networks.network import Outputs, Variables
from agls_jax.posthoc.agreement_temperature import refuted_by_train_set
from agls_jax.posthoc.estimators import FEWEST_TO_ESTIMATE, labels_refute
from agls_jax.runs.log import RunLog
from agls_jax.runs.model_files import Reference
from agls_jax.runtime import mesh
from agls_jax.tasks.base import Run
from agls_jax.wording import count

CROSS_VALIDATED = "cross_validated"
_MOST_TRAIN_IMAGES = 2000
_CHI_SQUARED = 3.84
_SHARPEST = 0.05
_ALL_LEARNT = "all of the unlabelled set is in the train set too"
_SHARED_START = "the members did not start from independent weights"


class Scored(NamedTuple):
    """The members' outputs on some images, with their labels unless those may not be used."""

    outputs: Outputs
    labels: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Scored":
        outputs = mesh.take(self.outputs, np.s_[:, rows])
        return Scored(outputs, None if self.labels is None else self.labels[rows])

    def of_members(self, members: slice) -> "Scored":
        return Scored(mesh.take(self.outputs, members), self.labels)

    @property
    def examples(self) -> int:
        return int(self.outputs.logits.shape[1])

    @property
    def correct(self) -> np.ndarray:
        return correct(self.outputs, self.labels)

    @property
    def member_predicted(self) -> np.ndarray:
        return self.outputs.logits.argmax(axis=-1)

    @property
    def member_accuracy(self) -> float:
        return float((self.member_predicted == self.labels).mean())

    @property
    def agreement(self) -> np.ndarray:
        """The share of member pairs that name one class, `[examples]`."""
        return pair_matches(self.member_predicted)


HeldOut = Mapping[str, Scored]  # By split, less repeats and what the members have learnt from.


class Temperature(NamedTuple):
    value: float = 1.0
    method: str | None = None
    fitted_on: str | None = None


class AgreementTemperature(NamedTuple):
    """The temperature that needs no labels. Its `value` is 1 if it `declined`."""

    value: float
    unguarded: float
    declined: str | None


class AbstentionRule(NamedTuple):
    """The threshold for `risk`, or why it `declined` and the `cutoff` that stands in for it."""

    risk: float
    members: int
    threshold: float | None = None
    declined: str | None = "there is no calibration set"
    cutoff: float | None = None


def measured_on(part: Scored, name: str, reference: Reference) -> Reference:
    """Adds to `reference` the figures that the split `name` can give."""
    figures = {}
    if part.labels is not None:
        figures["accuracy"] = part.correct.mean()
        figures["member_accuracy"] = part.member_accuracy
    if len(part.member_predicted) > 1:
        figures["hard_agreement"] = part.agreement.mean()
        if part.labels is not None:
            figures["squared_gap"] = ((part.correct - part.agreement) ** 2).mean()
    return dataclasses.replace(
        reference, data=name.replace("_", "-"), examples=part.examples, **figures
    )


def choose_temperature(
    run: Run, variables: Variables, held_out: HeldOut
) -> tuple[Temperature, AgreementTemperature | None]:
    """Prefers held-out labels to agreement, and returns what agreement gave too."""
    chosen, tried = Temperature(), None
    if run.data.unlabeled is not None and not run.agreement_flaw:
        tried = _agreement_temperature(run, variables, held_out)
        if not tried.declined:
            chosen = Temperature(tried.value, "agreement", "unlabeled")
    for name in held_out.keys() & {"calibration", CROSS_VALIDATED}:  # A run has one at most.
        chosen = label_temperature(held_out[name], run.log, name) or chosen
    return chosen, tried


def _agreement_temperature(
    run: Run, variables: Variables, held_out: HeldOut
) -> AgreementTemperature:
    if "unlabeled" not in held_out:
        return AgreementTemperature(1.0, 1.0, _ALL_LEARNT if run.independent else _SHARED_START)
    fitted = posthoc.fit_agreement_temperature(logits=held_out["unlabeled"].outputs.logits)
    value, reason = fitted.parameters["unguarded"], fitted.reason
    if not run.independent:
        reason = _SHARED_START
    if not (reason := reason or _unlike_the_rest(held_out)):
        train = run.data.train
        rows = np.random.default_rng(0).permutation(len(train))[:_MOST_TRAIN_IMAGES]
        train = train.take(np.sort(rows))
        assert train.labels is not None
        train_logits = run.predict(variables, train).logits
        reason = refuted_by_train_set(value, train_logits, train.labels)
    return AgreementTemperature(1.0 if reason else value, value, reason)


def _unlike_the_rest(held_out: HeldOut) -> str | None:
    """Whether the other held-out images contradict the unlabelled set's agreement."""
    unlabeled = held_out["unlabeled"]
    agreement, evidence = float(unlabeled.agreement.mean()), []
    if test := held_out.get("test"):
        evidence.append((test.agreement.mean(), test, "on {:.1%} of the test images"))
    if part := held_out.get("calibration"):
        words = "a member gets {:.1%} of the calibration images right"
        evidence.append((part.member_accuracy, part, words))
    for share, part, words in evidence:
        if labels_refute(agreement, unlabeled.examples, share, part.examples):
            opening = f"the members agree on {agreement:.1%} of the unlabelled set"
            return f"{opening}, but {words.format(share)}"
    return None


def label_temperature(
    calibration: Scored, log: RunLog, name: str = "calibration"
) -> Temperature | None:
    assert calibration.labels is not None
    folds = name == CROSS_VALIDATED
    if calibration.correct.all():
        enough = folds or calibration.examples >= FEWEST_TO_ESTIMATE
        if value := enough and _sharpening(calibration):
            return Temperature(value, "labels", name)
        if not folds:
            log.warn(
                "Every calibration image was labelled correctly, so no temperature could be "
                "fitted on them: it would claim certainty. Members trained with label smoothing "
                "then stay under-confident. Raise data.calibration_fraction."
            )
        return None
    fitted = posthoc.fit_calibrator(calibration.labels, logits=calibration.outputs.logits)
    value = fitted.parameters["temperature"]
    if calibration.examples < FEWEST_TO_ESTIMATE and not _clearly_helps(calibration, value):
        examples = count(calibration.examples, "labelled example" if folds else "calibration image")
        log.warn(
            f"With {examples}, the temperature of {value:.2f} may be chance and do harm, so it is "
            f"not applied. {'Label' if folds else 'Hold out'} more of them."
        )
        return None
    for text in fitted.warnings:
        log.warn(f"The temperature: {text}")
    return Temperature(value, "labels", name)


def _sharpening(calibration: Scored) -> float | None:
    """If n images, all correct, have a mean confidence under (n + 1) / (n + 2): what gives that."""
    n = calibration.examples

    def excess(temperature: float) -> float:
        confidence = interpret(calibration.outputs, temperature, None).confidence
        return float(confidence.mean()) - (n + 1) / (n + 2)

    if not excess(1.0) < 0 < excess(_SHARPEST):
        return None
    return float(optimize.brentq(excess, _SHARPEST, 1.0, xtol=1e-4))


def _clearly_helps(calibration: Scored, temperature: float) -> bool:
    """A likelihood-ratio test against a temperature of 1, at 5%."""
    before, after = (score(*calibration, each)["nll"] or 0.0 for each in (1.0, temperature))
    return 2 * calibration.examples * (before - after) > _CHI_SQUARED


def abstention_rule(
    held_out: HeldOut, temperature: float, risk: float, members: int, agreement_flawed: bool = False
) -> AbstentionRule:
    rule = AbstentionRule(risk, members)
    if calibration := held_out.get("calibration") or held_out.get(CROSS_VALIDATED):
        confidence = interpret(calibration.outputs, temperature, None).confidence
        fitted = posthoc.fit_abstention(confidence, calibration.correct, risk=risk)
        rule = rule._replace(threshold=fitted.threshold, declined=fitted.reason)
    if rule.threshold is None:
        rule = rule._replace(cutoff=_cutoff(held_out, temperature, risk, agreement_flawed))
    return rule


def _cutoff(held_out: HeldOut, temperature: float, risk: float, agreement_flawed: bool) -> float:
    """The confidence under which as many held-out images lie as the members disagree on.

    Where none disagree, or agreement is flawed, it is as many as the confidence expects to be
    wrong. It reads no label, and the test images only if the others are too few.
    """
    parts = [each for name, each in held_out.items() if name != "test"]
    if sum(each.examples for each in parts) < FEWEST_TO_ESTIMATE:
        parts = list(held_out.values())
    if sum(each.examples for each in parts) < FEWEST_TO_ESTIMATE:
        return 1 - risk
    answers = [interpret(each.outputs, temperature, None) for each in parts]
    confidence = np.concatenate([each.confidence for each in answers])
    agreement = np.concatenate([each.agreement for each in answers])
    agreement = agreement[~np.isnan(agreement)]  # Out-of-fold predictions have none.
    disputed = (agreement < 1).mean() if len(agreement) and not agreement_flawed else 0
    return float(np.quantile(confidence, disputed or np.clip(1 - confidence.mean(), 0, 1)))
