"""Python's own parser, without its warnings and crashes."""

from __future__ import annotations

import ast
import contextlib
import sys
import warnings

_LONGEST_EXPRESSION = 2000


def parse(code: str) -> ast.Module:
    """Like `ast.parse`. Code that is nested too deeply raises RecursionError."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # invalid escapes and the like are not ours to report
        try:
            if sys.version_info < (3, 11) and len(code) > 30_000:
                # There `ast.parse` crashes on a chain of some 20,000 operators, while `symtable` raises RecursionError.
                import symtable

                with contextlib.suppress(SyntaxError):
                    symtable.symtable(code, "<source>", "exec")
            return ast.parse(code)
        except MemoryError:  # how the parser reports that its own stack is full
            raise RecursionError from None
        except ValueError as error:
            raise SyntaxError(str(error)) from None


def parse_quietly(code: str) -> ast.Module | None:
    """The tree of some code, or None if it has none."""
    try:
        return parse(code)
    except (SyntaxError, RecursionError):
        return None


def parse_expression(text: str) -> ast.expr | None:
    """Text that may be one short expression, such as a quoted annotation or a type in a docstring."""
    match parse_quietly(text.strip()) if len(text) <= _LONGEST_EXPRESSION else None:
        case ast.Module([ast.Expr(expression)]):
            return expression
    return None
