"""The report for people: each finding with its source line, a caret and a line of help."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from trueup.diagnostics.finding import Finding, Region, relative_path

_STYLES = {"error": "1;31", "warning": "1;33", "note": "1;36", "frame": "1;34", "help": "1;36", "bold": "1"}
_STYLES |= {"added": "32", "removed": "31"}
_WIDEST_EXCERPT = 200


def wants_colour(stream: TextIO) -> bool:
    """Whether to colour what is written to `stream`, following no-color.org and force-color.org."""
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (stream.isatty() and os.environ.get("TERM") != "dumb")


def printable(text: str) -> str:
    """Escape whatever a terminal would obey instead of showing, line breaks included."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text)


def paint(text: str, style: str, colour: bool) -> str:
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if colour else text


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def render(findings: Iterable[Finding], root: Path, colour: bool = False) -> str:
    """One paragraph per finding, with paths relative to `root`."""
    return "".join(_paragraph(finding, root, colour) + "\n" for finding in findings)


def _paragraph(finding: Finding, root: Path, colour: bool) -> str:
    rule, region = finding.rule, finding.region
    place = printable(relative_path(finding.path, root))
    if region:
        place += f":{region.line}:{region.column}"
    label = paint(f"{rule.code} {rule.name}", rule.level, colour)
    first, *more = finding.message.split("\n")
    lines = [f"{paint(place, 'bold', colour) + ': ' if place else ''}{label}: {printable(first)}"]
    gutter = " " * len(str(region.line)) if region else " "
    lines += [f" {gutter} | {printable(line)}" for line in more]
    if region and finding.source_line:
        excerpt, carets = _underline(finding.source_line, region)
        lines.append(f"{paint(f' {region.line} |', 'frame', colour)} {excerpt}")
        lines.append(f"{paint(f' {gutter} |', 'frame', colour)} {paint(carets, rule.level, colour)}")
    if finding.advice:
        flags = "" if not finding.fix else " (--fix)" if finding.fix.safe else " (--fix --unsafe-fixes)"
        lines.append(f" {gutter} {paint('= help:', 'help', colour)} {printable(finding.advice)}{flags}")
    return "\n".join(lines) + "\n"


def _underline(line: str, region: Region) -> tuple[str, str]:
    start = region.column - 1
    end = region.end_column - 1 if region.end_line == region.line else len(line.rstrip())
    before, marked, after = line[:start], line[start:end], line[end:].rstrip()
    if len(before) > _WIDEST_EXCERPT:
        before = "..." + before[-40:]
    if len(marked) > _WIDEST_EXCERPT:
        marked, after = marked[:_WIDEST_EXCERPT], "..."
    if len(after) > _WIDEST_EXCERPT:
        after = after[:40] + "..."
    before, marked, after = (printable(part.replace("\t", "    ")) for part in (before, marked, after))
    return before + marked + after, " " * _width(before) + "^" * max(1, _width(marked))


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
