"""The page on which a person labels a list's images, and saves the list. It needs no network."""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from agls_jax.datasets.thumbnails import side_within
from agls_jax.files.label_lists import CHECK, NO_CLASS
from agls_jax.files.writing import atomic
from agls_jax.report.html import render

_PICTURE_BYTES = 15e6  # In all. As text they take a third more.
_SMALLEST_SIDE, _LARGEST_SIDE = 64, 640
_SCRIPTS = ("answers.js", "classes.js", "views.js", "controls.js")


def thumbnail_side(count: int) -> int:
    """The side of a thumbnail, in pixels, on a page of this many images."""
    return min(max(side_within(_PICTURE_BYTES / max(count, 1)), _SMALLEST_SIDE), _LARGEST_SIDE)


def write(
    page_path: str | Path,
    csv_name: str,
    header: Iterable[str],
    rows: Iterable[Iterable[object]],
    thumbnails: Sequence[bytes | None],
    class_names: Sequence[str],
    purpose: str,
) -> None:
    """Writes a page that saves what `write_csv` would, with the column `label` filled in.

    Args:
      page_path: the .html file.
      csv_name: the name under which the browser saves the list.
      header: the list's columns, with `path`, `label` and `suggested` among them.
      rows: its cells, as `write_csv` takes them.
      thumbnails: a JPEG for each row, or None.
      class_names: the choices. There may be none.
      purpose: for a check, suggestions are hidden and no class can be added.
    """
    cells = [[_text(cell) for cell in row] for row in rows]
    pictures = [
        jpeg and base64.b64encode(jpeg).decode() for _, jpeg in zip(cells, thumbnails, strict=True)
    ]
    data = {
        # The browser keeps the answers under this, so they never pass to another list.
        "id": _digest(json.dumps([cells, pictures])),
        "csvName": _text(csv_name),
        "header": [_text(name) for name in header],
        "rows": cells,
        "pictures": pictures,
        "classes": [_text(name) for name in class_names],
        "noClass": NO_CLASS,
        "check": purpose == CHECK,
    }
    style = render("labelling_page.css")
    script = "\n".join(render(f"labelling_{name}") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; img-src data:; style-src 'sha256-{_digest(style)}'; "
        f"script-src 'sha256-{_digest(script)}'; base-uri 'none'; form-action 'none'"
    )
    page = render("labelling_page.html", data=data, style=style, script=script, policy=policy)
    with atomic(page_path) as temporary:
        temporary.write_bytes(page.encode())


def _text(cell: object) -> str:
    return "" if cell is None else str(cell).encode(errors="backslashreplace").decode()


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
