"""The small reports for programs: a JSON list, and GitHub's workflow commands."""

from __future__ import annotations

import json
from collections.abc import Container, Iterable
from pathlib import Path

from trueup.diagnostics.finding import Finding, for_whole_file, relative_path

_GITHUB_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_DATA_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _DATA_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def render_json(findings: Iterable[Finding], root: Path, fixable: Container[Finding]) -> str:
    """One list. `fixable` says whether adding `--fix` to the same command repairs the finding."""
    rows = [
        {
            "code": finding.rule.code,
            "rule": finding.rule.name,
            "message": finding.message,
            "path": relative_path(finding.path, root),
            **({"cell": finding.cell.cell} if finding.cell else {}),
            "line": finding.region.line if finding.region else None,
            "column": finding.region.column if finding.region else None,
            "symbol": finding.symbol,
            "name": finding.name,
            "fixable": finding in fixable,
            "help": finding.advice,
        }
        for finding in findings
    ]
    return json.dumps(rows, indent=2) + "\n"


def render_github(findings: Iterable[Finding], root: Path) -> str:
    return "".join(_annotation(for_whole_file(finding), root) for finding in findings)


def _annotation(finding: Finding, root: Path) -> str:
    properties: dict[str, object] = {"title": f"trueup {finding.rule.code} ({finding.rule.name})"}
    if finding.path:
        properties["file"] = relative_path(finding.path, root)
    if region := finding.region:
        properties |= {"line": region.line, "endLine": region.end_line}
        if region.line == region.end_line:  # GitHub takes columns only within one line
            properties |= {"col": region.column, "endColumn": region.end_column}
    listed = ",".join(f"{key}={str(value).translate(_PROPERTY_ESCAPES)}" for key, value in properties.items())
    message = "\n".join(filter(None, [finding.message, finding.advice]))
    return f"::{_GITHUB_LEVELS[finding.rule.level]} {listed}::{message.translate(_DATA_ESCAPES)}\n"
