"""What `agls predict` says about its answers: which to check, and how many are likely right."""

from collections.abc import Iterator

import numpy as np

from agls_jax.auditing.intervals import wilson
from agls_jax.auditing.verdict import threshold_text
from agls_jax.datasets.dataset import Split, first_of_each
from agls_jax.inference.accuracy_estimate import AccuracyEstimate, Figure, estimate_accuracy
from agls_jax.inference.prediction import Prediction
from agls_jax.posthoc.foreign import FEWEST
from agls_jax.report.labelling import chance_of_marks, false_alarms
from agls_jax.report.page import span
from agls_jax.runs.model_files import ForeignRule, Reference, StoredModel

_SURELY, _MANY = 0.01, 0.05


def describe(stored: StoredModel, answers: Prediction, inputs: Split) -> Iterator[str]:
    """Yields the lines to print.

    Estimates and intervals cover the distinct examples that no member has trained on. Estimates
    also leave out foreign ones.
    """
    foreign = np.zeros(len(inputs), bool) if answers.foreign is None else answers.foreign
    yield from _abstention(stored, answers, foreign)
    yield from _foreign(stored.foreign, foreign)
    digests = inputs.digests()
    learnt = np.isin(digests, () if stored.train_digests is None else stored.train_digests)
    first = first_of_each(digests)
    fresh = first & ~learnt
    nouns = f"{inputs.noun}s"
    kinds = {f"train {nouns} of the run": learnt.sum(), "repeats": (~first & ~learnt).sum()}
    if copies := " and ".join(f"{size:,} {kind}" for kind, size in kinds.items() if size):
        yield f"The {nouns} include {copies}, which estimates and intervals leave out."
    if stored.reference.agreement_flaw:
        yield from _measured_in_the_run(stored.reference)
    elif len(answers.logits) == 1:
        yield "With one member there is no agreement, and so no estimate of accuracy."
    else:
        kept = fresh & ~foreign
        labels = None if inputs.labels is None else inputs.labels[kept]
        classes = answers.logits.argmax(axis=-1)[:, kept], answers.labels[kept]
        estimate = estimate_accuracy(*classes, labels, stored.reference)
        yield from _estimate(estimate, stored.reference, nouns)
    if inputs.labels is not None and (known := inputs.labels >= 0).any():
        yield _accuracy(answers.labels == inputs.labels, known, known & fresh)


def _abstention(stored: StoredModel, answers: Prediction, foreign: np.ndarray) -> Iterator[str]:
    check = f"Check {answers.abstain.sum():,} of them (abstain), "
    check += "which are foreign or where" if foreign.any() else "where"
    risk = f"at most {100 * stored.reference.risk:g}% errors"
    if stored.threshold is not None:
        yield (
            f"{check} confidence is below {threshold_text(stored.threshold)}: the threshold for "
            f"{risk} among the rest, on data like the run's."
        )
    elif stored.cutoff is not None:
        yield (
            f"{check} confidence is below {threshold_text(stored.cutoff)}. Nothing is guaranteed "
            f"about the rest: the run has no threshold for {risk}."
        )
    elif len(answers.logits) > 1:
        yield f"{check} the members disagree; the run has no threshold for a stated risk."


def _foreign(rule: ForeignRule | None, foreign: np.ndarray) -> Iterator[str]:
    if rule is None:
        yield (
            "This model cannot mark foreign inputs: an earlier release stored it, or its run held "
            f"out fewer than {FEWEST} labelled examples. Train again, in a new workdir, for that."
        )
        return
    marked, size = int(foreign.sum()), len(foreign)
    yield (
        f"{marked:,} look{'s' * (marked == 1)} foreign (foreign), and no estimate of accuracy "
        f"covers those. {false_alarms(rule.rate, rule.examples, size)}"
    )
    if chance_of_marks(marked, size, rule.rate, rule.examples) < _SURELY and marked > _MANY * size:
        yield (
            "warning: so many foreign inputs may mean that the data has shifted, and then accuracy "
            "is lower on the others too. 'agls suggest --purpose=check' measures it."
        )


def _measured_in_the_run(reference: Reference) -> Iterator[str]:
    yield f"Agreement gives no estimate of accuracy: {reference.agreement_flaw}."
    if (accuracy := reference.accuracy) is not None:
        interval = wilson(round(accuracy * reference.examples), reference.examples)
        yield (
            f"On the run's {reference.examples:,} {reference.data} examples, accuracy was "
            f"{accuracy:.3f} (95% interval {span(interval, 3)}). That holds here only if these are "
            "like those."
            + " They were picked by 'agls suggest', so it may be far off."
            * reference.chosen
        )


def _estimate(estimate: AccuracyEstimate, reference: Reference, nouns: str) -> Iterator[str]:
    member, ensemble, warnings = estimate
    if isinstance(member, Figure):
        yield (
            f"Estimated accuracy of a member, from agreement: {member.value:.3f} "
            f"(sampling error alone: {span(member.interval, 3)})."
        )
    else:
        yield f"Agreement alone gives no estimate of accuracy: {member}."
    if isinstance(ensemble, Figure):
        yield (
            f"Estimated accuracy of the ensemble: {ensemble.value:.3f} (95% interval "
            f"{span(ensemble.interval, 3)}), if these {nouns} are like the run's "
            f"{reference.examples:,} {reference.data} {nouns}. There, agreement was "
            f"{reference.hard_agreement:.3f} where a member scored "
            f"{reference.member_accuracy:.3f} and the ensemble {reference.accuracy:.3f}."
        )
    elif ensemble != member:
        yield f"The ensemble's accuracy is not estimated: {ensemble}."
    yield from (f"warning: {text}" for text in warnings)


def _accuracy(correct: np.ndarray, known: np.ndarray, fresh: np.ndarray) -> str:
    text = f"Accuracy on the {known.sum():,} that have a label: {correct[known].mean():.3f}"
    if not fresh.any():
        return f"{text}. The members learnt from them all, so that says nothing of new ones."
    if (known != fresh).any():
        text += f"; on the {fresh.sum():,} new ones: {correct[fresh].mean():.3f}"
    return f"{text} (95% interval {span(wilson(correct[fresh].sum(), fresh.sum()), 3)})."
