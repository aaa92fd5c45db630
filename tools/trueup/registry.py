"""The checkers and rules that trueup has."""

from __future__ import annotations

from trueup.asserts.checker import AssertsChecker
from trueup.diagnostics import AnyRule
from trueup.docstrings.checker import DocstringsChecker
from trueup.engine import suppression_rules
from trueup.engine.checker import AnyChecker
from trueup.templates.checker import TemplatesChecker

CHECKERS: tuple[AnyChecker, ...] = (DocstringsChecker(), AssertsChecker(), TemplatesChecker())


def rules_by_tool() -> dict[str, tuple[AnyRule, ...]]:
    from trueup.diagnostics import exporter_rules
    from trueup.expect import rules as expect_rules

    groups = {f"trueup {checker.name}": tuple(checker.rules) for checker in CHECKERS}
    groups["trueup check, and each checker"] = suppression_rules.RULES
    return groups | {"trueup expect": tuple(expect_rules.RULES), "trueup_onnx": tuple(exporter_rules.RULES)}
