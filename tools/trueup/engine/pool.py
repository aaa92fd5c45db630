"""Inspect many files, on all cores when that pays."""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from trueup.analysis.files import Files
from trueup.analysis.workspace import Workspace
from trueup.engine.checker import AnyChecker, UsageError
from trueup.engine.discovery import project_files
from trueup.engine.inspection import inspect
from trueup.engine.signals import postponed, restore_termination
from trueup.engine.suppression_rules import source_rules
from trueup.engine.task import Outcome, Task

if TYPE_CHECKING:
    from ctypes import c_byte

# Less source than this is checked in the time it takes to start a process.
_BYTES_PER_PROCESS = 400_000
_FILES_PER_BATCH = 24
_RECURSION_LIMIT = 4000 if sys.version_info >= (3, 11) else 2000  # before 3.11, Python frames use the C stack

atexit.register(gc.freeze)  # or the interpreter's last collection walks and frees every tree


class Job(NamedTuple):
    """What all the tasks of one pass share."""

    checkers: Sequence[AnyChecker]
    all_checkers: Sequence[AnyChecker]
    fix: bool


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def inspect_all(tasks: Sequence[Task], job: Job, workspace: Workspace, processes: int) -> Iterator[Outcome]:
    """The outcome of each task, in order."""
    size = 0
    for task in tasks:
        with contextlib.suppress(OSError):
            size += os.path.getsize(task.path)
    processes = min(processes, len(tasks), size // _BYTES_PER_PROCESS, 61)  # Windows allows no more
    if processes <= 1:
        with _tuned_for_trees():
            yield from map(_Worker(job, workspace).inspect, tasks)
        return

    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import RawValue

    from trueup.engine.remote_calls import Server

    server = Server(workspace.search)
    files = workspace.files
    # A flag stops the workers after their current file. Cancelling would wait for whole batches, and a cancelled
    # future can make the pool print a traceback when a signal kills the workers.
    is_over = RawValue("b", False)
    pool = ProcessPoolExecutor(
        processes, initializer=_start_worker, initargs=(job, files.given, files.overlay, server.client, is_over)
    )
    step = max(1, min(_FILES_PER_BATCH, len(tasks) // (4 * processes)))
    try:
        with postponed():
            batches = [pool.submit(_work, tasks[start : start + step]) for start in range(0, len(tasks), step)]
        server.start()  # only now: forking the workers is not safe while a second thread runs
        for batch in batches:
            yield from batch.result()
    except BrokenProcessPool:
        raise UsageError("a worker process was killed, perhaps for lack of memory; try --jobs 1") from None
    finally:
        is_over.value = True
        server.start()  # if Ctrl-C came before that, a worker may be waiting for an answer
        pool.shutdown()
        server.stop()


class _Worker:
    def __init__(self, job: Job, workspace: Workspace) -> None:
        self.job = job
        self.rules = source_rules(job.all_checkers)
        self.workspace = workspace

    def inspect(self, task: Task) -> Outcome:
        outcome = inspect(task, self.job.checkers, self.rules, self.workspace, self.job.fix)
        self.workspace.trim()
        return outcome


@contextlib.contextmanager
def _tuned_for_trees() -> Iterator[None]:
    collecting, limit = gc.isenabled(), sys.getrecursionlimit()
    gc.disable()
    sys.setrecursionlimit(_RECURSION_LIMIT)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if collecting:
            gc.enable()


_worker: _Worker
_is_over: c_byte


def _start_worker(
    job: Job, given: Sequence[Path], overlay: Mapping[str, bytes], search: Callable[..., Any], is_over: c_byte
) -> None:
    import threading

    global _worker, _is_over
    _is_over = is_over
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the main process answers Ctrl-C
    restore_termination()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.disable()
    sys.setrecursionlimit(_RECURSION_LIMIT)
    files = Files(given, project_files)
    files.replace(overlay)
    _worker = _Worker(job, Workspace(files, cache(search)))


def _exit_with_parent() -> None:
    """A main process that is killed cannot shut the pool down, and its workers would wait for tasks for ever."""
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(tasks: Sequence[Task]) -> list[Outcome]:
    return [_worker.inspect(task) for task in tasks if not _is_over.value]
