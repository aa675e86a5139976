"""Calibrators that scale log probabilities: temperature, Platt, vector, matrix (Guo et al., 2017).

Each `fit_` function returns plain parameters and warnings. Each `apply_` function returns log
probabilities, `[examples, classes]`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize
from threadpoolctl import threadpool_limits

from agls_jax.errors import InputError
from agls_jax.metrics.outputs import Scores, blocks, log_softmax, pick
from agls_jax.posthoc.fitted import finite_logs, log_floor

Parameters = dict[str, Any]
Fit = tuple[Parameters, list[str]]

COLDEST, HOTTEST = 0.01, 100.0
RULED_OUT = -1e6  # A log probability that no allowed temperature lifts above 0.
MAX_MATRIX_CLASSES = 200
EXAMPLES_PER_PARAMETER = 10
_ITERATIONS = 1000


def tempered_mean(logs: np.ndarray, temperature: float, values: np.ndarray) -> float:
    """The mean over examples of the expectation of `values` under softmax(logs / temperature)."""
    total = 0.0
    for rows in blocks(*logs.shape):
        weights = np.exp((logs[rows] - logs[rows].max(-1, keepdims=True)) / temperature)
        total += (np.einsum("nk,nk->n", weights, values[rows]) / weights.sum(-1)).sum()
    return float(total / len(logs))


def solve_temperature(excess: Callable[[float], float]) -> float:
    """The root of a function that falls as the temperature rises, or else the nearer bound."""
    if excess(HOTTEST) >= 0:
        return HOTTEST
    if excess(COLDEST) <= 0:
        return COLDEST
    root = optimize.brentq(lambda x: excess(np.exp(x)), np.log(COLDEST), np.log(HOTTEST), xtol=1e-8)
    return float(np.exp(root))


def _why_hottest(scores: Scores, labels: np.ndarray, logs: np.ndarray) -> str:
    """Why the temperature hit its upper bound: the scores are too large, or only chance."""
    lead, spread = pick(logs, labels) - logs.mean(-1), np.median(np.ptp(logs, axis=-1))
    informative = lead.mean() * np.sqrt(len(lead)) > 2 * lead.std()
    if informative and np.isfinite(scores.log_probs).all():
        return (
            f"the scores' scale is too large for logits, as a row's span about {spread:,.0f}; "
            "divide them by that, or use the isotonic calibrator"
        )
    return "the scores do no better than chance; check that the labels match the rows"


def fit_temperature(scores: Scores, labels: np.ndarray) -> Fit:
    # A zero stays a zero, unless a label shows that it was only rounding.
    zeros = np.isneginf(pick(scores.log_probs, labels)).sum()
    floor = log_floor(scores) if zeros else RULED_OUT
    logs = finite_logs(scores, floor)
    if (logs == logs[:, :1]).all():
        return {"temperature": 1.0, "floor": floor}, ["all classes score alike: nothing to fit"]
    # NLL is convex in 1 / T, and its slope is the expected log probability less the true class's.
    true_log = pick(logs, labels).mean()
    temperature = solve_temperature(lambda t: tempered_mean(logs, t, logs) - true_log)
    if (pick(logs, labels) == logs.max(-1)).all():
        temperature = COLDEST  # The slope only underflows; it never turns.
    warnings = []
    if zeros:
        warnings.append(
            f"the true class has probability 0 in {zeros:,} of {len(labels):,} rows, "
            f"so zeros are read as {np.exp(floor):.2g}"
        )
    if temperature in (COLDEST, HOTTEST):
        cause = "the reference has no errors to learn from; use more labelled examples"
        if temperature == HOTTEST:
            cause = _why_hottest(scores, labels, logs)
        elif (scores.predicted != labels).any():
            cause = "the scores differ too little to be logits; multiply them by a constant"
        warnings.append(f"the temperature is at its bound of {temperature:g}: {cause}")
    return {"temperature": temperature, "floor": floor}, warnings


def apply_temperature(parameters: Parameters, scores: Scores) -> np.ndarray:
    return log_softmax(finite_logs(scores, parameters["floor"]) / parameters["temperature"])


def parameter_count(method: str, classes: int) -> int:
    return {"platt": 2, "vector": 2 * classes, "matrix": classes * (classes + 1)}[method]


def _affine(logs: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    return log_softmax(((weight.T @ logs.T).T if weight.ndim == 2 else logs * weight) + bias)


def _weight_gradient(logs: np.ndarray, residual: np.ndarray, ndim: int) -> np.ndarray:
    return logs.T @ residual if ndim == 2 else np.einsum("nk,nk->" + "k" * ndim, logs, residual)


def _step_sizes(logs: np.ndarray, identity: np.ndarray, temperature: float) -> np.ndarray:
    """Each parameter's inverse root curvature at the start; in such units the fit ends sooner."""
    probs = np.exp(log_softmax(logs / temperature))
    variance = probs * (1 - probs)
    curvature = np.append(_weight_gradient(logs**2, variance, identity.ndim), variance.sum(0))
    return 1 / np.sqrt(curvature + 1)


def _fit_affine(method: str, scores: Scores, labels: np.ndarray, identity: np.ndarray) -> Fit:
    """Minimises NLL, with a unit Gaussian prior about the best temperature to keep it finite."""
    floor, (examples, classes) = log_floor(scores), scores.probs.shape
    logs = np.asfortranarray(finite_logs(scores, floor))  # Sums over few classes are faster so.
    temperature = max(fit_temperature(scores, labels)[0]["temperature"], 0.5)
    start = np.append(identity / temperature, np.zeros(classes))
    scale = _step_sizes(logs, identity, temperature)

    def unpack(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = start + scale * step
        return x[:-classes].reshape(identity.shape), x[-classes:]

    def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = _affine(logs, *unpack(step))
        residual = np.exp(fitted)
        residual[np.arange(examples), labels] -= 1
        gradient = np.append(_weight_gradient(logs, residual, identity.ndim), residual.sum(0))
        loss = ((scale * step) ** 2).sum() / 2 - pick(fitted, labels).sum()
        return loss, scale * (gradient + scale * step)

    options = {"maxiter": _ITERATIONS, "ftol": 1e-7}
    with threadpool_limits(1):  # On products this small, threads cost more than they save.
        result = optimize.minimize(
            objective, 0 * start, jac=True, method="L-BFGS-B", options=options
        )
    warnings = [] if result.success else ["the fit did not converge: prefer 'temperature'"]
    wanted = EXAMPLES_PER_PARAMETER * parameter_count(method, classes)
    if examples < wanted:
        warnings.append(
            f"'{method}' is likely to overfit {examples:,} examples: "
            f"use {wanted:,} or more, or 'temperature'"
        )
    weight, bias = unpack(result.x)
    return {"weight": weight.tolist(), "bias": bias.tolist(), "floor": floor}, warnings


def fit_platt(scores: Scores, labels: np.ndarray) -> Fit:
    if scores.num_classes != 2:
        raise InputError(
            f"'platt' is for two classes, not {scores.num_classes}: use 'vector' or 'matrix'"
        )
    return _fit_affine("platt", scores, labels, np.ones(()))


def fit_vector(scores: Scores, labels: np.ndarray) -> Fit:
    return _fit_affine("vector", scores, labels, np.ones(scores.num_classes))


def fit_matrix(scores: Scores, labels: np.ndarray) -> Fit:
    if scores.num_classes > MAX_MATRIX_CLASSES:
        raise InputError(
            f"'matrix' takes up to {MAX_MATRIX_CLASSES} classes, not {scores.num_classes:,}: "
            "use 'vector' or 'temperature'"
        )
    return _fit_affine("matrix", scores, labels, np.eye(scores.num_classes))


def apply_affine(parameters: Parameters, scores: Scores) -> np.ndarray:
    logs = finite_logs(scores, parameters["floor"])
    return _affine(logs, np.asarray(parameters["weight"]), np.asarray(parameters["bias"]))
