"""Show how a file differs from the value that its test now gives."""

from __future__ import annotations

import re
from difflib import unified_diff

from trueup.expect import fileformat

_MOST_CHANGES = 20
_RESET = "\x1b[0m"
_COLOURS = {"-": "\x1b[31m", "+": "\x1b[32m", "@": "\x1b[36m"}
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def changes(before: str, after: str) -> list[str]:
    """Put the difference between two files' contents in words, where there is more to say than a diff does."""
    old_kind, new_kind = fileformat.kind_of(before), fileformat.kind_of(after)
    if old_kind != new_kind:
        return [f"the file holds {visible(old_kind)}, and the value is {new_kind}"]
    if new_kind == "onnx":
        from trueup.expect.onnx_changes import onnx_changes

        found = [visible(change) for change in onnx_changes(before, after)]
        more = len(found) - _MOST_CHANGES
        return found[:_MOST_CHANGES] + [f"and {more} more changes"] * (more > 0)
    if fileformat.has_header(before) and before.partition("\n")[2] == after.partition("\n")[2]:
        if ("no-final-newline" in before.partition("\n")[0]) != ("no-final-newline" in after.partition("\n")[0]):
            return ["only the final newline differs"]
    elif not fileformat.has_header(before):
        body = after.partition("\n")[2] if fileformat.has_header(after) else after
        if fileformat.trimmed(before) == fileformat.trimmed(body.replace(r"\x20", " ")):
            return ["only whitespace at the end of lines differs; an editor or another hook may have changed the file"]
    return []


def diff(before: str, after: str, *, colour: bool, most_lines: int | None = None) -> str:
    lines = list(unified_diff(_lines(before), _lines(after), "expected", "actual", lineterm=""))
    if most_lines is not None and len(lines) > most_lines:
        lines[most_lines:] = [f"... {len(lines) - most_lines} more lines; `trueup expect --review` shows them all"]
    if colour:  # pytest has made the line red already, so each starts with a reset
        return "\n".join(f"{_RESET}{_COLOURS.get(line[:1], '')}{visible(line)}{_RESET}" for line in lines)
    return "\n".join(map(visible, lines))


def visible(text: str) -> str:
    """Escape what would move a terminal's cursor or start a new line."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _lines(content: str) -> list[str]:
    *lines, last = content.split("\n")
    return [*lines, last, r"\ no final newline"] if last else lines
