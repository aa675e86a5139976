"""In plain words: the accuracy from a weighted sample of checks, and the labels that look wrong."""

from agls_jax.auditing.suspect_lists import NAME
from agls_jax.auditing.verdict import Finding, Result, finding
from agls_jax.wording import count


def _span(interval: list[float]) -> str:
    return f"{interval[0]:.1%} to {interval[1]:.1%}"


def checks(result: Result) -> Finding:
    facts, interval = result["checks"], result["intervals"]["accuracy"]
    headline = (
        f"Accuracy on the pile is {result['metrics']['accuracy']:.1%} "
        f"(95% interval {_span(interval)})."
    )
    detail = (
        f"This comes from {count(facts['answered'], 'check')} of {facts['pile']:,} examples, "
        f"weighted by how they were drawn, which found {count(facts['errors'], 'error')}"
    )
    if facts["no_class"]:
        detail += f", counting {count(facts['no_class'], 'example')} of no class"
    if facts["other_model"]:
        headline = f"{headline[:-1]}, but only if this model has not learnt from the list."
        detail += (
            ". Another model drew the list. If this one trained on it, the figure is far "
            "too high: draw a new list with this model."
        )
    else:
        detail += ". It holds under shift too, as far as the labels are right."
    if at_random := facts["interval_if_skipped_at_random"]:
        detail += (
            " Only if the unanswered rows were left regardless of what they show, as by stopping "
            f"early, is the interval {_span(at_random)}."
        )
    claim = result["metrics"]["mean_confidence"]
    if claim is not None and claim > interval[1]:
        detail += f" The model is over-confident here: it claims {claim:.1%} on average."
    return finding("accuracy", "bad" if facts["other_model"] else "plain", headline, detail)


def suspects(result: Result) -> Finding:
    flagged, labelled = result["suspects"]["flagged"], result["input"]["labelled"]
    verb = "looks" if flagged == 1 else "look"
    headline = f"{flagged:,} of {count(labelled, 'label')} {verb} wrong."
    detail = (
        "A label does if the model finds another class twice as likely. Those are also just its "
        "confident errors, so look before you change one; on examples that it trained on, the "
        f"count means nothing. With --out, {NAME} ranks every label."
    )
    return finding("suspects", "plain", headline, detail)
