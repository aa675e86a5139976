"""95% intervals for the headline figures. They cover the sampling of examples, and nothing else.

Each comes from the examples' influence values: to first order, a figure's sampling error is the
mean of one number per example. That takes no resampling, and pairs two models on the same examples.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from agls_jax import metrics, posthoc
from agls_jax.auditing.sample import Sample
from agls_jax.metrics.calibration import inner_edges
from agls_jax.metrics.outputs import DECIMALS, Scores, pick
from agls_jax.metrics.scoring import squared_errors

Interval = list[float]

FEWEST_EXAMPLES = 10
FEWEST_ERRORS = 20  # For the figures that a few errors decide, and one unseen error could undo.
TAIL = 0.025  # The chance of a miss on each side.

LIMITS = (
    f"an interval takes {FEWEST_EXAMPLES} examples; that of NLL, or of a change in AUROC, AURC, "
    f"Brier score or NLL, takes {FEWEST_ERRORS} errors"
)

_Z, _Z_OF_TWO = stats.norm.isf([TAIL, TAIL / 2])


class Spread(NamedTuple):
    """A figure, the ends of its interval, and each example's influence on it."""

    value: float
    low: float
    high: float
    influence: np.ndarray

    @property
    def interval(self) -> Interval:
        return [float(self.low), float(self.high)]


def wilson(correct: int, total: int) -> Interval:
    """Wilson's interval for a proportion, which stays open when every example is correct."""
    test = stats.binomtest(int(correct), int(total), p=correct / total)  # Spares it a p-value.
    return list(map(float, test.proportion_ci(method="wilson")))


def _quantile(values: np.ndarray, unseen: float, level: float) -> float:
    """A quantile of the Bayesian bootstrap's mean of `values` and `unseen`, from three moments."""
    values = np.sort(np.append(values, unseen))  # Sums then ignore the order of the rows.
    size, centred = len(values), values - values.mean()
    if (variance := np.mean(centred**2)) < 1e-24:
        return float(values.mean())
    skew = np.mean(centred**2 * centred) / variance**1.5 * 2 * np.sqrt(size + 1) / (size + 2)
    return float(stats.pearson3.ppf(level, skew, values.mean(), np.sqrt(variance / (size + 1))))


def _spread(value: float, influence: np.ndarray, unseen: Interval, most: float = 1.0) -> Spread:
    """An interval whose ends each allow for one more example, with that end of `unseen`.

    A sample with few errors looks steadier than it is. This is how the Clopper-Pearson interval
    makes up for that, and Gaffke's bound extends it from counts to any bounded mean.
    """
    low = _quantile(influence, min(unseen[0], influence.min()), TAIL)
    high = _quantile(influence, max(unseen[1], influence.max()), 1 - TAIL)
    return Spread(value, max(value + min(low, 0), 0.0), min(value + max(high, 0), most), influence)


def _mean(values: np.ndarray, worst: float = 1.0, most: float = 1.0) -> Spread:
    mean = float(np.sort(values).mean())
    return _spread(mean, values - mean, [-mean, worst - mean], most)


def share_interval(values: np.ndarray) -> Interval | None:
    """The interval for the mean of `[examples]` values from 0 to 1."""
    return _mean(values).interval if len(values) >= FEWEST_EXAMPLES else None


def _ece(confidence: np.ndarray, correct: np.ndarray, bins: int) -> Spread:
    """ECE and its interval, which reaches further down than up, since noise only adds to ECE."""
    size, bin_of = len(correct), np.searchsorted(inner_edges(bins), confidence)
    residual = correct - confidence
    gaps, squares, if_calibrated = (
        np.bincount(bin_of, values, bins) / size
        for values in (residual, residual**2, confidence * (1 - confidence))
    )
    value, observed = metrics.ece(confidence, correct, bins=bins), (squares - gaps**2).clip(0)
    variances = np.maximum(observed, if_calibrated) / size  # A bin with no error shows none.
    noise = abs(np.random.default_rng(0).standard_normal((4000, bins))) @ np.sqrt(variances)
    by_mean_gap = abs(gaps.sum()) - _Z_OF_TWO * np.sqrt(variances.sum())
    low = max(0.0, by_mean_gap, value - np.quantile(noise, 1 - TAIL))
    floor = _Z**2 / (2 * size)  # As in Wilson's interval.
    high = value + floor + np.hypot(_Z * np.sqrt(observed.sum() / size), floor)
    return Spread(value, low, min(high, 1.0), np.sign(gaps)[bin_of] * residual - value)


def _auroc(group: np.ndarray, correct: np.ndarray) -> Spread:
    """AUROC, with DeLong's influence values. `group` numbers the distinct scores from the top."""
    right, wrong = (np.bincount(group, side) / side.sum() for side in (correct, ~correct))
    right_above, wrong_below = np.cumsum(right) - right / 2, 1 - np.cumsum(wrong) + wrong / 2
    value, accuracy = float(wrong @ right_above), correct.mean()
    of_right, of_wrong = (wrong_below - value) / accuracy, (right_above - value) / (1 - accuracy)
    rarer = min(accuracy, 1 - accuracy)
    influence = np.where(correct, of_right[group], of_wrong[group])
    # Unseen: an example of the rarer kind that is ranked at random, and one ranked perfectly.
    return _spread(value, influence, [(0.5 - value) / rarer, (1 - value) / rarer])


def _aurc(group: np.ndarray, correct: np.ndarray) -> Spread:
    """AURC. An example moves the risk at every coverage that includes it; ties share a place."""
    risk, counts = metrics.risk_coverage(-group, correct), np.bincount(group)
    answers, starts = np.arange(1, len(risk) + 1), np.cumsum(counts) - counts
    weight, expected = (
        np.add.reduceat(np.cumsum(terms[::-1])[::-1], starts) / counts
        for terms in (1 / answers, risk / answers)
    )
    influence = ~correct * weight[group] - expected[group]
    return _spread(float(risk.mean()), influence, [-risk.mean(), weight[0] / 2])


def spreads(known: Sample, bins: int) -> dict[str, Spread]:
    """By name, the metrics other than accuracy for which a labelled sample gives an interval."""
    found: dict[str, Spread] = {}
    if len(known.labels) < FEWEST_EXAMPLES:
        return found
    if known.outputs.confidence is not None:
        correct, group = known.correct, np.unique(-known.rank, return_inverse=True)[1]
        found["ece"] = _ece(known.confidence.clip(max=1), correct, bins)
        if correct.any() and not correct.all():
            found["auroc"] = _auroc(group, correct)
        found["aurc"] = _aurc(group, correct)
    if isinstance(known.outputs, Scores):
        found["brier"] = _mean(squared_errors(known.outputs, known.labels), worst=2, most=2)
        losses = -pick(known.outputs.log_probs, known.labels)
        if np.isfinite(losses).all() and np.count_nonzero(~known.correct) >= FEWEST_ERRORS:
            # The loss has no bound. For a calibrated model, one this large is due once a sample.
            found["nll"] = _mean(losses, worst=np.log(known.outputs.probs.size), most=np.inf)
    return found


def _ece_change(before: Spread, after: Spread, paired: bool) -> Interval:
    """Zou and Donner's MOVER (2008), which carries over each interval's allowance for bias."""
    scale = np.linalg.norm(before.influence) * np.linalg.norm(after.influence)
    correlation = before.influence @ after.influence / scale if paired and scale else 0.0

    def reach(a: float, b: float) -> float:
        return float(np.sqrt(max(a**2 + b**2 - 2 * correlation * a * b, 0)))

    return [
        -reach(after.value - after.low, before.high - before.value),
        reach(after.high - after.value, before.value - before.low),
    ]


def _change(name: str, before: Spread, after: Spread, many_errors: bool) -> Interval:
    influence = after.influence - before.influence
    # The models may differ on an unseen example by as much as any example moves either figure.
    everyone = (influence, before.influence, after.influence)
    same = not influence.any() and name not in ("auroc", "aurc")  # Equal ranks come by chance.
    largest = 0.0 if same else max(abs(each).max() for each in everyone)
    ends = [0.0, _quantile(influence, -largest, TAIL), _quantile(influence, largest, 1 - TAIL)]
    if name == "ece" and largest:
        ends += _ece_change(before, after, paired=many_errors)
    # Rounding keeps a change that is 0 on paper from seeming a clear one.
    return [round(after.value - before.value + end, DECIMALS) for end in (min(ends), max(ends))]


def paired_intervals(first: Sample, rival: Sample, bins: int) -> dict[str, Interval]:
    """The interval of each metric's change from `first` to `rival`, on the same examples."""
    accuracy = posthoc.accuracy_difference(first.correct, rival.correct)
    before, after = spreads(first, bins), spreads(rival, bins)
    many = bool(np.count_nonzero(~(first.correct & rival.correct)) >= FEWEST_ERRORS)
    names = [name for name in before if name in after and (many or name == "ece")]
    changes = {name: _change(name, before[name], after[name], many) for name in names}
    return {"accuracy": [accuracy.low, accuracy.high]} | changes


def intervals(sample: Sample, bins: int) -> dict[str, Interval]:
    """The interval of each headline metric that the sample defines, by the metric's name."""
    found = {}
    if sample.has_labels:
        known = sample.labelled
        found["accuracy"] = wilson(int(known.correct.sum()), len(known.labels))
        found |= {name: spread.interval for name, spread in spreads(known, bins).items()}
    if sample.outputs.members > 1 and (agreement := share_interval(sample.agreement)):
        found["hard_agreement"] = agreement
    return found
