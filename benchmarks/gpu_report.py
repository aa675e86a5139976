"""What `gpu_check` has found so far, as a Markdown page that names the best defaults."""

import dataclasses
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.deadline import NOT_REACHED, Missing
from benchmarks.workload import table_head, table_row

PYTORCH = "PyTorch"
_NEAR_THE_BEST = 1.1


class Cell(NamedTuple):
    """A timing. Its `lowering` may be `PYTORCH`."""

    network: str
    lowering: str
    dtype: str
    members: int


class Check(NamedTuple):
    """`passed` is None for a check that did not get to its end."""

    name: str
    passed: bool | None
    found: str


@dataclasses.dataclass
class Findings:
    """What has been checked and timed.

    Attributes:
      doubtful: each (network, lowering, dtype) whose check failed or was not finished.
      seconds: of a step, for each cell.
    """

    heading: str
    networks: Sequence[str]
    lowerings: Sequence[str]
    dtypes: Sequence[str]
    members: Sequence[int]
    checks: list[Check] = dataclasses.field(default_factory=list)
    doubtful: set[tuple[str, str, str]] = dataclasses.field(default_factory=set)
    seconds: dict[Cell, float | Missing] = dataclasses.field(default_factory=dict)

    @property
    def exit_status(self) -> int:
        results = [check.passed for check in self.checks]
        return 1 if False in results else 3 if None in results else 0

    def page(self) -> str:
        words = {True: "passed", False: "**FAILED**", None: "**not finished**"}
        checks = [(check.name, words[check.passed], check.found) for check in self.checks]
        parts = ["# Device check", self.heading, _table(("check", "result", "found"), checks)]
        for network in self.networks:
            parts += [
                f"## `{network}`: milliseconds for a step of all members",
                self._times(network),
            ]
            parts.append("\n".join(f"- {line}" for line in self._conclusions(network)))
        return "\n\n".join(parts) + "\n"

    def _times(self, network: str) -> str:
        def text(cell: Cell) -> str:
            found = self.seconds.get(cell, NOT_REACHED)
            return found.reason if isinstance(found, Missing) else f"{1000 * found:,.2f}"

        columns = [*self.lowerings, PYTORCH]
        rows = [
            (dtype, members, *(text(Cell(network, each, dtype, members)) for each in columns))
            for dtype in self.dtypes
            for members in self.members
        ]
        return _table(("dtype", "members", *columns), rows)

    def _conclusions(self, network: str) -> Iterator[str]:
        timed = {
            cell: seconds
            for cell, seconds in self.seconds.items()
            if cell.network == network and not isinstance(seconds, Missing)
        }
        ours = {
            cell: seconds
            for cell, seconds in timed.items()
            if cell.lowering != PYTORCH and cell[:3] not in self.doubtful
        }
        if not ours:
            yield "Nothing was timed that could be a default."
            return
        lowering, dtype = _fastest(ours)
        line = {c.members: s for c, s in ours.items() if (c.lowering, c.dtype) == (lowering, dtype)}
        cheapest = min(seconds / members for members, seconds in line.items())
        enough = min(n for n, seconds in line.items() if seconds / n <= _NEAR_THE_BEST * cheapest)
        yield (
            f"Best defaults among the cells timed: `model.lowering={lowering}`, "
            f"`train.dtype={dtype}`, `ensemble.members_per_device={enough}` (the fewest members "
            "within a tenth of the best time a member)."
        )
        if {1, 8} <= set(line):
            ratio = line[8] / line[1]
            verdict = "met" if ratio <= 3 else "missed"
            yield f"With those, 8 members take the time of {ratio:.1f}: the aim of 3 is {verdict}."
        else:
            yield "Whether 8 members take the time of 3 was not measured."
        rival = {n: timed.get(Cell(network, PYTORCH, dtype, n)) for n in sorted(line)}
        if leads := [f"{theirs / line[n]:.2f} for {n}" for n, theirs in rival.items() if theirs]:
            yield f"PyTorch's time over ours, by members: {', '.join(leads)}."


def _fastest(seconds: dict[Cell, float]) -> tuple[str, str]:
    """The (lowering, dtype) whose times, over the best for as many members, have the least mean."""
    ratios: dict[tuple[str, str], list[float]] = {}
    for cell, own in seconds.items():
        best = min(each for other, each in seconds.items() if other.members == cell.members)
        ratios.setdefault((cell.lowering, cell.dtype), []).append(own / best)
    return min(ratios, key=lambda pair: statistics.geometric_mean(ratios[pair]))


def _table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return "\n".join([table_head(*columns), *(table_row(*row) for row in rows)])
