"""Tables of plain values, formatted by their types."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from agls_jax.report.page import MISSING, Table, number

_SMALL = 1e-3


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.1e}" if 0 < abs(value) < _SMALL else number(value)
    return MISSING if value is None else str(value)


def table_of(header: Sequence[str], rows: Iterable[Iterable[Any]], **options: Any) -> Table:
    return Table(header, [[cell(value) for value in row] for row in rows], **options)


def table_of_records(records: Sequence[Mapping[str, Any]], **options: Any) -> Table:
    """A row for each record. A column `NAME_spread` joins `NAME`, after a plus-minus sign."""
    keys = dict.fromkeys(key for record in records for key in record)
    header = [key for key in keys if not key.endswith("_spread")]

    def joined(record: Mapping[str, Any], key: str) -> str:
        spread = record.get(f"{key}_spread")
        if spread is None:
            return cell(record.get(key))
        return f"{number(record[key])} ± {number(spread)}"

    return Table(header, [[joined(each, key) for key in header] for each in records], **options)
