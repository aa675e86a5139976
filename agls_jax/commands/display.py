"""Shows progress on stderr: a bar on a terminal, and lines with an ETA in a batch log."""

import sys
import textwrap
import time
from typing import Self

from tqdm import tqdm

from agls_jax.progress import Advance, Event, Message
from agls_jax.report import glossary
from agls_jax.wording import count

_SECONDS_BETWEEN_LINES = 30
_FIRST_LINE_AFTER = 2


class Display:
    """A progress callback. The ETA is an upper bound wherever members may stop early."""

    def __init__(self) -> None:
        self._bar: tqdm | None = None
        self._first: Advance | None = None
        self._began = self._next_line = 0.0
        self._eta, self._explained = "?", False
        self.warnings: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close_bar()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Advance):
            self._advance(event)
        elif isinstance(event, Message) and event.level == "warning":
            self.warnings.append(event.text)
            self._write(f"warning: {event.text}")
        elif isinstance(event, Message):
            self._write(event.text)
        elif (row := event.fields)["kind"] == "round" and "next_epsilon" not in row:
            if row["round"]:
                self._write(
                    f"{row['stage']} round {row['round']}: took {row['taken']:,} from the pile, "
                    f"{count(row['epochs'], 'epoch')}"
                )
        elif row["kind"] == "round":
            if not self._explained:
                self._explained = True
                self._write(textwrap.fill(glossary.ROUNDS, 100))
            self._write(
                f"{row['stage']} round {row['round']}: epsilon {row['epsilon']:.3f}, "
                f"{count(row['epochs'], 'epoch')}, hard agreement {row['hard_agreement']:.4f}, "
                f"soft {row['soft_agreement']:.4f}" + (f", ETA {self._eta}" if row["round"] else "")
            )

    def _advance(self, event: Advance) -> None:
        now = time.monotonic()
        if self._first is None or self._first.name != event.name:
            self._first, self._began, self._next_line = event, now, now + _FIRST_LINE_AFTER
            self._close_bar()
            if sys.stderr.isatty():
                shape = "{desc} {percentage:3.0f}%|{bar:20}|{postfix}"
                self._bar = tqdm(desc=event.name, total=1, bar_format=shape, leave=False)
        # Timing starts at the first event, which leaves out compiling and what a resume skipped.
        if (done := event.done - self._first.done) > 0:
            self._eta = tqdm.format_interval(
                (event.total - event.done) * (now - self._began) / done
            )
        status = ", ".join(filter(None, (event.detail, f"ETA {self._eta}")))
        if self._bar is not None:
            self._bar.set_postfix_str(status, refresh=False)
            self._bar.update(min(event.done / event.total, 1) - self._bar.n)
        elif now >= self._next_line:
            self._next_line = now + _SECONDS_BETWEEN_LINES
            self._write(f"{event.name} {event.done / event.total:.0%}: {status}")

    def _write(self, line: str) -> None:
        tqdm.write(line, file=sys.stderr)
        sys.stderr.flush()

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None
