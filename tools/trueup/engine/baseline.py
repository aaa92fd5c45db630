"""The findings that a project has accepted for now. They are known by content, so that lines can move."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from trueup.diagnostics import Finding
from trueup.engine.checker import UsageError

_VERSION = 1

Key = tuple[str, str, str, str]
"""A rule's code, the enclosing symbol, the name at issue, and the marked code's first line."""


def key_of(finding: Finding) -> Key:
    marked = ""
    if region := finding.region:
        marked = finding.source_line[
            region.column - 1 : region.end_column - 1 if region.end_line == region.line else None
        ]
    return finding.rule.code, finding.symbol, finding.name, " ".join(marked.split())[:200]


def is_new(finding: Finding, accepted: Counter[Key]) -> bool:
    """Whether a finding is beyond what was accepted. One that is not uses up its entry."""
    if not accepted or accepted[key := key_of(finding)] <= 0:
        return True
    accepted[key] -= 1
    return False


class Baseline:
    """A baseline file. The paths in it are relative to its folder."""

    def __init__(self, path: Path, must_exist: bool = True) -> None:
        self.path = path
        self._files: dict[str, Counter[Key]] = {}
        try:
            if not must_exist and path.exists() and not path.is_file():  # it is read first, and then replaced
                raise UsageError(f"{path}: cannot write the baseline: not a regular file")
            data = path.read_bytes() if must_exist or path.exists() else b""
            if data or must_exist:
                self._load(json.loads(data))
        except FileNotFoundError:
            raise UsageError(f"{path}: no such baseline; create it with --write-baseline") from None
        except OSError as error:
            raise UsageError(f"{path}: cannot read the baseline: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path}: not a trueup baseline: {error}") from None

    def _load(self, document: object) -> None:
        if not isinstance(document, dict) or "trueup-baseline" not in document:
            raise ValueError("it has no `trueup-baseline` key")
        if not isinstance(version := document["trueup-baseline"], int) or version < _VERSION:
            raise ValueError(f"`trueup-baseline` must be the number of a format, not {version!r}")
        if version > _VERSION:
            raise UsageError(f"{self.path}: baseline format {version} needs a newer trueup")
        if not isinstance(rows := document.get("findings"), list):
            raise ValueError("it has no list of `findings`")
        for row in rows:
            if not isinstance(row, list) or len(row) != 5 or not all(isinstance(part, str) for part in row):
                raise ValueError(f"a finding must be a list of five strings, not {str(row)[:80]}")
            self._files.setdefault(row[0], Counter())[row[1], row[2], row[3], row[4]] += 1

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self.path.parent).replace(os.sep, "/")

    def accepted(self, path: Path) -> Counter[Key]:
        return Counter(self._files.get(self._name(path), ()))

    def record(self, checked: Mapping[Path, frozenset[str]], findings: Iterable[Finding]) -> None:
        """Write the file. Entries stay for files and rules that were not checked, unless the file is gone."""
        from trueup.engine.writing import replace_file

        redone = {self._name(path): codes for path, codes in checked.items()}
        rows = [
            [name, *key]
            for name, keys in self._files.items()
            if (self.path.parent / name).exists()
            for key in keys.elements()
            if key[0] not in redone.get(name, ())
        ]
        rows += [[self._name(Path(finding.path)), *key_of(finding)] for finding in findings]
        lines = ",".join(f"\n    {json.dumps(row)}" for row in sorted(rows))
        try:
            replace_file(self.path, f'{{\n  "trueup-baseline": {_VERSION},\n  "findings": [{lines}\n  ]\n}}\n'.encode())
        except OSError as error:
            raise UsageError(f"{self.path}: cannot write the baseline: {error.strerror}") from None
