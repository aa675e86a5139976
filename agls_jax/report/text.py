"""Tables, and whole pages, as text for a terminal or a log."""

import sys
import textwrap
from collections.abc import Sequence

from agls_jax.auditing.verdict import Finding
from agls_jax.report.page import Page, Section, Table

_WIDTH = 100
_MOST_ROWS = 30


def printable(text: str) -> str:
    """Keeps users' text from moving the cursor, or from failing in the terminal's encoding."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def _wrap(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def format_table(table: Table, most_rows: int | None = None) -> str:
    """Aligned columns between the table's title and its note. A star follows a marked row."""
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows[:most_rows])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = [str.rjust if numeric else str.ljust for numeric in table.numeric]
    lines = _wrap(table.title)
    for index, row in enumerate(rows, -1):
        cells = (align(c, width) for c, align, width in zip(row, aligns, widths, strict=True))
        lines.append(("  " + "  ".join(cells) + " *" * (index in table.marked)).rstrip())
    if hidden := len(table.rows) - len(rows) + 1:
        lines.append(f"  ... and {hidden:,} more rows")
    return "\n".join(lines + _wrap(table.note, "  "))


def _format_findings(findings: Sequence[Finding]) -> str:
    return "\n".join(
        line
        for finding in findings
        for line in (*_wrap(finding["headline"]), *_wrap(finding["detail"], "    "))
    )


def _format_section(section: Section) -> list[str]:
    parts = ["\n".join(line for text in section.text for line in _wrap(text))]
    parts.append(_format_findings(section.findings))
    parts += [format_table(table, _MOST_ROWS) for table in section.tables if not table.folded]
    body = "\n\n".join(filter(None, parts))
    return [f"{section.title.upper()}\n{body}"] if body else []


def format_page(page: Page) -> str:
    """All of a page but its tiles, its plots, its galleries and its folded tables."""
    verdict = _format_findings([*page.alerts, *page.findings])
    parts = ["\n".join(_wrap(page.title) + _wrap(page.subtitle)), verdict]
    parts += [text for section in page.sections for text in _format_section(section)]
    return "\n\n".join(filter(None, parts))
