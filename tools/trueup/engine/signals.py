"""Stop in good order: `finally` blocks run on SIGTERM as on Ctrl-C, and some steps are not interrupted at all."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Callable, Iterable, Iterator
from typing import Any

_TERMINATING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextlib.contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on a signal that would kill the process, and let it do so after the block."""
    received = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    try:
        with _handling([number for number in _TERMINATING if signal.getsignal(number) is signal.SIG_DFL], interrupt):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


def uninterrupted() -> contextlib.AbstractContextManager[None]:
    """Ignore Ctrl-C and SIGTERM during a short last step, which must be done completely once it has begun."""
    return _handling([signal.SIGINT, *_TERMINATING], signal.SIG_IGN)


@contextlib.contextmanager
def postponed() -> Iterator[None]:
    """Answer Ctrl-C and SIGTERM only after a short step in which Python would swallow the exception, as in a fork."""
    received: list[int] = []
    answered = [number for number in (signal.SIGINT, *_TERMINATING) if callable(signal.getsignal(number))]
    with _handling(answered, lambda number, _: received.append(number)):
        yield
    if received:
        signal.raise_signal(received[0])


def restore_termination() -> None:
    """Undo `termination_as_interrupt` in a process that was forked inside it."""
    for number in _TERMINATING:
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int, Any], None] | signal.Handlers) -> Iterator[None]:
    previous = {}
    try:
        with contextlib.suppress(ValueError):  # only the main thread handles signals
            for number in numbers:
                previous[number] = signal.signal(number, handler)
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old)
