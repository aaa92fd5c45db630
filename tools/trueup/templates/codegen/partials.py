"""Write the `def` that stands for a `functools.partial`: a copy of a short private function, or else a call."""

from __future__ import annotations

import ast
from typing import NamedTuple

from trueup.analysis.arguments import BoundArguments
from trueup.analysis.scopes import Scope
from trueup.editing.edits import Declined
from trueup.editing.lines import indent_unit, reindent
from trueup.syntax.nodes import Function, defaults_of, docstring_of, is_generator, last_line, parameters
from trueup.syntax.precedence import Precedence
from trueup.templates.codegen.copier import Copier
from trueup.templates.codegen.definitions import assigned_docstring, keyword_of, write_annotation, write_suite
from trueup.templates.codegen.fragments import at_least
from trueup.templates.codegen.writer import Spot, ValueWriter
from trueup.templates.interpreter.calls import default_value
from trueup.templates.interpreter.decorators import only_check_types
from trueup.templates.interpreter.machine import AbstractMachine
from trueup.templates.interpreter.mutations import attribute_store
from trueup.templates.safety.moved_code import COUNTS_FRAMES, is_name
from trueup.templates.values import Abstract, Container, Def, Preset, is_immutable

_COPIED_LINES = 12
_LINE_LENGTH = 88
_NO_SIGNATURE = "no signature takes the same arguments as the partial"


class _Forwarded(NamedTuple):
    """One item of the new signature, and the argument that passes it on. `/` and `*` have none."""

    parameter: str
    argument: str = ""


def template_of(machine: AbstractMachine, partial: Preset, home: Scope) -> Def | None:
    """The function behind a partial, if its signature is known."""
    if isinstance(partial.function, Def):
        return partial.function
    scope = machine.resolver.function(partial.function)
    if not scope or not isinstance(node := scope.node, Function) or scope.parent not in (scope.source.scope, home):
        return None
    changes = [
        (file, name) for file in (scope.source, home.source) for name in ("__code__", "__defaults__", "__kwdefaults__")
    ]
    is_changed = any(attribute_store(machine.resolver, file, node.name, name) for file, name in changes)
    if is_changed or not only_check_types(node) or getattr(node, "type_params", None):
        return None
    template = Def(scope, None, {}, preexisting=True)
    template.defaults = {part: default_value(machine, template, part) for part in defaults_of(node.args).values()}
    return template


def write_partial(writer: ValueWriter, name: str, partial: Preset) -> str:
    template, doc = template_of(writer.machine, partial, writer.home), assigned_docstring(writer, partial)
    unit = indent_unit(writer.home.source)
    opening = f"\n{unit}{doc}\n{unit}" if doc else f"\n{unit}"
    if not template:
        if not all(map(is_name, partial.keywords)) or partial.keywords.keys() & {"args", "kwargs"}:
            raise Declined(_NO_SIGNATURE)
        items = [_Forwarded("*args", "*args"), *_presets(writer, partial.keywords), _Forwarded("**kwargs", "**kwargs")]
        signature = ", ".join(item.parameter for item in items)
        return f"def {name}({signature}):{opening}return {_call(writer, partial, items)}"
    node, copier = template.node, Copier(writer, template)
    bound = BoundArguments(node.args, partial.arguments, partial.keywords)
    if not bound.fits:
        raise Declined("the arguments do not fit the function's parameters")
    # After `f(a, *rest)` has been given `a=1`, no positional argument can be passed.
    blocks_varargs = node.args.vararg and any(part.arg in bound.keywords for part in node.args.args)
    if blocks_varargs or not all(map(is_name, bound.extra_keywords)):
        raise Declined(_NO_SIGNATURE)
    items = _remaining_parameters(copier, bound)
    returns = getattr(node, "returns", None)
    ending = f" -> {write_annotation(copier, returns).code}:" if returns else ":"
    signature = _listed([item.parameter for item in items], len(f"def {name}{ending}"), "", unit)
    header = f"{keyword_of(template)} {name}{signature}{ending}"
    if not _is_copied(template, partial, bound):
        return header + opening + _delegation(template, _call(writer, partial, items))
    # The template's own docstring describes the template, so it is left out.
    suite = write_suite(writer, template, bound.positional, doc or "")
    checkers = [f"@{copier.fragment(part).code}\n" for part in getattr(node, "decorator_list", ())]
    if checkers and any(part.annotation for part in parameters(node.args) if part.arg in bound.positional):
        writer.destination.doubts.append("the types of the bound values would no longer be checked")
    return "".join(checkers if template.preexisting else ()) + header + suite


def _is_copied(template: Def, partial: Preset, bound: BoundArguments[Abstract]) -> bool:
    """Whether the new function gets the template's body, as opposed to a call of the template."""
    node, scope = template.node, template.scope
    is_reassigned = any(len(scope.bindings[name]) > 1 for name in bound.positional)
    can_copy = not bound.extra_arguments and not bound.extra_keywords and not is_reassigned
    is_async_generator = isinstance(node, ast.AsyncFunctionDef) and is_generator(node)
    must_copy = (
        isinstance(partial.function, Def) or is_async_generator or COUNTS_FRAMES.search(scope.source.segment(node))
    )
    if must_copy and not can_copy:
        raise Declined("the template can neither be copied nor be called without a difference")
    if must_copy or isinstance(node, ast.Lambda) or scope.parent is not scope.source.scope:
        return can_copy
    # A keyword that repeats a bound parameter is an error, but a copy would take it for one of `**kwargs`.
    if node.args.kwarg and any(part.arg in bound.positional for part in node.args.args):
        return False
    first = node.body[1] if docstring_of(node) and node.body[1:] else node.body[0]
    is_short = last_line(node) - first.lineno < _COPIED_LINES
    return can_copy and is_short and node.name.startswith("_") and bool(bound.positional)


def _remaining_parameters(copier: Copier, bound: BoundArguments[Abstract]) -> list[_Forwarded]:
    writer, signature = copier.writer, copier.function.node.args
    defaults = {name: copier.function.defaults[node] for name, node in defaults_of(signature).items()} | bound.keywords

    def forwarded(parameter: ast.arg, stars: str = "", by_keyword: bool = False) -> _Forwarded:
        text = name = stars + parameter.arg
        if parameter.annotation:
            text += f": {at_least(write_annotation(copier, parameter.annotation))}"
        if name in defaults:
            text += (" = " if parameter.annotation else "=") + writer.code(defaults[name])
        return _Forwarded(text, f"{name}={name}" if by_keyword else name)

    items = [forwarded(part) for part in signature.posonlyargs if part.arg not in bound.positional]
    if items:
        items.append(_Forwarded("/"))
    free = [part for part in signature.args if part.arg not in bound.positional]
    # A parameter that the partial gives by keyword can only be overridden by keyword, and so can those after it.
    split = next((index for index, part in enumerate(free) if part.arg in bound.keywords), len(free))
    items += map(forwarded, free[:split])
    keyword_only = [forwarded(part, by_keyword=True) for part in [*free[split:], *signature.kwonlyargs]]
    keyword_only += _presets(writer, bound.extra_keywords)
    if signature.vararg or keyword_only:
        items.append(forwarded(signature.vararg, "*") if signature.vararg else _Forwarded("*"))
    return items + keyword_only + ([forwarded(signature.kwarg, "**")] if signature.kwarg else [])


def _presets(writer: ValueWriter, keywords: dict[str, Abstract]) -> list[_Forwarded]:
    return [_Forwarded(f"{key}={writer.code(value)}", f"{key}={key}") for key, value in keywords.items()]


def _call(writer: ValueWriter, partial: Preset, items: list[_Forwarded]) -> str:
    passed = [item.argument for item in items if item.argument]
    local_names = {argument.lstrip("*").partition("=")[0] for argument in passed}
    spot, unit = Spot(True, local_names.__contains__), indent_unit(writer.home.source)
    for value in partial.arguments:
        if isinstance(value, Container) and not is_immutable(value):
            raise Declined(f"shared state: every call gets the same {value.kind.__name__}")
    callee = at_least(writer.fragment(partial.function, spot), Precedence.ATOM)
    arguments = [*(writer.code(value, spot) for value in partial.arguments), *passed]
    return callee + _listed(arguments, len(f"{unit}return {callee}"), unit, unit)


def _delegation(template: Def, call: str) -> str:
    """The statement that hands over to the template, and makes the new function one of the same kind."""
    if not is_generator(template.node):
        return f"return await {call}" if isinstance(template.node, ast.AsyncFunctionDef) else f"return {call}"
    has_result = any(isinstance(statement, ast.Return) and statement.value for statement in template.scope.statements)
    return f"return (yield from {call})" if has_result else f"yield from {call}"


def _listed(items: list[str], taken: int, margin: str, unit: str) -> str:
    """Items in parentheses, on one line if they fit."""
    line = f"({', '.join(items)})"
    if taken + len(line) <= _LINE_LENGTH and "\n" not in line:
        return line
    return "(" + "".join(f"\n{margin}{unit}{reindent(item, '', margin + unit)}," for item in items) + f"\n{margin})"
