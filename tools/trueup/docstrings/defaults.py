"""Compare the default that an entry states with the real one. Only plain values are compared."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from trueup.docstrings.functions import parse_annotation
from trueup.docstrings.signature import Parameter

_VALUE = r"""'[^'\n]*'|"[^"\n]*"|[-+]?(?:\d[\d_]*(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?|\([^()\n]*\)|\[[^][\n]*\]|[a-z_]\w*"""
_STATED = re.compile(
    rf"""\b(?:defaults?(?:\s+value)?\s*(?::|=|\s(?:is|to)\s)|(?<=,\s)default\s|(?<=\()default\s|by\s+default\s)
    \s*(?P<ticks>`*)(?P<value>{_VALUE})(?P=ticks)(?=\s*(?:$|[.,;)](?:\s|$|\.|:)))""",
    re.VERBOSE | re.IGNORECASE,
)


class Mismatch(NamedTuple):
    documented: str
    actual: str


def default_mismatch(text: str, parameter: Parameter) -> Mismatch | None:
    """How the one default stated in an entry's text differs from the parameter's."""
    stated = {match["value"]: match for match in _STATED.finditer(text)}
    if len(stated) != 1 or parameter.stars:
        return None
    ((written, match),) = stated.items()
    if "\\" in written:  # escaped for the docstring, for reStructuredText or for both
        return None
    documented = _value(parse_annotation({"true": "True", "false": "False"}.get(written.lower(), written)))
    if parameter.default is None:
        return Mismatch(written, "no default") if documented else None
    actual = _value(parameter.default)
    # None usually stands for a default that is worked out later, and the docstring says which.
    if not actual or actual[0] is None:
        return None
    if isinstance(actual[0], str) and written.lower() == actual[0].lower():
        return None
    if not documented:
        is_choice = isinstance(actual[0], str) and actual[0].isidentifier() and match["ticks"] and written.islower()
        return Mismatch(written, repr(actual[0])) if is_choice else None
    return None if _same(documented[0], actual[0]) else Mismatch(written, ast.unparse(parameter.default))


def _value(node: ast.expr | None) -> tuple[object] | None:
    try:
        return (ast.literal_eval(node),) if node else None
    except (ValueError, TypeError):
        return None


def _same(documented: object, actual: object) -> bool:
    if isinstance(documented, list | tuple) and isinstance(actual, list | tuple):
        return list(documented) == list(actual)
    return documented == actual or (isinstance(documented, str) and documented == str(actual))
