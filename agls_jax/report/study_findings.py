"""What a study of pairs answers, in a sentence."""

import itertools
from collections.abc import Iterator

from agls_jax.auditing.verdict import Finding, Result, finding, points
from agls_jax.posthoc.estimators import TOLERATED_BIAS

LOST = "lost_"


def answers(summary: Result) -> Iterator[Finding]:
    if summary["task"] == "train_size":
        yield from _train_size(summary["table"])
    if rows := summary.get("choice"):
        lost = [
            f"{points(value)} {rule_name(key)}"
            for key, value in rows[-1].items()
            if key.startswith(LOST) and value is not None
        ]
        headline = f"Against the best setting, choosing loses {', '.join(lost)}."
        yield finding(
            "choice", "plain", headline, "These are means over the sources of randomness."
        )


def rule_name(column: str) -> str:
    return column.removeprefix(LOST).replace("_", " ")


def _train_size(table: list[Result]) -> Iterator[Finding]:
    gaps = [
        (r["train_size"], r["hard_error"] - r["hard_disagreement"]) for r in table if r["seeds"]
    ]
    if not gaps:
        return
    close = list(itertools.takewhile(lambda each: abs(each[1]) <= TOLERATED_BIAS, gaps[::-1]))
    reach = f"from {close[-1][0]:,} train examples on" if close else "even at the largest size"
    headline = (
        f"Hard agreement is {'within' if close else 'not within'} {points(TOLERATED_BIAS)} of a "
        f"member's accuracy, {reach}."
    )
    size, gap = max(gaps, key=lambda each: abs(each[1]))
    detail = f"At {size:,} it is {points(abs(gap))} too {'high' if gap > 0 else 'low'}."
    yield finding("train_size", "plain", headline, detail)
