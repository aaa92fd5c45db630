"""Hand small pieces of a file to libcst. Import this only when there is new code to build: libcst is slow to load."""

from __future__ import annotations

import ast

import libcst

# libcst recurses in Python and in Rust; a few thousand levels crash the interpreter.
MAX_DEPTH = 80
MAX_CHARACTERS = 200_000


class Unbuildable(Exception):
    """Why a piece of code cannot be rewritten. Report it as the reason that the code stays."""


def check_size(node: ast.AST, text: str) -> None:
    """Refuse code that libcst would be slow on or crash on. `node` is the `ast` of `text`."""
    level, depth = [node], 0
    while level := [child for parent in level for child in ast.iter_child_nodes(parent)]:
        depth += 1
        # To libcst, `a and b and c` is nested too.
        depth += max((len(child.values) - 2 for child in level if isinstance(child, ast.BoolOp)), default=0)
        if depth > MAX_DEPTH:
            raise Unbuildable(f"it is nested more than {MAX_DEPTH} levels deep")
    if len(text) > MAX_CHARACTERS or _longest_run_of_strings(text) > MAX_DEPTH:
        raise Unbuildable("it is too long to rewrite")


def _longest_run_of_strings(text: str) -> int:
    """Strings that follow each other are one constant to `ast`, but a chain of nodes to libcst."""
    if text.count('"') + text.count("'") < 2 * MAX_DEPTH:
        return 0
    from trueup.syntax.lexer import literals

    longest = run = end = 0
    for literal in literals(text):
        run = (0 if text[end : literal.start].strip(" \t\n\f\\") else run) + (not literal.is_comment)
        longest, end = max(longest, run), literal.end
    return longest


def parse_expression(node: ast.AST, text: str) -> libcst.BaseExpression:
    """Parse the text of an expression. Lines after the first keep their indentation as written."""
    check_size(node, text)
    try:
        return libcst.parse_expression(text)
    except (libcst.ParserSyntaxError, libcst.CSTValidationError, RecursionError) as error:
        raise Unbuildable(f"libcst cannot read it: {str(error).splitlines()[0]}") from None


def parse_module(node: ast.AST, text: str) -> libcst.Module:
    """Parse the text of one or more statements, and make sure that libcst writes it back unchanged."""
    check_size(node, text)
    try:
        module = libcst.parse_module(text)
    except (libcst.ParserSyntaxError, libcst.CSTValidationError, RecursionError) as error:
        raise Unbuildable(f"libcst cannot read it: {str(error).splitlines()[0]}") from None
    if module.code != text:
        raise Unbuildable("libcst would alter its layout")
    return module
