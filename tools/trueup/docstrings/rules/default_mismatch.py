from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.docstrings.parsing.titles import LISTS_ARGUMENTS
from trueup.engine.checker import Problem, check
from trueup.syntax.parser import parse_expression

if TYPE_CHECKING:
    from trueup.docstrings.definition import DocumentedDefinition


_NOT_PLAIN = object()
# A string, number, tuple, list or word.
_VALUE = r"""'[^'\n]*'|"[^"\n]*"|[-+]?(?:\d[\d_]*(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?|\([^()\n]*\)|\[[^][\n]*\]|[a-z_]\w*"""
# "Default: 3", "defaults to `3`." and "(int, default 3)", but not "Defaults to 3 per core".
_STATED_DEFAULT = rf"""(?ix)
    \b(?:defaults?(?:\s+value)?\s*(?::|=|\s(?:is|to)\s)|(?<=,\s)default\s|(?<=\()default\s|by\s+default\s)
    \s*(?P<ticks>`*)(?P<value>{_VALUE})(?P=ticks)(?=\s*(?:$|[.,;)](?:\s|$|\.|:)))"""


@rule(
    "TD006",
    "default-mismatch",
    summary="A documented default is not the real one",
    description="""
        Reads `Default: X`, `Defaults to X`, `default=X` and the like, and compares plain values. A real default of None
        is let pass, because it usually stands for the value that the docstring names. There is no fix, since either
        side may be the wrong one.
        """,
    message="`{name}` is documented with the default {documented}, but has {actual}",
    help="correct the docstring or the default",
    default=False,
    examples=[
        Example(
            bad='''
                def retry(times=5):
                    """Try again.

                    Args:
                        times: How often. Defaults to 3.
                    """
                ''',
            good='''
                def retry(times=5):
                    """Try again.

                    Args:
                        times: How often. Defaults to 5.
                    """
                ''',
        ),
    ],
)
def default_mismatch(*, name: str, documented: str, actual: str) -> None: ...


@check(default_mismatch, trigger=LISTS_ARGUMENTS)
def find(definition: DocumentedDefinition) -> Iterator[Problem]:
    if not (arguments := definition.arguments):
        return
    for name, parameter in arguments.matches():
        entry = arguments.listed.entry_of[name]
        text = f"{arguments.listed.type_of(name)}; {entry.description if len(entry.names) == 1 else ''}"
        stated = {match["value"]: bool(match["ticks"]) for match in re.finditer(_STATED_DEFAULT, text)}
        if len(stated) == 1 and not parameter.stars:
            written, is_code = stated.popitem()
            if actual := _other_default(written, is_code, parameter.default):
                yield from definition.report(default_mismatch(name=name.text, documented=written, actual=actual), name)


def _other_default(written: str, is_code: bool, default: ast.expr | None) -> str | None:
    """The real default, if it is not the one that is written. Only plain values are compared."""
    if "\\" in written:  # escaped for the docstring, for reStructuredText or for both
        return None
    documented = _value(parse_expression({"true": "True", "false": "False"}.get(written.lower(), written)))
    if default is None:
        return None if documented is _NOT_PLAIN else "no default"
    actual = _value(default)
    # None usually stands for a default that is worked out later, and the docstring says which.
    if actual is _NOT_PLAIN or actual is None or (isinstance(actual, str) and written.lower() == actual.lower()):
        return None
    if documented is _NOT_PLAIN:  # one of several strings, written as `mean` without quotes?
        is_choice = isinstance(actual, str) and actual.isidentifier() and is_code and written.islower()
        return repr(actual) if is_choice else None
    if isinstance(documented, list | tuple) and isinstance(actual, list | tuple):
        documented, actual = list(documented), list(actual)
    return None if documented in (actual, str(actual)) else ast.unparse(default)


def _value(node: ast.expr | None) -> object:
    try:
        return ast.literal_eval(node) if node else _NOT_PLAIN
    except (ValueError, TypeError):
        return _NOT_PLAIN
