"""A study's records as they are on one test set, so that one table and one page serve every set.

Wherever a record has test figures, its `shifted` has the same figures for each shifted set.
"""

from typing import Any

_OF_THE_TEST_SET = ("shifted", "unseen_accuracy")


def names(records: Any) -> list[str]:
    """Of the shifted sets."""
    if isinstance(records, dict):
        return list(records.get("shifted") or names(list(records.values())))
    return next(filter(None, map(names, records)), []) if isinstance(records, list) else []


def on_test(records: Any) -> Any:
    if isinstance(records, dict):
        return {key: on_test(value) for key, value in records.items() if key != "shifted"}
    return list(map(on_test, records)) if isinstance(records, list) else records


def on_shifted(records: Any, name: str) -> Any:
    if isinstance(records, dict):
        rest = {k: on_shifted(v, name) for k, v in records.items() if k not in _OF_THE_TEST_SET}
        return rest | records.get("shifted", {}).get(name, {})
    return [on_shifted(each, name) for each in records] if isinstance(records, list) else records
