"""`self.assertRaises(KeyError, function, argument)` becomes a `with` block, or else pytest's own call form."""

from __future__ import annotations

import ast
import re
from keyword import iskeyword
from typing import TypeAlias

from trueup.analysis.scopes import Scope
from trueup.asserts.assertions import Assertion
from trueup.asserts.rewriting.rewrite import Rewrite
from trueup.asserts.rules.to_pytest.expectation import SEARCHES_NOTES, ExpectedError, own_parameters
from trueup.asserts.safety.handlers import may_catch
from trueup.asserts.safety.side_effects import is_inert, only_reads
from trueup.editing.edits import Declined, Repair
from trueup.editing.lines import line_end
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import contains, identifier, is_literal, last_line, parameters, position

_Argument: TypeAlias = ast.expr | ast.keyword

_LINTED_CALLEES = re.compile(
    r"builtins\.(?:exec|breakpoint|open|\w*(?:Error|Exception|Warning))|(?:io|codecs|gzip|bz2|lzma|tarfile|wave)\.open"
    r"|tempfile\.\w*TemporaryFile|subprocess\.run|datetime\.datetime\.utc(?:now|fromtimestamp)"
)


def convert_call(assertion: Assertion) -> Repair:
    call, own = assertion.call, own_parameters(assertion)
    if len(call.args) <= len(own) and not any(isinstance(argument, ast.Starred) for argument in call.args):
        raise Declined("its context object is not entered here, and other code may rely on its attributes")
    if any(isinstance(argument, ast.Starred) for argument in call.args[: len(own) + 1]):
        raise Declined("its arguments are unpacked with `*` or `**`")
    rewrite = Rewrite(assertion.file, assertion.place, assertion.statement)
    callee, *positional = call.args[len(own) :]
    passed: list[_Argument] = sorted([*positional, *call.keywords], key=position)
    expectation = ExpectedError(assertion, rewrite, call.args[: len(own)], [callee, *passed])
    if any(keyword.arg in own for keyword in call.keywords):
        raise Declined("a keyword argument has the name of one of the method's own parameters")
    early = _evaluated_before_the_block(expectation, callee, passed)
    is_linted = assertion.file.is_idiomatic and expectation.helper == "raises" and _is_linted(rewrite, callee, passed)
    if is_linted and expectation.searches_afterwards:
        raise Declined(SEARCHES_NOTES)
    if is_linted or ((early or not rewrite.has_own_lines) and _can_stay_a_call(expectation, callee, passed)):
        holes = ", ".join(map(rewrite.keep, [expectation.kinds, callee, *passed]))
        match = f".match({rewrite.keep(expectation.pattern)})" if expectation.pattern else ""
        return rewrite.repair(expectation.title, f"{rewrite.module('pytest')}.{expectation.helper}({holes}){match}")
    return _as_block(expectation, [callee, *passed], early)


def _is_linted(rewrite: Rewrite, callee: ast.expr, passed: list[_Argument]) -> bool:
    """Whether linters would report the call if it were written out, as they do `open(path)` and `range(0, n)`."""
    name = rewrite.file.names.qualified(callee, rewrite.values.scope) or ""
    match name.removeprefix("builtins."), passed:
        case ("range", [ast.Constant(0), _]) | ("map", [ast.Lambda(), _]):
            return True
        case "decimal.Decimal", [ast.Constant(float())]:
            return True
    calls_lambda = isinstance(callee, ast.Lambda) and bool(parameters(callee.args))
    return (calls_lambda or bool(_LINTED_CALLEES.fullmatch(name))) and not _clashes_with_pytest(passed)


def _clashes_with_pytest(passed: list[_Argument]) -> bool:
    return any(isinstance(part, ast.keyword) and part.arg in ("func", "match") for part in passed)


def _evaluated_before_the_block(
    expectation: ExpectedError, callee: ast.expr, passed: list[_Argument]
) -> list[_Argument]:
    """The parts that, inside the block, could raise the very exception that it expects."""
    file, values = expectation.rewrite.file, expectation.rewrite.values
    if file.is_idiomatic and expectation.helper == "raises":
        return []
    may_be_missing = expectation.helper == "raises" and not any(
        may_catch(file, expectation.kinds, values.scope, name) for name in ("AttributeError", "UnboundLocalError")
    )
    parts = passed if isinstance(callee, ast.Name) and values.is_callable(callee) else [callee, *passed]
    return [part for part in parts if not is_inert(values, part, may_be_missing=may_be_missing)]


def _can_stay_a_call(expectation: ExpectedError, callee: ast.expr, passed: list[_Argument]) -> bool:
    """pytest's own call form rejects what is not callable, where unittest calls it and may expect the TypeError."""
    values = expectation.rewrite.values
    if expectation.pattern or _clashes_with_pytest(passed):
        return False
    if values.is_callable(callee):
        return True
    if all(isinstance(part, ast.keyword | ast.Starred) for part in passed):
        return False  # given None and no arguments, pytest would check nothing
    return not may_catch(values.file, expectation.kinds, values.scope, "TypeError")


def _as_block(expectation: ExpectedError, parts: list[_Argument], early: list[_Argument]) -> Repair:
    rewrite, pattern = expectation.rewrite, expectation.pattern
    if early and not all(only_reads(rewrite.values, node) for node in (expectation.kinds, pattern) if node):
        raise Declined("its arguments would be evaluated in another order")
    body = f"\t{_call_in_block(rewrite, parts, early)}"
    if pattern and expectation.searches_afterwards:
        if not is_inert(rewrite.values, pattern):
            raise Declined(SEARCHES_NOTES)
        variable = rewrite.variable("excinfo")
        header = f"with {expectation.manager()} as {variable}:"
        return rewrite.repair(expectation.title, header, body, expectation.search(variable))
    if rewrite.file.is_idiomatic and not early and _join_outer_with(expectation):
        return rewrite.repair(expectation.title, body.lstrip())
    return rewrite.repair(expectation.title, f"with {expectation.manager()}:", body)


def _join_outer_with(expectation: ExpectedError) -> bool:
    """If the call is all that a `with` holds, add the manager to that one instead of nesting another."""
    rewrite, source = expectation.rewrite, expectation.rewrite.file.source
    outer, statement = rewrite.values.place.path[-3:-1]
    if not (isinstance(outer, ast.With) and outer.body == [statement]) or "#" in source.segment(outer):
        return False
    colon = line_end(source, outer.lineno) - 1
    if (
        last_line(outer.items[-1].context_expr) > outer.lineno
        or source.text[colon] != ":"
        or source.text.startswith("with (", source.span(outer)[0])
    ):
        return False
    header = source.text[source.line_starts[outer.lineno - 1] : colon]
    rewrite.edits.append(Edit(colon, colon, rewrite.statement_at(f"{header}, ", expectation.manager())[len(header) :]))
    return True


def _call_in_block(rewrite: Rewrite, parts: list[_Argument], early: list[_Argument]) -> str:
    """The call that is expected to raise. The parts that must be evaluated early get variables above the block."""
    callee, *arguments = parts
    if is_literal(callee) or isinstance(callee, ast.List | ast.Tuple | ast.Dict):
        raise Declined("calling a literal is a SyntaxWarning")
    if isinstance(callee, ast.Lambda) and not arguments and _can_inline(callee, rewrite.values.scope):
        looks_useless = not isinstance(callee.body, ast.Call | ast.Subscript | ast.BinOp)
        prefix = f"{rewrite.variable('_')} = " if looks_useless and rewrite.file.is_idiomatic else ""
        return prefix + rewrite.keep(callee.body)
    if rewrite.file.is_idiomatic and not early and (statement := _as_attribute_access(rewrite, parts)):
        return statement
    holes = []
    for index, node in enumerate(parts):
        reads_attribute = node is not callee and not isinstance(node, ast.Lambda) and contains(node, ast.Attribute)
        may_be_changed_later = reads_attribute and any(later in early for later in parts[index:])
        if node not in early and not may_be_changed_later:
            holes.append(rewrite.keep(node))
        elif isinstance(node, ast.keyword) and node.arg:
            holes.append(f"{node.arg}={rewrite.hoist(node.value, node.arg)}")
        elif isinstance(node, ast.keyword | ast.Starred):
            holes.append(_unpacked(rewrite, node))
        else:
            holes.append(rewrite.hoist(node, "argument" if index else "function"))
    return f"{holes[0]}({', '.join(holes[1:])})"


def _as_attribute_access(rewrite: Rewrite, parts: list[_Argument]) -> str:
    """`box.size = 1` for `setattr, box, "size", 1`, and likewise for `getattr`. Nothing for any other call."""
    match parts:
        case [ast.Name() as callee, ast.expr() as owner, ast.Constant(str(name)), *value]:
            is_name = name.isidentifier() and name.isascii() and not iskeyword(name)
            is_mangled = name.startswith("__") and not name.endswith("__")
            has_comment = "#" in rewrite.old_code
            if (
                not is_name
                or is_mangled
                or has_comment
                or owner.lineno != owner.end_lineno
                or contains(owner, ast.Starred)
            ):
                return ""
            match rewrite.values.builtin(callee), value:
                case "getattr", []:
                    return f"{rewrite.variable('_')} = {rewrite.keep(owner)}.{name}"
                case "setattr", [ast.expr() as new] if not isinstance(new, ast.Starred):
                    return f"{rewrite.keep(owner)}.{name} = {rewrite.keep(new)}"
    return ""


def _unpacked(rewrite: Rewrite, node: ast.keyword | ast.Starred) -> str:
    """`*args` or `**kwargs` may move into the block if unpacking it cannot raise."""
    value, values = node.value, rewrite.values
    own = getattr(
        getattr(values.scope.node, "args", None), "kwarg" if isinstance(node, ast.keyword) else "vararg", None
    )
    is_own = isinstance(value, ast.Name) and own and own.arg == value.id
    if is_own or (is_inert(values, value) and values.type_of(value) in ("list", "tuple", "dict")):
        return rewrite.keep(node)
    raise Declined("unpacking its arguments inside the block could raise what the block expects")


def _can_inline(function: ast.Lambda, scope: Scope) -> bool:
    """Whether a lambda's body means the same in the scope around it."""
    if parameters(function.args) or isinstance(scope.node, ast.ClassDef):
        return False
    return not any(
        isinstance(node, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await)
        or (isinstance(node, ast.Call) and identifier(node.func) == "super" and not node.args)
        or (isinstance(node, ast.Name) and node.id in ("eval", "exec"))
        for node in ast.walk(function)
    )
