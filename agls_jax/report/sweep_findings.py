"""The findings on several runs, which stay few however many runs there are."""

import re
from collections.abc import Iterator, Mapping, Sequence

from scipy import stats

from agls_jax.auditing.verdict import Finding, finding, points
from agls_jax.report import run_findings, sweep_data
from agls_jax.report.abbreviation import listed
from agls_jax.report.saved_run import SavedRun
from agls_jax.report.sweep import Setting, several_seeds
from agls_jax.report.sweep_figures import over_seeds
from agls_jax.wording import count, some

_LEVEL = 0.05
_MOST_QUOTED = 3
LEADS = {
    "accuracy": "test accuracy",
    "unseen_accuracy": "accuracy on the test examples that are no train examples",
    "cross_validated_accuracy": "cross-validated accuracy",
}


def _folders(runs: Sequence[SavedRun]) -> str:
    return some([str(run.folder.path) for run in runs], 5)


def unreadable(reasons: Sequence[str]) -> Iterator[Finding]:
    if reasons:
        headline = f"Left out, as unreadable: {count(len(reasons), 'folder')}."
        yield finding("files", "bad", headline, " ".join(f"{reason}." for reason in reasons))


def changed_data(runs: Sequence[SavedRun]) -> Iterator[Finding]:
    if found := sweep_data.clashes(runs):
        splits = ", ".join(dict.fromkeys(split for split, _, _ in found))
        pairs = dict.fromkeys(f"{new.folder.path} from {old.folder.path}" for _, old, new in found)
        detail = (
            f"Neither their keys nor their seeds explain why these differ (in {splits}): "
            f"{some(list(pairs), _MOST_QUOTED)}. A difference in results may come from the data, "
            "and a mean may mix its versions. Report each version's runs on their own."
        )
        yield finding("changed", "bad", "The data changed between runs.", detail)


def left_out(settings: Sequence[Setting], studies: Sequence[SavedRun]) -> Iterator[Finding]:
    """The runs that no mean counts."""
    runs = [run for each in settings for run in each.runs]
    counted = {run.folder.path for each in settings for run in each.counted}
    if stopped := [run for run in runs if not run.summary]:
        headline = f"{len(stopped):,} runs have not finished."
        detail = f"No mean counts {_folders(stopped)}."
        if len(stopped) == 1:
            headline, detail = f"{stopped[0].folder.path} has not finished.", "No mean counts it."
        if any(each.counted and not all(run.summary for run in each.runs) for each in settings):
            detail += " If a seed diverged, the other seeds' mean flatters its setting."
        yield finding("unfinished", "bad", headline, detail)
    if again := [run for run in runs if run.summary and run.folder.path not in counted]:
        headline = "The same setting and seed were given more than once."
        yield finding("repeats", "plain", headline, f"No mean counts {_folders(again)}.")
    if studies:
        detail = f"See the report.html in {_folders(studies)}."
        yield finding("studies", "plain", "Studies have no figures here.", detail)


def train_images(runs: Mapping[str, SavedRun]) -> Iterator[Finding]:
    found = [
        each | {"headline": f"{name}: {each['headline']}"}
        for name, run in runs.items()
        for each in run_findings.train_images(run.summary)
    ]
    if len(found) <= 2:
        yield from found
    else:
        headline = f"In {count(len(found), 'run')}, some test examples are train examples too."
        detail = "Unseen accuracy leaves them out. The other figures include them."
        yield finding("overlap", "bad", headline, detail)


def warnings(runs: Mapping[str, SavedRun]) -> Iterator[Finding]:
    """Sums up the runs' warnings. Those that differ only in their numbers count as one."""
    finished = {name: run.summary for name, run in runs.items() if run.summary}

    def share(names: Sequence[str]) -> str:
        return f"{len(names):,} of {count(len(finished), 'run')}"

    given = [(name, text) for name, each in finished.items() for text in each.get("warnings", ())]
    kinds = sweep_data.grouped(given, (re.sub(r"[0-9][0-9.,]*", "", text) for _, text in given))
    if kinds := sorted(kinds, key=len, reverse=True):
        quoted = []
        for kind in kinds[:_MOST_QUOTED]:
            names, (name, text) = list(dict(kind)), kind[0]
            alike = len(kind) == len(finished) and len({text for _, text in kind}) == 1
            whose = share(names) + f", such as {name}" * (not alike) if names[1:] else name
            quoted.append(f"{whose}: {text}")
        if more := len(kinds[_MOST_QUOTED:]):
            quoted.append(f"The runs' own pages have {more:,} more.")
        headline = f"Warnings in {share(list(dict(given)))}."
        yield finding("warning", "bad", headline, " ".join(quoted))
    if short := [name for name, each in finished.items() if each.get("cut_short")]:
        detail = "A gain over round 0 then includes more training: raise train.epochs."
        yield finding(
            "cut_short", "plain", f"Pre-training was cut short in {share(short)}.", detail
        )


def lead_metric(settings: Sequence[Setting]) -> str:
    """The accuracy that the settings are ranked by: the one that most of them have."""
    copies = any("without_train_images" in run.summary for s in settings for run in s.counted)
    metrics = ("unseen_accuracy" if copies else "accuracy", "cross_validated_accuracy")
    return max(
        metrics, key=lambda metric: sum(bool(over_seeds(s, metric).values) for s in settings)
    )


def _on_other_data(settings: Sequence[Setting], metric: str) -> bool:
    """Whether the settings were scored on different data, beyond what their seeds explain."""
    split = "train" if metric == "cross_validated_accuracy" else "test"
    runs = [run for each in settings for run in each.counted]
    if sweep_data.clashes(runs, [split], ("data.source", "data.labels", "agls.start_from")):
        return True
    sources = {each.values.get("data.source") for each in settings}
    scored = {(run.seed, run.record.fingerprint.get(split)) for run in runs}
    seeds, prints = (set(each) for each in zip(*scored, strict=True))
    return len(sources) > 1 and len(prints) > 1 and not len(scored) == len(seeds) < len(runs)


def _moments(setting: Setting, metric: str) -> tuple[float, float, int]:
    """The mean, deviation and number of seeds. The deviation is at least one example's worth."""
    values, mean, std = over_seeds(setting, metric)
    part = "train" if metric == "cross_validated_accuracy" else "test"
    examples = setting.counted[0].summary.get("data", {}).get(part, {}).get("examples")
    return mean or 0.0, max(std or 0.0, 1 / (examples or 1e9)), len(values)


def _ahead(best: Setting, other: Setting, metric: str) -> bool:
    """Whether `best` leads by Welch's t-test: two-sided, since it was picked by its result."""
    ours, theirs = _moments(best, metric), _moments(other, metric)
    if min(ours[2], theirs[2]) < 2:
        return False
    return stats.ttest_ind_from_stats(*ours, *theirs, equal_var=False).pvalue < _LEVEL


def _score(setting: Setting, metric: str) -> str:
    values, mean, std = over_seeds(setting, metric)
    seeds = "one seed" if std is None else f"± {points(std)}, {len(values)} seeds"
    return f"{mean:.1%} ({seeds})"


def ranking(settings: Sequence[Setting]) -> Iterator[Finding]:
    """Names a leader only if it is ahead of every other setting by more than seeds explain."""
    metric = lead_metric(settings)
    ranked = [each for each in settings if over_seeds(each, metric).values]
    ranked.sort(key=lambda each: -_moments(each, metric)[0])
    if not ranked:
        if any(each.counted for each in settings):
            detail = "They have no test set and no folds, so accuracy cannot be measured."
            yield finding("data", "plain", "The settings cannot be ranked.", detail)
        return
    (best, *rest), name = ranked, LEADS[metric]
    if not rest:
        headline = f"{name.capitalize()} is {_score(best, metric)}."
        detail = f"Only {best.label} has one." * (len(settings) > 1)
        yield finding("seeds", "plain", headline, detail)
        return
    if _on_other_data(ranked, metric):
        detail = "They were scored on different data."
        yield finding("data", "plain", "The settings cannot be ranked.", detail)
        return
    close = [each.label for each in rest if not _ahead(best, each, metric)]
    detail = (
        f"The highest {name} is {_score(best, metric)} with {best.label}, and the next is "
        f"{_score(rest[0], metric)} with {rest[0].label}."
    )
    if unranked := [each.label for each in settings if not over_seeds(each, metric).values]:
        detail += f" Not ranked, for lack of it: {listed(unranked)}."
    if not several_seeds(ranked):
        headline = "With one seed each, no setting can be called the best."
        detail += " Another seed alone may change their order."
    elif close:
        headline = "No setting is clearly the most accurate."
        detail += f" Seeds alone could explain the lead over {listed(close)}."
    else:
        headline = f"{best.label} is the most accurate, by more than seeds explain."
        detail += " That allows for the seeds, and not for the sampling of the examples."
    yield finding("seeds", "plain" if close else "good", headline, detail)
    what = "cross-validation" if metric == "cross_validated_accuracy" else "the test set"
    detail = "The chosen setting's figure is then too high on average: confirm it on other data."
    yield finding("selection", "plain", f"To choose by these figures is to tune on {what}.", detail)
