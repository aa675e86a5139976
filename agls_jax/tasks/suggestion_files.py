"""The files that `agls suggest` writes: the list to fill in, and the page to label it on."""

from pathlib import Path

from agls_jax.datasets import thumbnails
from agls_jax.datasets.dataset import Split
from agls_jax.files.label_lists import PURPOSE
from agls_jax.files.writing import write_csv
from agls_jax.report import labelling_page
from agls_jax.tasks.suggestions import Suggestions


def page_of(out: Path) -> Path:
    return out.with_suffix(".html")


def write(
    out: Path, listed: Split, found: Suggestions, class_names: tuple[str, ...], purpose: str
) -> Path | None:
    """Writes the list, and its page if there are images to show. Returns that page's path."""
    assert listed.paths is not None
    blank = [None] * len(listed)
    columns = {"path": listed.paths, "label": blank, "suggested": blank, "confidence": blank}
    columns |= {PURPOSE: [purpose] * len(listed)} | found.columns
    rows = list(zip(*columns.values(), strict=True))
    write_csv(out, columns, rows)
    pictures = thumbnails.of(listed, slice(None), labelling_page.thumbnail_side(len(listed)))
    if not any(pictures):
        return None
    labelling_page.write(page_of(out), out.name, columns, rows, pictures, class_names, purpose)
    return page_of(out)
