"""Finishes a trained ensemble: calibrates it, scores it, and stores it with its predictions."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from agls_jax.auditing.intervals import wilson
from agls_jax.datasets.dataset import Split
from agls_jax.datasets.splits import Splits
from agls_jax.datasets.survey import IMBALANCED
from agls_jax.inference.accuracy_estimate import bias_warning, why_none_for_unlabeled
from agls_jax.inference.prediction import interpret, learnt_confidence, score
from agls_jax.metrics.calibration import ece_noise_floor
from agls_jax.metrics.summary import Metrics
from agls_jax.networks import exported
from agls_jax.networks.network import Outputs, Variables, count_members
from agls_jax.runs import model_files
from agls_jax.runs.folder import SHIFTED
from agls_jax.runs.model_files import Reference, StoredModel
from agls_jax.runtime import hosts
from agls_jax.tasks import calibration, cross_validation, foreign_rule, shifted
from agls_jax.tasks.base import Run, Summary
from agls_jax.tasks.calibration import CROSS_VALIDATED, HeldOut, Scored
from agls_jax.tasks.review import review

BySplit = Mapping[str, Outputs]


def finish(
    run: Run, variables: Variables, risk: float, twins: Variables | None = None
) -> tuple[Metrics | None, Summary, BySplit]:
    """Returns the test metrics before any temperature, the rest of the summary, and the outputs.

    Every figure is computed here from the `variables` that are stored, never read from a
    checkpoint.

    Args:
      risk: the error rate that the abstention threshold allows.
      twins: members that cross-validate in their place.
    """
    data = run.data
    outputs = run.outputs(variables, *(name for name in data.parts() if name != "train"))
    of_train = None if data.folds is None else run.predict(twins or variables, data.train)
    held_out, figures = _held_out(run, outputs), None
    if out_of_fold := of_train and cross_validation.out_of_fold(data, of_train):
        held_out[CROSS_VALIDATED] = out_of_fold

    temperature, tried = calibration.choose_temperature(run, variables, held_out)
    members, flawed = count_members(variables), bool(run.agreement_flaw)
    chosen = bool(out_of_fold) and data.chosen_in_folds > 0
    fair = {name: each for name, each in held_out.items() if name != CROSS_VALIDATED or not chosen}
    rule = calibration.abstention_rule(fair, temperature.value, risk, members, flawed)
    reference = _reference(run, held_out, risk)
    if chosen:
        rule = rule._replace(declined="labels that 'agls suggest' picked are no fair sample")
        reference = dataclasses.replace(reference, chosen="test" not in held_out)
    foreign, known_features = foreign_rule.fit(run, variables) or (None, None)
    model = StoredModel(
        run.trainer.classifier.architecture,
        variables,
        temperature.value,
        rule.threshold,
        reference,
        cutoff=rule.cutoff,
        train_digests=run.overlap.learnt,
        foreign=foreign,
        known_features=known_features,
    )
    summary: Summary = {"temperature": temperature._asdict(), "calibrated": None}
    summary["abstention"] = rule._asdict() | {"test_coverage": None, "test_risk": None}
    if tried:
        summary["agreement_temperature"] = tried._asdict()

    if out_of_fold:
        summary[CROSS_VALIDATED] = cross_validation.figures(data, out_of_fold)
        summary |= _by_class(data, out_of_fold)
        outputs[CROSS_VALIDATED] = out_of_fold.outputs
    elif data.folds is not None:
        summary[CROSS_VALIDATED] = None
    if data.test is not None:
        test = Scored(outputs["test"], data.test.labels)
        figures = score(*test)
        summary["calibrated"] = _calibrated(test, figures, temperature.value)
        summary["abstention"] |= _abstention_on(test, model)
        summary |= {"undefined": figures.reasons} | _by_class(data, test)
        if tried:
            effect = {"ece_without": figures["ece"], "ece_with": score(*test, tried.value)["ece"]}
            summary["agreement_temperature"] |= effect
        if not (unseen := run.overlap.unseen["test"]).all():
            summary["without_train_images"] = _headlines(test.take(unseen), temperature.value)
    if "unlabeled" in outputs:
        summary |= _estimate(run, held_out.get("unlabeled"), reference)
    if summary.get("estimated_member_accuracy") is not None or temperature.method == "agreement":
        run.log.warn(bias_warning(reference))
    sets = shifted.predict(run, variables)
    summary |= shifted.figures(sets, lambda each: _on_shifted(each, model))

    if not run.keeps_model:
        hosts.on_writer(run.folder.withdraw_summary)
    summary |= review(run, model, of_train, outputs.get("test"))
    hosts.on_writer(lambda: _store(run, model, outputs, sets))
    return figures, summary, outputs


def write_predictions(run: Run, name: str, split: Split, outputs: Outputs) -> None:
    run.folder.write_predictions(
        name,
        logits=outputs.logits,
        confidence=learnt_confidence(outputs),
        agreement_flaw=run.agreement_flaw,
        labels=split.labels,
        class_names=np.array(run.data.class_names),
        paths=None if split.paths is None else split.paths.astype(str),
        digests=None if name == "unlabeled" else split.digests(),
    )


def _held_out(run: Run, outputs: BySplit) -> dict[str, Scored]:
    found = {}
    for name, each in outputs.items():
        labels = None if name == "unlabeled" else run.data.parts()[name].labels
        if (fresh := run.overlap.fresh[name]).any():
            found[name] = Scored(each, labels).take(fresh)
    return found


def _calibrated(test: Scored, figures: Metrics, temperature: float) -> Summary:
    """The metrics after the temperature. Those of single members stay as in `figures`."""
    of_members = {key: figures[key] for key in ("member_accuracy", "hard_agreement")}
    return score(*test, temperature) | of_members


def _on_shifted(scored: Scored, model: StoredModel) -> Summary:
    """The metrics before any temperature, and what the saved model makes of the set."""
    figures = score(*scored)
    confidence = interpret(scored.outputs, model.temperature, None).confidence
    return figures | {
        "examples": scored.examples,
        "accuracy_interval": wilson(scored.correct.sum(), scored.examples),
        "calibrated": _calibrated(scored, figures, model.temperature),
        "ece_noise_limit": ece_noise_floor(confidence).high,
        "abstention": _abstention_on(scored, model),
    }


def _abstention_on(test: Scored, model: StoredModel) -> Summary:
    answers = interpret(test.outputs, model.temperature, model.least_confidence)
    wrong = ~test.correct[~answers.abstain]
    risk = wrong.mean() if len(wrong) else None
    return {"test_coverage": len(wrong) / test.examples, "test_risk": risk}


def _headlines(test: Scored, temperature: float) -> Summary:
    """The main figures of the returned model, on the test images that are no train images."""
    if not test.examples:
        return {"examples": 0}
    return {
        "examples": test.examples,
        "accuracy": test.correct.mean(),
        "accuracy_interval": wilson(test.correct.sum(), test.examples),
        "member_accuracy": test.member_accuracy,
        "ece": score(*test, temperature)["ece"],
    }


def _estimate(run: Run, unlabeled: Scored | None, reference: Reference) -> Summary:
    """A member's accuracy as agreement on the unlabelled set predicts it, or why it cannot."""
    if unlabeled and len(unlabeled.member_predicted) == 1:
        return {"estimated_member_accuracy": None}
    if run.agreement_flaw:
        return {"estimated_member_accuracy": None, "no_estimate": run.agreement_flaw}
    reason: str | None = "all of it is in the train set too"
    if unlabeled and not (reason := why_none_for_unlabeled(unlabeled.member_predicted, reference)):
        return {"estimated_member_accuracy": unlabeled.agreement.mean()}
    run.log.warn(f"Agreement on the unlabelled set gives no estimate of accuracy: {reason}.")
    return {"estimated_member_accuracy": None, "no_estimate": reason}


def _by_class(data: Splits, scored: Scored) -> Summary:
    """Each class's recall, and whether the train set or the scored examples are imbalanced."""
    names, labels = data.class_names, np.asarray(scored.labels)
    found = labels[scored.correct]
    sizes, hits = (np.bincount(each, minlength=len(names)) for each in (labels, found))
    counts = (sizes, np.bincount(np.asarray(data.train.labels)))
    return {
        "imbalanced": any(each.max() >= IMBALANCED * each[each > 0].min() for each in counts),
        "classes": [
            {"class": name, "examples": size, "recall": hit / size if size else None}
            for name, size, hit in zip(names, sizes, hits, strict=True)
        ],
    }


def _reference(run: Run, held_out: HeldOut, risk: float) -> Reference:
    """Of the first of the held-out sets that the run has."""
    reference = Reference(
        run.independent,
        risk,
        run.train_fingerprint,
        digests_complete=run.overlap.complete,
        agreement_flaw=run.agreement_flaw,
        shared_examples=run.shared_examples,
    )
    for name in ("test", "calibration", CROSS_VALIDATED, "unlabeled"):
        if name in held_out:
            reference = calibration.measured_on(held_out[name], name, reference)
            break
    if name == CROSS_VALIDATED and not run.agreement_flaw and (pile := held_out.get("unlabeled")):
        # Out-of-fold predictions have no agreement, without which no shift would be seen.
        examples, agreement = min(reference.examples, pile.examples), pile.agreement.mean()
        return dataclasses.replace(reference, examples=examples, hard_agreement=agreement)
    return reference


def _store(run: Run, model: StoredModel, outputs: BySplit, sets: Mapping[str, Scored]) -> None:
    for name, scored in sets.items():
        write_predictions(run, SHIFTED + name, run.data.shifted[name], scored.outputs)
    for name, each in outputs.items():
        split = run.data.parts().get(name) or run.data.train.take(run.data.out_of_fold_rows)
        if name == "calibration":  # It serves audits as their reference.
            fresh = run.overlap.fresh[name]
            split, each = split.take(fresh), Scored(each, None).take(fresh).outputs
        if len(split):
            write_predictions(run, name, split, each)
    if run.keeps_model:
        return
    if (classifier := run.trainer.classifier).user_module is not None:
        try:
            program = exported.program_of(classifier, model.variables)
            model = dataclasses.replace(model, program=program)
        except exported.CannotExport as reason:
            run.log.warn(str(reason))
    model_files.save(run.folder.model, model)
