"""Write the signature and body that stand for a `functools.partial`, and find the uses that would notice."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Iterator
from functools import lru_cache

from trueup.analysis.scopes import Binding, Scope, Source
from trueup.syntax.nodes import Definition, parameters
from trueup.syntax.nodes import Function as Def
from trueup.templates import decorators, definitions
from trueup.templates.calls import Matched, defaults_of
from trueup.templates.copier import Copier
from trueup.templates.definitions import Parts
from trueup.templates.text import (
    ATOM,
    LAMBDA,
    at_least,
    brief,
    indent_unit,
    is_name,
    last_line,
    reindent,
)
from trueup.templates.uses import Uses
from trueup.templates.values import Container, Function, Partial, Ref, Refusal, Unknown, Value, is_immutable
from trueup.templates.writer import COUNTS_FRAMES, Spot, Writer

_COPIED_LINES = 12
_LINE_LENGTH = 88
_MAX_HOPS = 5
_CARRIERS = (ast.Tuple, ast.List, ast.Dict, ast.Subscript, ast.IfExp, ast.BoolOp)
_FIELDS = {"func", "args", "keywords"}
_INSPECTS = {"isinstance", "type", "getattr", "hasattr", "vars", "repr", "str", "isfunction", "isroutine"}
_FIND_FUNCTIONS = ("getmembers", "isfunction", "isroutine", "FunctionType")


def template_of(writer: Writer, partial: Partial) -> Function | None:
    """The function behind a partial, if its signature is known."""
    function, evaluator = partial.function, writer.evaluator
    if isinstance(function, Function):
        return function
    target = evaluator.uses.resolve(function) if isinstance(function, Ref) else None
    if (
        not isinstance(target, Binding)
        or not isinstance(target.node, Def)
        or not decorators.only_check_types(target.node)
    ):
        return None
    assert isinstance(function, Ref)
    if getattr(target.node, "type_params", None) or (target.scope.parent and target.scope is not writer.home):
        return None
    files = target.scope.source, writer.home.source
    for attribute in ("__code__", "__defaults__", "__kwdefaults__"):
        if any(evaluator.uses.store(file, attribute, target.name) for file in files):
            return None
    defaults: dict[ast.AST, Value] = {}
    for node in defaults_of(target.node.args).values():
        value = evaluator.evaluate_earlier(node, target.scope, target.node.lineno)
        shared = Unknown(f"shared state: the default {brief(node)} would no longer be the template's own")
        defaults[node] = value if value and is_immutable(value) else shared
    return Function(target.scope.child(target.node), None, defaults, foreign=True)


def parts_of(writer: Writer, name: str, partial: Partial) -> Parts:
    template = template_of(writer, partial)
    doc = definitions.assigned_docstring(writer, partial)
    if not template:
        return _forwarding(writer, partial, doc)
    node, signature = template.node, template.node.args
    matched = Matched(signature, partial.arguments, partial.keywords)
    if not all(map(is_name, matched.extra_keywords)) or (
        signature.vararg and matched.keywords.keys() - _keyword_only(signature)
    ):
        raise Refusal("no signature takes the same arguments as the partial")
    kept = _parameters(writer, template, matched)
    returns = getattr(node, "returns", None)
    ending = f" -> {definitions.annotation(Copier(writer, template), returns).code}:" if returns else ":"
    unit = indent_unit(writer.destination.source)
    head = _listed([text for text, _ in kept], len(name) + len(ending) + 4, "", unit) + ending
    if _is_copied(template, partial, matched):
        suite = definitions.suite_of(writer, template, matched.positional, doc, None)
        if not doc:  # the template's docstring describes the template
            suite = definitions.without_docstring(suite)
        checkers = [Copier(writer, template).text(part).code for part in getattr(node, "decorator_list", ())]
        if checkers and any(part.annotation for part in parameters(signature) if part.arg in matched.positional):
            writer.destination.doubts.append("the types of the bound values would no longer be checked")
        return Parts(definitions.keyword_of(template), head, suite, checkers if template.foreign else ())
    names = {
        parameter.arg for parameter in parameters(signature)
    } - matched.positional.keys() | matched.extra_keywords.keys()
    passed = [argument for _, argument in kept if argument]
    call = _call(writer, partial, names, passed, unit)
    lines = [*filter(None, [doc]), _delegation(template, call)]
    return Parts(definitions.keyword_of(template), head, "".join(f"\n{unit}{line}" for line in lines))


def _delegation(template: Function, call: str) -> str:
    """The statement that hands over to the template, and makes the new function one of the same kind."""
    if not definitions.is_generator(template):
        return f"return await {call}" if isinstance(template.node, ast.AsyncFunctionDef) else f"return {call}"
    has_result = isinstance(template.node, ast.Lambda) or any(
        isinstance(statement, ast.Return) and statement.value for statement in template.scope.statements
    )
    return f"return (yield from {call})" if has_result else f"yield from {call}"


def _keyword_only(signature: ast.arguments) -> set[str]:
    return {parameter.arg for parameter in signature.kwonlyargs}


def _is_copied(template: Function, partial: Partial, matched: Matched[Value]) -> bool:
    """Whether the new function gets the template's body, as opposed to a call of the template."""
    node, scope = template.node, template.scope
    can_copy = not matched.extra_arguments and not matched.extra_keywords
    can_copy &= all(len(scope.bindings[name]) == 1 for name in matched.positional)
    depends_on_frames = COUNTS_FRAMES.search(scope.source.segment(node))
    cannot_delegate = isinstance(node, ast.AsyncFunctionDef) and definitions.is_generator(template)
    must_copy = isinstance(partial.function, Function) or depends_on_frames or cannot_delegate
    if must_copy and not can_copy:
        raise Refusal("the template can neither be copied nor be called without a difference")
    if must_copy or isinstance(node, ast.Lambda) or scope.parent is not scope.source.scope:
        return can_copy
    body = node.body[ast.get_docstring(node) is not None :] or node.body
    is_short = last_line(node) - body[0].lineno < _COPIED_LINES
    # A keyword that repeats a bound parameter is an error, but a copy would take it for one of `**kwargs`.
    can_copy &= not (node.args.kwarg and any(part.arg in matched.positional for part in node.args.args))
    return can_copy and is_short and node.name.startswith("_") and bool(matched.positional)


def _parameters(writer: Writer, template: Function, matched: Matched[Value]) -> list[tuple[str, str]]:
    """Each part of the new signature, with the argument that passes it on."""
    signature, copier = template.node.args, Copier(writer, template)
    defaults = defaults_of(signature)

    def written(parameter: ast.arg, stars: str = "") -> str:
        text = stars + parameter.arg
        if parameter.annotation:
            text += f": {at_least(definitions.annotation(copier, parameter.annotation), LAMBDA)}"
        default = matched.keywords.get(parameter.arg) or template.defaults.get(defaults.get(parameter.arg, parameter))
        if default and not stars:
            text += (" = " if parameter.annotation else "=") + writer.code(default, writer.early)
        return text

    kept = [(written(part), part.arg) for part in signature.posonlyargs if part.arg not in matched.positional]
    kept += [("/", "")] * bool(kept)
    free = [part for part in signature.args if part.arg not in matched.positional]
    # A parameter that the partial gives by keyword can only be overridden by keyword, and so can those after it.
    split = next((index for index, part in enumerate(free) if part.arg in matched.keywords), len(free))
    kept += [(written(part), part.arg) for part in free[:split]]
    by_keyword = [(written(part), f"{part.arg}={part.arg}") for part in [*free[split:], *signature.kwonlyargs]]
    by_keyword += [
        (f"{key}={writer.code(value, writer.early)}", f"{key}={key}") for key, value in matched.extra_keywords.items()
    ]
    if signature.vararg:
        kept.append((written(signature.vararg, "*"), f"*{signature.vararg.arg}"))
    elif by_keyword:
        kept.append(("*", ""))
    kept += by_keyword
    if signature.kwarg:
        kept.append((written(signature.kwarg, "**"), f"**{signature.kwarg.arg}"))
    return kept


def _forwarding(writer: Writer, partial: Partial, doc: str | None) -> Parts:
    """For a function whose signature is not known."""
    if not all(map(is_name, partial.keywords)) or partial.keywords.keys() & {"args", "kwargs"}:
        raise Refusal("no signature takes the same arguments as the partial")
    unit = indent_unit(writer.destination.source)
    defaults = [f"{key}={writer.code(value, writer.early)}" for key, value in partial.keywords.items()]
    passed = ["*args", *(f"{key}={key}" for key in partial.keywords), "**kwargs"]
    call = _call(writer, partial, {"args", "kwargs", *partial.keywords}, passed, unit)
    lines = [*filter(None, [doc]), f"return {call}"]
    return Parts(
        "def", f"({', '.join(['*args', *defaults, '**kwargs'])}):", "".join(f"\n{unit}{line}" for line in lines)
    )


def _call(writer: Writer, partial: Partial, names: set[str], passed: list[str], unit: str) -> str:
    spot = Spot(True, names.__contains__)
    for value in partial.arguments:
        if isinstance(value, Container) and not is_immutable(value):
            raise Refusal(f"shared state: every call gets the same {value.kind.__name__}")
    callee = at_least(writer.text(partial.function, spot), ATOM)
    arguments = [*(writer.code(value, spot) for value in partial.arguments), *passed]
    return callee + _listed(arguments, len(callee) + len(unit) + len("return "), unit, unit)


def _listed(items: list[str], taken: int, margin: str, unit: str) -> str:
    """Items in parentheses, on one line if they fit."""
    line = f"({', '.join(items)})"
    if taken + len(line) <= _LINE_LENGTH and "\n" not in line:
        return line
    return "(" + "".join(f"\n{margin}{unit}{reindent(item, '', margin + unit)}," for item in items) + f"\n{margin})"


def doubts_about_uses(uses: Uses, home: Scope, name: str) -> list[str]:
    """Who may notice that a module's variable is a function and no longer a partial. Refuses if someone is sure to."""
    source = home.source
    _check_variable(uses, home, name, name, depth=0)
    found: list[tuple[Source, ast.expr]] = [
        (source, node) for node in uses.of(home, name) if isinstance(node.ctx, ast.Load)
    ]
    for other, node in _elsewhere(uses, source, name):
        _check_use(uses, other, node, name, depth=0)
        found.append((other, node))
    places = [
        uses.place(file, node.lineno)
        for file, node in found
        if getattr(next(file.ancestors(node)), "func", None) is not node
    ]
    for word in _FIND_FUNCTIONS:
        places += ["in this file"] * (word in source.text) + [
            f"in {path.name}" for path, _ in uses.neighbours(source, word)
        ]
    return [f"`{name}` would no longer be a partial, which the code {place} may notice" for place in places[:1]]


def _elsewhere(uses: Uses, source: Source, name: str) -> Iterator[tuple[Source, ast.expr]]:
    """What may stand for the variable in other files, other than to be called."""
    word = re.escape(name)
    for path in uses.project.mentions(name):
        text = uses.project.text(path) or ""
        spellings = [name, *re.findall(rf"{word}\s+as\s+(\w+)", text)]
        code = _without_imports(text)
        if not re.search(rf"(?:{'|'.join(spellings)})\b(?!\s*[(=])", code) or not (other := uses.project.load(path)):
            continue
        for node in (node for spelling in spellings for node in uses.occurrences(other, spelling)):
            targets = uses.names.resolve(node, other.scope_of(node))
            is_ours = any(isinstance(target, Binding) and target.scope.source is source for target in targets)
            if is_ours or (name not in source.scope.bindings and targets == [None]):
                yield other, node


@lru_cache(maxsize=32)
def _without_imports(text: str) -> str:
    return re.sub(r"import (?:\([^)]*\)|.*)", "", text)


def _check_variable(uses: Uses, owner: Scope, variable: str, name: str, depth: int) -> None:
    for node in uses.of(owner, variable):
        if isinstance(node.ctx, ast.Load):
            _check_use(uses, owner.source, node, name, depth)


def _receiver(uses: Uses, source: Source, node: ast.expr) -> tuple[Scope, str] | None:
    """The parameter that an argument goes to, if the function is in the project."""
    call = next(outer for outer in source.ancestors(node) if not isinstance(outer, ast.keyword))
    target = uses.names.resolve_one(call.func, source.scope_of(node)) if isinstance(call, ast.Call) else None
    if isinstance(call, ast.Call) and isinstance(target, Binding) and isinstance(target.node, Def):
        with contextlib.suppress(Refusal):
            matched = Matched(target.node.args, call.args, {str(part.arg): part.value for part in call.keywords})
            names = (name for name, argument in matched.named.items() if argument is node)
            return next(((target.scope.child(target.node), name) for name in names), None)
    return None


def _check_use(uses: Uses, source: Source, node: ast.expr, name: str, depth: int) -> None:
    place = uses.place(source, node.lineno)
    introspected = Refusal(f"the partial `{name}` is introspected {place}")
    as_attribute = Refusal(
        f"the partial `{name}` is used as a class attribute {place}, where a function would bind `self`"
    )
    scope = source.scope_of(node)
    match parent := next(source.ancestors(node)):
        case ast.Call(func=callee) if callee is node:
            return
        case ast.Attribute():
            if parent.attr in _FIELDS:
                raise introspected
            return
        case ast.Call(func=ast.Name(callee) | ast.Attribute(attr=callee)) if callee in _INSPECTS:
            raise introspected
        case ast.Call(func=ast.Name("staticmethod")):
            return
    around = next(outer for outer in source.ancestors(node) if not isinstance(outer, _CARRIERS))
    statement = next(outer for outer in source.ancestors(node) if isinstance(outer, ast.stmt))
    if isinstance(scope.node, ast.ClassDef) and not isinstance(statement, Definition):
        raise as_attribute
    if isinstance(around, ast.Assign | ast.AnnAssign):
        for target in around.targets if isinstance(around, ast.Assign) else [around.target]:
            if isinstance(target, ast.Attribute) and ast.unparse(target.value) != "self":
                raise as_attribute
            if isinstance(target, ast.Name) and depth < _MAX_HOPS:
                _check_variable(uses, scope.owner(target.id), target.id, name, depth + 1)
    if isinstance(around, ast.For | ast.comprehension) and isinstance(around.target, ast.Name) and depth < _MAX_HOPS:
        variable = around.target
        _check_variable(uses, source.scope_of(variable).owner(variable.id), variable.id, name, depth + 1)
    if depth < _MAX_HOPS and (receiver := _receiver(uses, source, node)):
        _check_variable(uses, *receiver, name, _MAX_HOPS)
