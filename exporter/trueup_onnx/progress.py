"""Shows the stages of an export on standard error."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.progress


class Progress:
    """Reports nothing."""

    def stage(self, name: str, total: int | None = None) -> None:
        """End the current stage and begin another, of `total` steps."""

    def advance(self) -> None:
        """Count a step of the current stage."""


class _Lines(Progress):
    def __init__(self) -> None:
        self._start = time.monotonic()

    def stage(self, name: str, total: int | None = None) -> None:
        print(f"[{time.monotonic() - self._start:6.1f} s] {name}", file=sys.stderr, flush=True)


class _Bars(Progress):
    def __init__(self, display: rich.progress.Progress) -> None:
        self._display = display

    def stage(self, name: str, total: int | None = None) -> None:
        for task in self._display.task_ids[-1:]:
            self._display.update(task, total=1, completed=1)
        self._display.add_task(name, total=total)

    def advance(self) -> None:
        self._display.advance(self._display.task_ids[-1])


@contextlib.contextmanager
def reporting(verbose: bool | None) -> Iterator[Progress]:
    """Bars on a terminal unless `verbose` is false; elsewhere a line for each stage, only if it is true."""
    if verbose is False or not (sys.stderr and sys.stderr.isatty()):
        yield _Lines() if verbose else Progress()
        return
    from rich import console, progress

    columns = progress.SpinnerColumn(finished_text="✓"), "{task.description}", progress.BarColumn()
    with progress.Progress(
        *columns,
        progress.TimeElapsedColumn(),
        console=console.Console(file=sys.stderr),
        transient=not verbose,
        redirect_stdout=False,
    ) as display:
        yield _Bars(display)
        for task in display.task_ids[-1:]:
            display.update(task, total=1, completed=1)
