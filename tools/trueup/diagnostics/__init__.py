"""Rules and findings, shared by the checkers and the exporter.

The reporters (`text`, `machine`, `sarif`) are modules of their own, so that a run imports only the one it uses.
"""

from trueup.diagnostics.finding import CellPlace, Finding, Fix, Region, Replacement
from trueup.diagnostics.rule import AnyRule, Example, Level, Message, Rule, rule

__all__ = [
    "AnyRule",
    "CellPlace",
    "Example",
    "Finding",
    "Fix",
    "Level",
    "Message",
    "Region",
    "Replacement",
    "Rule",
    "rule",
]
