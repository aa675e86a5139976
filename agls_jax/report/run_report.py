"""Writes the page of a run folder, whichever task left it."""

import os
from pathlib import Path

from agls_jax.report.html import write_page
from agls_jax.report.runs import run_page
from agls_jax.report.saved_run import SavedRun
from agls_jax.report.studies import study_page


def write_run_report(
    workdir: str | os.PathLike[str], out: Path | None = None, *, images: bool = True
) -> Path:
    """Writes a run's page from its saved files alone, and returns the page's path.

    The page is the folder's report.html, with its plots in plots/, unless `out` names another.
    Without `images`, it has no thumbnails of the data.
    """
    run = SavedRun.read(workdir)
    if out and out.resolve() == run.folder.report.resolve():
        out = None
    page = study_page(run) if "table" in run.summary else run_page(run)
    page = page if images else page.without_pictures()
    write_page(page, out or run.folder.report, None if out else run.folder.plots)
    if out is None:
        run.folder.note_new_page()
    return out or run.folder.report
