"""The two tasks that return a model: `train`, and `agls`."""

from agls_jax import posthoc, published
from agls_jax.metrics.outputs import as_scores
from agls_jax.networks.classifier import Outputs
from agls_jax.runtime import hosts
from agls_jax.tasks import agls, finish
from agls_jax.tasks.finish import Summary
from agls_jax.training import members as stacks
from agls_jax.training.trainer import Experiment, Fit, Stage


def train(experiment: Experiment) -> Summary:
    """Trains an ensemble by `train.method`."""
    config, members = experiment.config, stacks.ensemble(experiment.config)
    fit = experiment.journal.once("training", lambda: experiment.train(Stage("training"), members))
    variables = fit["variables"]
    if config.train.method == "confidnet":
        variables = experiment.add_confidnet("ConfidNet", members, variables)
    experiment.journal.save()
    summary: Summary = finish.finish(experiment, variables, {}, "baseline") | {
        "epochs": max(fit["epochs"])
    }
    if text := published.baseline_warning(config, (summary["baseline"] or {}).get("accuracy")):
        experiment.journal.warn(text)
    return summary


def train_with_agls(experiment: Experiment) -> Summary:
    """Pre-trains an ensemble, or takes an earlier one, and runs the rounds."""
    data, members = experiment.data, stacks.ensemble(experiment.config)
    assert data.unlabeled is not None

    def pretrain() -> Fit:
        if experiment.inputs.earlier is None:
            return experiment.train(Stage("pre-training"), members)
        return _earlier_ensemble(experiment)

    rounds = agls.run_rounds(experiment, members, pretrain)
    experiment.journal.save()  # More rounds can be added to a finished run from here.

    outputs = {part: Outputs(logits) for part, logits in rounds["selected_logits"].items()}
    summary: Summary = {"baseline": None}
    summary |= finish.finish(experiment, rounds["selected_variables"], outputs, "selected")
    summary["selected"] = {"round": rounds["selected"]} | (summary["selected"] or {})
    summary["tied_rounds"] = agls.tied_rounds(rounds, len(data.unlabeled))
    if data.test is not None:
        baseline = Outputs(rounds["baseline_logits"]["test"])
        hosts.on_writer(
            lambda: finish.write_predictions(experiment, "test_baseline", "test", baseline)
        )
        summary["baseline"] = finish.score(baseline, data.test.labels)
        before, after = (
            as_scores(each.logits, None).predicted == data.test.labels
            for each in (baseline, outputs["test"])
        )
        summary["comparison"] = posthoc.accuracy_difference(before, after)._asdict()
    summary["verdict"] = _verdict(summary)
    rows = {"baseline": "baseline", "selected": "agls"}
    cells = {name: published.cells(experiment.config, row) for name, row in rows.items()}
    if any(cells.values()):
        summary["published"] = cells | {"caveat": published.CAVEAT}
    return summary | {"rounds": rounds["rows"]}


def _earlier_ensemble(experiment: Experiment) -> Fit:
    inputs, earlier = experiment.inputs, experiment.inputs.earlier
    assert earlier is not None
    if earlier.reference["train_fingerprint"] != inputs.fingerprint["train"]:
        experiment.journal.warn(
            "The earlier ensemble learnt from other images than this run's train set. If V or the "
            "test set holds any of them, agreement and accuracy are overstated. Give "
            "data.unlabeled and a test set of its own, or set data.unlabeled_size to one number in "
            "both runs, under one seed: task train holds nothing out unless it is told to."
        )
    return Fit(variables=earlier.variables, epochs=[0] * inputs.config.ensemble.size)


def _verdict(summary: Summary) -> str:
    """Whether AGLS helped, in plain words."""
    selected = summary["selected"]["round"]
    if selected == 0:
        return "No round raised agreement on V, so the run returns the baseline unchanged."
    if "comparison" not in summary:
        return f"Round {selected} agreed most on V. With no test set, its effect is not known."
    comparison = summary["comparison"]
    change, low, high = (100 * comparison[key] for key in ("difference", "low", "high"))
    opening = {
        "helped": "AGLS helped",
        "hurt": "AGLS hurt",
        "cannot tell": "The test set is too small to tell whether AGLS helped",
    }[comparison["verdict"]]
    return (
        f"{opening}: round {selected} changed test accuracy by {change:+.1f} points "
        f"(95% interval {low:+.1f} to {high:+.1f})."
    )
