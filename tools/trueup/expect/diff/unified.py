"""Show how a file differs from the value that its test now gives."""

from __future__ import annotations

from collections.abc import Iterator

from trueup.diagnostics.text import printable
from trueup.expect.diff.matching import Difference, differences
from trueup.expect.files import fileformat

_MOST_CHANGES = 20
_MOST_LINES = 200
_MOST_COLUMNS = 200
_CONTEXT_LINES = 3
_CONTEXT_COLUMNS = 60
_RESET = "\x1b[0m"
_COLOURS = {"-": "\x1b[31m", "+": "\x1b[32m", "@": "\x1b[36m"}


def changes(before: str, after: str) -> list[str]:
    """Put the difference between two files' contents in words, where there is more to say than a diff does."""
    before, after = map(fileformat.without_appendix, (before, after))
    old_kind, new_kind = fileformat.kind_of(before), fileformat.kind_of(after)
    if old_kind != new_kind:
        return [f"the file holds {printable(old_kind)}, and the value is {new_kind}"]
    if new_kind == "onnx":
        from trueup.expect.diff.onnx_changes import onnx_changes

        found = [printable(_excerpt(change)) for change in onnx_changes(before, after)]
        if len(found) > _MOST_CHANGES:
            found[_MOST_CHANGES:] = [f"and {len(found) - _MOST_CHANGES} more changes"]
        return found
    if fileformat.has_header(before) and before.partition("\n")[2] == after.partition("\n")[2]:
        if ("no-final-newline" in before.partition("\n")[0]) != ("no-final-newline" in after.partition("\n")[0]):
            return ["only the final newline differs"]
    elif not fileformat.has_header(before):
        body = after.partition("\n")[2] if fileformat.has_header(after) else after
        if fileformat.trimmed(before) == fileformat.trimmed(body.replace(r"\x20", " ")):
            return ["only whitespace at the end of lines differs; an editor or another hook may have changed the file"]
    return []


def diff(before: str, after: str, *, colour: bool, brief: bool = False) -> str:
    """Give a unified diff. A brief one is cut short, and shows a long line only around its first change."""
    before, after = map(fileformat.without_appendix, (before, after))
    if not before.endswith("\n") and not after.endswith("\n"):  # as in most literals; it is no difference then
        before, after = (text and f"{text}\n" for text in (before, after))
    lines = ["--- expected", "+++ actual", *_hunks(_lines(before), _lines(after), brief)]
    if brief and len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"... {len(lines) - _MOST_LINES} more lines; `trueup expect --review` shows them all"]
    lines = ["\t".join(map(printable, line.split("\t"))) for line in lines]
    if colour:  # pytest has made the line red already, so each starts with a reset
        return "\n".join(f"{_RESET}{_COLOURS.get(line[:1], '')}{line}{_RESET}" for line in lines)
    return "\n".join(lines)


def _hunks(old: list[str], new: list[str], brief: bool) -> Iterator[str]:
    def marked(mark: str, lines: list[str], counterparts: list[str]) -> Iterator[str]:
        for index, line in enumerate(lines):
            yield mark + (_excerpt(line, *counterparts[index : index + 1]) if brief else line)

    groups: list[list[Difference]] = []
    for change in differences(old, new):
        if not groups or change.old.start - groups[-1][-1].old.stop > 2 * _CONTEXT_LINES:
            groups.append([])
        groups[-1].append(change)
    for group in groups:
        first, last = group[0], group[-1]
        above, below = min(_CONTEXT_LINES, first.old.start), min(_CONTEXT_LINES, len(old) - last.old.stop)
        old_span = _span(first.old.start - above, last.old.stop + below)
        yield f"@@ -{old_span} +{_span(first.new.start - above, last.new.stop + below)} @@"
        position = first.old.start - above
        for change in group:
            removed, added = old[change.old.start : change.old.stop], new[change.new.start : change.new.stop]
            yield from marked(" ", old[position : change.old.start], [])
            yield from marked("-", removed, added)
            yield from marked("+", added, removed)
            position = change.old.stop
        yield from marked(" ", old[position : position + below], [])


def _span(start: int, stop: int) -> str:
    return str(stop) if stop - start == 1 else f"{min(start + 1, stop)},{stop - start}"


def _excerpt(line: str, counterpart: str = "") -> str:
    """Cut a long line down to the part where it begins to differ from its counterpart."""
    if len(line) <= _MOST_COLUMNS:
        return line
    pairs = enumerate(zip(line, counterpart, strict=False))
    shared = next((index for index, (ours, theirs) in pairs if ours != theirs), min(len(line), len(counterpart)))
    start = max(0, shared - _CONTEXT_COLUMNS)
    rest = len(line) - start - _MOST_COLUMNS
    head = f"[{start:,} characters]..." if start else ""
    return head + line[start : start + _MOST_COLUMNS] + (f"...[{rest:,} characters]" if rest > 0 else "")


def _lines(content: str) -> list[str]:
    *lines, last = content.split("\n")
    return [*lines, last, r"\ no final newline"] if last else lines
