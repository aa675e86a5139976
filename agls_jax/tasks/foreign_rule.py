"""Fits the rule by which a finished ensemble marks foreign inputs. It reads no label."""

import dataclasses

import numpy as np

from agls_jax.datasets.dataset import Split, first_of_each
from agls_jax.inference.familiarity import Familiarity, extract_features
from agls_jax.networks.architecture import InputSpec
from agls_jax.networks.network import Variables
from agls_jax.posthoc import foreign
from agls_jax.posthoc.foreign import FEWEST
from agls_jax.runs.model_files import ForeignRule
from agls_jax.tasks.base import Run

_MOST_KNOWN = {"images": 500, "vectors": 4000}
_MOST_HELD_OUT, _MOST_SET_ASIDE = 499, 500
_ROUNDING = 0.01  # In deviations. The example that sets the threshold passes on any machine.


def fit(run: Run, variables: Variables) -> tuple[ForeignRule, np.ndarray] | None:
    """Returns the rule and the known features, unless too few examples are held out.

    The threshold is set on examples that a member has not learnt from, since its own look too
    familiar: those of its fold, or else the calibration and then the test set.
    """
    data, spec = run.data, run.trainer.classifier.architecture.inputs
    rows = _sample(first_of_each(data.train.digests()), _MOST_KNOWN[spec.kind])
    known = _features(run, variables, data.train.take(rows))
    if spec.kind == "vectors":
        kept = foreign.distinct(known[0].astype(np.float32), max(len(data.class_names), FEWEST))
        rows, known = rows[kept], known[:, kept]
    elif data.folds is not None:
        others = [own[data.folds[rows] != member] for member, own in enumerate(known)]
        known = np.stack([own[: min(map(len, others))] for own in others])
    if known.shape[1] < 2:
        return None
    aside = data.set_aside and data.set_aside.take(slice(-_MOST_SET_ASIDE, None))
    if aside:
        known = np.concatenate([known, _features(run, variables, aside)], axis=1)
    familiarity = Familiarity(spec, known, len(aside or ()))
    signals = _of_folds(run, variables, familiarity, rows, spec)
    if len(signals) < FEWEST:
        signals = _of_held_out(run, variables, familiarity)
    if len(signals) < FEWEST or not np.isfinite(signals).all():
        return None
    means, deviations = signals.mean(axis=0), signals.std(axis=0).clip(1e-6)
    rule = ForeignRule(tuple(means.tolist()), tuple(deviations.tolist()), 0.0, 0.0, len(signals))
    threshold, rate = foreign.threshold(familiarity.combine(signals, rule))
    return dataclasses.replace(
        rule, threshold=threshold - _ROUNDING, rate=rate, set_aside=len(aside or ())
    ), known


def _sample(eligible: np.ndarray, most: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(np.flatnonzero(eligible))[:most]


def _features(run: Run, variables: Variables, inputs: Split) -> np.ndarray:
    """As a model stores them: float16 `[members, examples, features]`."""
    spec = run.trainer.classifier.architecture.inputs
    features = extract_features(spec, run.predict, variables, inputs)
    largest = np.finfo(np.float16).max
    return np.nan_to_num(features).clip(-largest, largest).astype(np.float16)


def _of_folds(
    run: Run, variables: Variables, familiarity: Familiarity, known: np.ndarray, spec: InputSpec
) -> np.ndarray:
    """`[examples, signals]` of the `known` rows, each from the member that left it out."""
    if run.data.folds is None or not len(rows := np.intersect1d(known, run.data.out_of_fold_rows)):
        return np.zeros(0)
    pile = () if run.data.unlabeled is run.data.test else run.data.unlabeled or ()
    among = (len(run.data.train) + len(pile)) * (spec.kind == "vectors")
    signals = _signals(run, variables, familiarity, run.data.train.take(rows), among)
    return signals[run.data.folds[rows], np.arange(len(rows))]


def _of_held_out(run: Run, variables: Variables, familiarity: Familiarity) -> np.ndarray:
    signals, parts = list[np.ndarray](), run.data.parts()
    for name in filter(parts.__contains__, ("calibration", "test")):
        if len(rows := _sample(run.overlap.fresh[name], _MOST_HELD_OUT - len(signals))):
            own = _signals(run, variables, familiarity, parts[name].take(rows))
            signals.extend(own.mean(axis=0))
    return np.array(signals)


def _signals(
    run: Run, variables: Variables, familiarity: Familiarity, inputs: Split, among: int = 0
) -> np.ndarray:
    outputs = run.predict(variables, inputs, features=True)
    return familiarity.signals(inputs, outputs, among)
