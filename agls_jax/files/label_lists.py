"""The words of the lists that `agls suggest` writes, a person fills in, and runs and audits read.

A list starts with the columns `path`, `label` and `suggested`. Each row repeats its `purpose`, so
that sorting, cutting or joining lists in a spreadsheet cannot lose it.
"""

PURPOSE, LEARN, CHECK = "purpose", "learn", "check"
SUSPECT_COLUMNS = ("path", "label", "suggested", "score", "flagged")
AS_WRITTEN = "predictions/suspects.csv"  # Beside a run's suspects.csv: its copy, before any edit.
NO_CLASS = "(none)"  # The label of an example that belongs to none of the classes.
