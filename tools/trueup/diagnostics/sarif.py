"""Findings as a SARIF 2.1.0 log, for code-scanning services and editors."""

from __future__ import annotations

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import quote

from trueup import __version__
from trueup.diagnostics.finding import Finding, Fix, Region, for_whole_file, relative_path, repository_root
from trueup.diagnostics.rule import AnyRule

_Object: TypeAlias = dict[str, Any]

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_FINGERPRINT = "primaryLocationLineHash"  # the only key that GitHub reads
# In a message, braces would be placeholders (section 3.11.5) and brackets could make a link (3.11.6).
_MESSAGE_ESCAPES = str.maketrans({"{": "{{", "}": "}}", "[": "\\[", "]": "\\]"})


def save(findings: Iterable[Finding], destination: Path, *, origin: tuple[str, int]) -> None:
    """Write a log whose every result is in the working directory's repository, since GitHub shows no others.

    Args:
        findings: The results, which may lack a file or lie in an installed library.
        destination: The file to write.
        origin: The path and line that such findings are shown at.
    """
    root = repository_root(Path.cwd()) or Path.cwd()
    path, line = os.path.abspath(origin[0]), origin[1]
    placed = []
    for finding in findings:
        file = Path(finding.path)
        if not file.is_relative_to(root) or "site-packages" in file.relative_to(root).parts:
            where = f" (at {finding.path}:{finding.region.line})" if finding.region else ""
            finding = finding._replace(message=finding.message + where, path=path, region=Region(line, 1, line, 1))
        placed.append(finding)
    destination.write_text(render(placed, root), encoding="utf-8")


def render(findings: Iterable[Finding], root: Path, errors: Sequence[str] = ()) -> str:
    """A log of one run.

    Args:
        findings: The results, in the order to list them.
        root: The repository's root. Files inside it get relative URIs.
        errors: What kept the run from checking everything.
    """
    rules: dict[AnyRule, int] = {}
    occurrences: Counter[str] = Counter()
    results = []
    for finding in map(for_whole_file, findings):
        identity = _identity(finding, root)
        occurrences[identity] += 1
        result: _Object = {
            "ruleId": finding.rule.code,
            "ruleIndex": rules.setdefault(finding.rule, len(rules)),
            "level": finding.rule.level,
            "message": _message("\n".join(filter(None, [finding.message, finding.help]))),
            "locations": _locations(finding, root),
            "partialFingerprints": {_FINGERPRINT: f"{identity}:{occurrences[identity]}"},
        }
        if finding.fix and finding.fix.replacements:
            result["fixes"] = [_fix(finding.fix, _artifact(finding.path, root))]
        results.append(result)
    notifications = [{"level": "error", "message": _message(error)} for error in errors]
    run = {
        "tool": {"driver": {"name": "trueup", "version": __version__, "rules": [_descriptor(rule) for rule in rules]}},
        "invocations": [{"executionSuccessful": not errors, "toolExecutionNotifications": notifications}],
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "results": results,
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _identity(finding: Finding, root: Path) -> str:
    """What stays the same when lines move."""
    parts = [finding.rule.code, relative_path(finding.path, root), finding.symbol, finding.name]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _message(text: str) -> _Object:
    return {"text": text.translate(_MESSAGE_ESCAPES)}


def _descriptor(rule: AnyRule) -> _Object:
    full = _message(rule.description)
    if rule.markdown:
        full["markdown"] = rule.markdown.replace("{", "{{").replace("}", "}}")
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": _message(rule.summary),
        "fullDescription": full,
        "help": _message(rule.help or rule.summary),
        "defaultConfiguration": {"level": rule.level},
    }


def _artifact(path: str, root: Path) -> _Object:
    shown = relative_path(path, root)
    if os.path.isabs(shown):
        return {"uri": Path(path).as_uri()}
    return {"uri": quote(os.fsencode(shown)), "uriBaseId": "%SRCROOT%"}


def _region(region: Region) -> _Object:
    return dict(zip(("startLine", "startColumn", "endLine", "endColumn"), region, strict=True))


def _locations(finding: Finding, root: Path) -> list[_Object]:
    location: _Object = {}
    if finding.path:
        location["physicalLocation"] = {"artifactLocation": _artifact(finding.path, root)}
        location["physicalLocation"]["region"] = _region(finding.region or Region(1, 1, 1, 1))
    if finding.symbol:
        location["logicalLocations"] = [{"fullyQualifiedName": finding.symbol}]
    return [location] if location else []


def _fix(fix: Fix, artifact: _Object) -> _Object:
    # Last first: the result is then the same whether a viewer applies them at once or one by one.
    replacements = [
        {"deletedRegion": _region(region), "insertedContent": {"text": text}}
        for region, text in sorted(fix.replacements, key=lambda replacement: replacement.region)[::-1]
    ]
    return {
        "description": _message(fix.title),
        "artifactChanges": [{"artifactLocation": artifact, "replacements": replacements}],
        "properties": {"safe": fix.safe},
    }
