"""What the source checkers print: progress, the report or patch, errors and a summary."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from trueup.diagnostics import text
from trueup.diagnostics.finding import relative_path, repository_root
from trueup.diagnostics.text import paint, plural, printable
from trueup.engine.checker import Change
from trueup.engine.run import Report, Request
from trueup.engine.task import Failure, Outcome

FORMATS = ("text", "concise", "json", "sarif", "github")
_SECONDS_BEFORE_PROGRESS = 0.7


def prepare_streams() -> None:
    """Make printing safe: any character can be written, and a stream that the caller has closed discards its text."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def drop_unwritable() -> None:
    """Discard the text that a full or broken stream still holds, or Python fails on it again at exit."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def complain(message: str) -> None:
    lines = "\n".join(printable(line) for line in message.split("\n"))
    with contextlib.suppress(OSError):  # the exit code still tells
        print(f"{paint('error:', 'error', text.wants_colour(sys.stderr))} {lines}", file=sys.stderr)


def progress(outcomes: Iterator[Outcome], total: int) -> Iterator[Outcome]:
    """Pass the outcomes on, with a bar on the terminal once the run turns out to be long."""
    deadline = time.monotonic() + _SECONDS_BEFORE_PROGRESS
    on_terminal = sys.stderr.isatty()
    for done, outcome in enumerate(outcomes, 1):
        yield outcome
        if on_terminal and done < total and time.monotonic() > deadline:
            from rich.console import Console
            from rich.progress import Progress

            with Progress(console=Console(stderr=True), transient=True) as bar:
                task = bar.add_task(f"Checking {plural(total, 'file')}", total=total, completed=done)
                for later in outcomes:
                    yield later
                    bar.advance(task)


def show(report: Report, request: Request, form: str, statistics: bool) -> None:
    """Print the report. Where standard output carries a patch or the fixed text, the rest goes to standard error."""
    stream = sys.stdout
    if request.mode == "diff":
        stream = sys.stderr
        for change in report.changes:
            _print_patch(change, Path.cwd())
    elif request.mode == "fix" and request.unsaved is not None:
        stream = sys.stderr
        sys.stdout.buffer.write(report.changes[0].after if report.changes else request.unsaved)
    if request.mode != "diff":
        stream.write(_render(report, form, statistics, stream))
    sys.stdout.flush()
    verb = "Would rename" if request.mode == "diff" else "Renamed"
    for file, old, new in sorted(
        {one for change in report.changes for joint in change.joints for one in joint.renames}
    ):
        line = printable(f"{verb} {relative_path(file, Path.cwd())}::{old} to {new}")
        print(line, file=stream if form == "text" else sys.stderr)
    for failure in report.failures:
        complain(_describe(failure, Path.cwd()))
    if form == "text":
        print(_summary(report, request, statistics), file=stream)


def _render(report: Report, form: str, statistics: bool, stream: TextIO) -> str:
    findings, here = report.findings, Path.cwd()
    if statistics:
        from trueup.diagnostics.statistics import render

        return render(findings, [finding for finding in findings if finding in report.fixable], form == "json")
    if form in ("text", "concise"):
        return (text.render if form == "text" else text.render_concise)(findings, here, text.wants_colour(stream))
    from trueup.diagnostics import machine, sarif

    root = repository_root(here) or here
    if form == "sarif":
        return sarif.render(findings, root, [_describe(failure, root) for failure in report.failures])
    return (
        machine.render_json(findings, here, report.fixable) if form == "json" else machine.render_github(findings, root)
    )


def _describe(failure: Failure, root: Path) -> str:
    line = f":{failure.line}" if failure.line else ""
    return f"{printable(relative_path(str(failure.path), root))}{line}: {failure.cause}"


def _summary(report: Report, request: Request, counts_each: bool) -> str:
    shown = [[finding] for finding in report.findings] if counts_each else text.grouped(report.findings)
    parts = []
    if report.changes:
        verb = "would fix" if request.mode == "diff" else "fixed"
        parts.append(f"{verb} {report.fixed:,} in {plural(len(report.changes), 'file')}")
    if report.findings:
        parts.append(plural(len(shown), "finding") + (" left" if report.changes else ""))
    elif not report.changes:
        parts.append("no new findings" if report.baselined else "no findings")
    if report.baselined:
        parts.append(f"{report.baselined:,} {'recorded' if request.write_baseline else 'known'} in the baseline")
    if report.failures:
        parts.append(plural(len(report.failures), "error"))
    summary = f"Checked {plural(report.files, 'file')}: {', '.join(parts)}."
    command = f"trueup {request.checkers[0].name if len(request.checkers) == 1 else 'check'}"
    fixable = sum(not report.fixable.isdisjoint(group) for group in shown)
    unsafe = sum(any(finding.fix for finding in group) for group in shown) - fixable
    if fixable and request.mode == "check":
        summary += f" `{command} --fix` repairs {fixable:,}"
        summary += f", and at least {unsafe:,} more with `--unsafe-fixes`." if unsafe else "."
    elif unsafe:
        summary += f" `{command} --fix --unsafe-fixes` repairs at least {unsafe:,}."
    return summary


def _print_patch(change: Change, root: Path) -> None:
    """Into a pipe go the file's own bytes, so that `git apply` takes the patch."""
    import difflib

    name = os.fsencode(relative_path(str(change.path), root).lstrip("/"))
    end = b"\t" if b" " in name else b""
    before, after = (io.BytesIO(data).readlines() for data in (change.before, change.after))
    lines = difflib.diff_bytes(difflib.unified_diff, before, after, b"a/" + name + end, b"b/" + name + end)
    patch = b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(patch)
        return
    for raw in patch.splitlines():
        line = printable(raw.decode(errors="backslashreplace").expandtabs())
        style = {"+": "added", "-": "removed", "@": "note"}.get(line[:1])
        print(paint(line, style, text.wants_colour(sys.stdout)) if style else line)
