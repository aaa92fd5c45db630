"""`assertRegex` and its negation."""

from __future__ import annotations

import ast
import re

from trueup.analysis.references import has_match
from trueup.asserts.rewriting.rewrite import Rewrite
from trueup.asserts.rules.to_pytest.registry import condition_for
from trueup.asserts.safety.side_effects import is_inert, only_reads
from trueup.editing.edits import Declined
from trueup.syntax.nodes import identifier


@condition_for("assertRegex", "assertNotRegex")
def _regex(rewrite: Rewrite, method: str, text: ast.expr, pattern: ast.expr) -> str:
    values, source = rewrite.values, rewrite.file.source
    if "regex" in source.scope.bindings and has_match(source, "import regex"):
        raise Declined("the pattern may be one of the `regex` package, which `re.search` rejects")
    search = f"{rewrite.module('re')}.search"
    may_be_empty = not rewrite.file.is_idiomatic and not all(map(_is_not_empty, values.origins(pattern)))
    if method == "assertRegex" and may_be_empty:
        subject = rewrite.keep(text) if is_inert(values, text) else rewrite.hoist(text, "text")
        hole = rewrite.reuse(pattern, "pattern")
        return f"{hole} and {search}({hole}, {subject})"  # `assertRegex` refuses an empty pattern
    may_swap = is_inert(values, text) or is_inert(values, pattern)
    may_swap = may_swap or (rewrite.file.is_idiomatic and (only_reads(values, text) and only_reads(values, pattern)))
    subject = rewrite.keep(text) if may_swap else rewrite.hoist(text, "text")
    call = f"{search}({rewrite.keep(pattern)}, {subject})"
    return f"not {call}" if "Not" in method else call


def _is_not_empty(pattern: ast.expr) -> bool:
    match pattern:
        case ast.Constant(value):
            return bool(value)
        case ast.Call(ast.Attribute(ast.Name("re"), "escape"), [text]):
            return _is_not_empty(text)
        case ast.JoinedStr(parts):
            return any(map(_is_not_empty, parts))
        case ast.BinOp(left, ast.Add(), right):
            return _is_not_empty(left) or _is_not_empty(right)
        case ast.BinOp(ast.Constant(str(template)), ast.Mod()):
            return not template.startswith("%") or bool(re.sub(r"%\S*", "", template))
        case ast.Call(ast.Attribute(ast.Constant(str(template)), "format")):
            return bool(re.sub(r"\{.*\}", "", template))
    return isinstance(pattern, ast.Call) and identifier(pattern.func) == "compile"
