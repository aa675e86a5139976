import collections
import dataclasses

import pytest

import agls_jax
from agls_jax.report import drawing
from agls_jax.report.html import write_page
from agls_jax.report.runs import run_page
from agls_jax.report.saved_run import SavedRun
from tests.metrics.samples import ensemble
from tests.report.test_run_pages import make_run, text_of

CHANGE = {"difference": 0.05, "low": 0.02, "high": 0.08, "fixed": 12, "broken": 2}
PILE = {"unlabeled": {"examples": 1000, "origin": ""}}
RULE = {"rate": 0.02, "held_out": 499}
TEMPERATURE = {"value": 2.0, "method": "labels", "fitted_on": "calibration"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """An over-confident one, with no warning."""
    saved = SavedRun.read(make_run(tmp_path_factory.mktemp("run")).path)
    rounds = [row for row in saved.history if row["kind"] == "round"]
    return changed(saved, warnings=[], rounds=rounds)


@pytest.fixture
def text(monkeypatch, tmp_path):
    def of(page):
        write_page(page, tmp_path / "page.html")
        return text_of(tmp_path / "page.html")

    monkeypatch.setattr(drawing, "png", lambda plot: b"")
    return of


def changed(run, **summary):
    return dataclasses.replace(run, summary=run.summary | summary)


def in_order(text, *phrases):
    return sorted(phrases, key=text.index) == list(phrases)


@pytest.mark.parametrize(
    ("topic", "summary", "leads"),
    [
        ("agls", {"comparison": CHANGE | {"verdict": "helped"}}, False),
        ("agls", {"comparison": CHANGE | {"verdict": "helped"}, "cut_short": True}, True),
        ("agls", {"comparison": CHANGE | {"verdict": "hurt"}}, True),
        ("suspects", {"suspects": {"flagged": 0, "examples": 200}}, False),
        ("suspects", {"suspects": {"flagged": 3, "examples": 200}}, True),
        ("foreign", {"data": PILE, "foreign": RULE | {"marked": 25}}, False),
        ("foreign", {"data": PILE, "foreign": RULE | {"marked": 60}}, True),
        ("calibration", {"temperature": TEMPERATURE, "calibrated": {"ece": 0.02}}, False),
        ("calibration", {"temperature": TEMPERATURE, "calibrated": {"ece": 0.12}}, True),
    ],
)
def test_a_finding_leads_only_if_it_calls_for_action_and_none_is_lost(run, topic, summary, leads):
    page = run_page(changed(run, **summary))
    first = [each["topic"] for each in page.findings]
    later = [each["topic"] for section in page.sections for each in section.findings]
    assert (topic in first) == leads
    counts = collections.Counter(first + later)
    assert {counts[each] for each in (topic, "agls", "temperature", "abstention")} == {1}


def test_figures_then_a_few_actions_then_plots(run, text):
    warnings = [f"Fault {index}." for index in range(6)]
    gain = CHANGE | {"verdict": "helped"}
    page = text(run_page(changed(run, warnings=warnings, comparison=gain, cut_short=True)))
    shown = ["Gain over round 0", "+5.0", "pre-train for longer", "Fault 2."]
    folded = ["<summary>4 more to act on", "Fault 3.", "Over-confident", "</details>"]
    plots = ['alt="Test accuracy by round"', 'alt="Reliability"']
    assert in_order(page, *shown, *folded, *plots, "applies no temperature", "<table")


def test_lost_files_are_named_before_any_figure(run, text, monkeypatch):
    monkeypatch.setattr(SavedRun, "lacking", "The run has lost history.jsonl.")
    assert in_order(text(run_page(run)), "lost history.jsonl", "Mean confidence", "Over-confident")


@pytest.mark.usefixtures("text")
def test_an_audit_has_its_gate_then_its_figures_then_its_whole_verdict(tmp_path):
    logits, labels = ensemble(sharpen=2)
    result = agls_jax.audit(logits, labels, require="accuracy>0.99")
    result.save(tmp_path / "audit.html")
    page = text_of(tmp_path / "audit.html")
    verdict = [each["headline"] for each in result.verdict]
    assert in_order(page, "1 requirement failed", "Mean confidence", *verdict, "<img")
    assert in_order(str(result), "1 requirement failed", *verdict)
