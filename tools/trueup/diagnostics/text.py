"""The report for people: each finding with its source line, a caret and a line of help."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable, Sequence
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


def listed(words: Sequence[str]) -> str:
    """`a`, `a and b`, or `a, b and c`."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def grouped(findings: Iterable[Finding]) -> list[list[Finding]]:
    """The findings that are shown as one, such as all the arguments that a docstring leaves out."""
    groups: dict[object, list[Finding]] = {}
    for index, finding in enumerate(findings):
        key = index if finding.group is None else (finding.rule, finding.path, finding.group)
        groups.setdefault(key, []).append(finding)
    return list(groups.values())


def _as_one(group: Sequence[Finding]) -> Finding:
    first, *others = group
    if not others:
        return first
    names = listed([f"`{finding.name}`" for finding in group])
    message = first.rule.group_template.format(names=names, symbol=first.symbol)
    fixed = [finding for finding in group if finding.fix]
    advice = "; ".join(dict.fromkeys(finding.advice for finding in fixed or group))
    return first._replace(message=message, help=advice, fix=fixed[0].fix if fixed else None)


def render(findings: Iterable[Finding], root: Path, colour: bool = False) -> str:
    """One paragraph per finding, with paths relative to `root`."""
    return "".join(_paragraph(_as_one(group), root, colour) + "\n" for group in grouped(findings))


def render_concise(findings: Iterable[Finding], root: Path, colour: bool = False) -> str:
    """One line per finding, as editors read them."""
    return "".join(_headline(_as_one(group), root, colour) + "\n" for group in grouped(findings))


def _headline(finding: Finding, root: Path, colour: bool) -> str:
    place = printable(relative_path(finding.path, root))
    if finding.cell:
        place += f":cell {finding.cell.cell}"
    if finding.region:
        place += f":{finding.region.line}:{finding.region.column}"
    label = paint(f"{finding.rule.code} {finding.rule.name}", finding.rule.level, colour)
    message = printable(finding.message.partition("\n")[0])
    return f"{paint(place, 'bold', colour)}: {label}: {message}" if place else f"{label}: {message}"


def _paragraph(finding: Finding, root: Path, colour: bool) -> str:
    rule, region = finding.rule, finding.region
    lines = [_headline(finding, root, colour)]
    gutter = " " * len(str(region.line)) if region else " "
    lines += [f" {gutter} | {printable(line)}" for line in finding.message.split("\n")[1:]]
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
