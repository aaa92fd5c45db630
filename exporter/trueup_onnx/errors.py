"""Refusals: how they are raised, located and reported."""

from __future__ import annotations

import linecache
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec

from trueup.diagnostics import Finding, Region, Rule, exporter_rules, sarif, text
from trueup_onnx.torch_internals import frames

Fields = ParamSpec("Fields")


class Source(NamedTuple):
    """The user's code behind an operator. Any part may be unknown."""

    path: str = ""
    line: int = 0
    module: str = ""
    """The submodule's dotted path, such as `encoder.layers.0`."""


def diagnose(rule: Rule[Fields], /, *args: Fields.args, **fields: Fields.kwargs) -> Finding:
    """Make a finding from a rule and the fields that its signature requires. Give it a place with `located`."""
    return Finding(rule, rule(*args, **fields).text, name=str(fields.get("operator", "")))


def located(finding: Finding, source: Source) -> Finding:
    """The finding with its module path and source line."""
    if source.module:
        first, newline, rest = finding.message.partition("\n")
        finding = finding._replace(message=f"{first} (in module {source.module}){newline}{rest}", symbol=source.module)
    if not source.path or not source.line:
        return finding
    line = linecache.getline(source.path, source.line).rstrip()
    region = Region(source.line, len(line) - len(line.lstrip()) + 1, source.line, len(line) + 1)
    return finding._replace(path=os.path.abspath(source.path), region=region, source_line=line)


def save_sarif(findings: Iterable[Finding], path: str | os.PathLike[str]) -> None:
    """For the `save_sarif` methods. A finding with no line of the user's is shown where they called the method."""
    caller = frames.caller(2)
    sarif.save(findings, Path(path), origin=(caller.f_code.co_filename, caller.f_lineno))


def brief(error: BaseException) -> str:
    """An exception's type and the first line of its message."""
    first = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first[:500]}" if first else type(error).__name__


class ExportError(RuntimeError):
    """Every refusal. `diagnostics` holds all the findings of the run."""

    def __init__(self, *diagnostics: Finding) -> None:
        super().__init__(text.render(diagnostics, Path.cwd()).rstrip())
        self.diagnostics = diagnostics

    def __reduce__(self) -> tuple[Any, ...]:
        return ExportError, (), {"args": self.args}  # rules cannot be pickled, so another process gets only the text

    def save_sarif(self, path: str | os.PathLike[str]) -> None:
        """Write the diagnostics as a SARIF 2.1.0 log."""
        save_sarif(self.diagnostics, path)


class ExportWarning(UserWarning):
    """A finding that does not stop the export."""


def invalid(argument: str, reason: str) -> ExportError:
    return ExportError(diagnose(exporter_rules.invalid_argument, argument=argument, reason=reason))


def ignored(argument: str, reason: str) -> Finding:
    return diagnose(exporter_rules.ignored_argument, argument=argument, reason=reason)


def warn(findings: Iterable[Finding]) -> None:
    """Give each finding as a warning at the line that called the public function."""
    for finding in findings:
        warnings.warn(text.render([finding], Path.cwd()).rstrip(), ExportWarning, stacklevel=3)


class Unsupported(Exception):
    """Raised by a symbolic function for a call that it cannot translate faithfully.

    A function with several results may also return one in place of a result. That is refused only if it is used.

    Args:
        reason: What cannot be expressed.
        opset: The first opset that can express it, if there is one.
    """

    def __init__(self, reason: str, *, opset: int | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.opset = opset
