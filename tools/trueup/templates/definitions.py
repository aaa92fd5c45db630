"""Write the `def` for one traced function."""

from __future__ import annotations

import ast
import contextlib
import re
import symtable
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from trueup.analysis.scopes import Scope, Source
from trueup.syntax.nodes import parameters
from trueup.syntax.source import Edit
from trueup.templates import branches, decorators
from trueup.templates.copier import Copier
from trueup.templates.destination import has_lazy_annotations
from trueup.templates.text import (
    LAMBDA,
    at_least,
    colon_after,
    docstring,
    in_place_of,
    indent_unit,
    indentation,
    is_mangled,
    is_name,
    last_line,
    line_end,
    literal,
    parse,
    reindent,
    splice,
)
from trueup.templates.values import Const, Function, Refusal, Stamped, Text, Value, Wrapped
from trueup.templates.writer import READ_THE_FRAME, Shadowed, Writer


class Parts(NamedTuple):
    """A definition without its name and decorators. Its lines are indented as if it stood at the margin."""

    keyword: str
    signature: str
    """From the opening parenthesis to the colon."""
    suite: str
    """What follows the colon."""
    decorators: Sequence[str] = ()
    """The template's own, where they are not among the wrappers."""


def definition(
    writer: Writer, name: str, wrappers: list[Wrapped], base: Stamped, parts: Parts, heads: list[str]
) -> str:
    """Put a definition together, with the assignments to its attributes that a `def` cannot express."""
    lines = [f"@{head}" for head in (*heads, *parts.decorators)]
    lines.append(f"{parts.keyword} {name}{parts.signature}{parts.suite}")
    writer.events += reversed(wrappers)
    writer.named[wrappers[0] if wrappers else base] = name
    later = []
    for index, layer in enumerate([*wrappers, base]):
        for attribute, value in layer.attributes.items():
            if layer is base and _is_expressed(writer, name, base, attribute, value):
                continue
            if index and attribute in ("__name__", "__qualname__") and _only_hold(writer, wrappers):
                continue
            if index or not is_name(attribute) or is_mangled(attribute):
                raise Refusal(f"it sets `{attribute}` on the function before a decorator sees it")
            later.append(f"{name}.{attribute} = {writer.code(value, writer.early)}")
    changed = set() if "__name__" in base.attributes else {"__name__", "__qualname__"}
    if isinstance(base, Function) and base.scope.source is not writer.destination.source:
        changed |= {"__module__", "__globals__"} - base.attributes.keys()
    if writer.evaluator.trace.factories:
        changed |= {"_getframe", "f_back"}
    for wrapper in wrappers:
        if read := decorators.reads(writer.evaluator.uses, wrapper.decorator, changed):
            writer.destination.doubts.append(f"a decorator reads `{read}`, which would change")
    return "\n".join(lines) + ("\n\n" + "\n" * (not writer.home.parent) + "\n".join(later) if later else "")


def _only_hold(writer: Writer, wrappers: list[Wrapped]) -> bool:
    """Whether the decorators have no use for a function's name, so that the name of the `def` will do."""
    refs = [decorators.reference(wrapper.decorator) for wrapper in wrappers]
    return all(ref and writer.evaluator.uses.qualified(ref) in decorators.INERT for ref in refs)


def _is_expressed(writer: Writer, name: str, base: Stamped, attribute: str, value: Value) -> bool:
    """Whether the `def` itself gives an attribute this value."""
    known = writer.evaluator.force(value)
    if not isinstance(known, Const):
        return attribute == "__module__" and getattr(value, "dotted", "") == "__name__" and _is_here(writer, value)
    if attribute == "__qualname__":
        return known.value in (name, f"{writer.home.symbol}.{name}")
    if attribute == "__doc__" and known.value is None and isinstance(base, Function):
        return isinstance(base.node, ast.Lambda) or ast.get_docstring(base.node) is None
    return known.value == name if attribute == "__name__" else attribute == "__doc__" and isinstance(known.value, str)


def _is_here(writer: Writer, value: Value) -> bool:
    return getattr(value, "scope", None) is writer.destination.source.scope


def assigned_docstring(writer: Writer, function: Stamped) -> str | None:
    value = writer.evaluator.force(function.attributes.get("__doc__", Const(None)))
    return docstring(value.value) if isinstance(value, Const) and isinstance(value.value, str) else None


def signature_of(copier: Copier) -> str:
    node, source = copier.function.node, copier.source
    if isinstance(node, ast.Lambda):
        return f"({copier.lambda_parameters()}):"
    start = re.compile(r"(?:async[\s\\]+)?def[\s\\]+[^\s\\(\[]+").match(source.text, source.span(node)[0])
    assert start
    edits: list[Edit] = []
    for part in copier.function.defaults:
        edits += copier.edits(part)
    for annotated in [*(parameter.annotation for parameter in parameters(node.args)), node.returns]:
        if annotated and (text := annotation(copier, annotated)).code != source.segment(annotated):
            edits.append(in_place_of(source, annotated, text))
    code = splice(source, start.end(), colon_after(source, start.end()), edits)
    return reindent(code, indentation(source, node.lineno), "")


def annotation(copier: Copier, node: ast.expr) -> Text:
    """The copy of an annotation, in quotes if it cannot be evaluated where it goes."""
    writer, source = copier.writer, copier.source
    destination = writer.destination
    for part in ast.walk(node) if source is not destination.source else ():
        quoted = parse(part.value) if isinstance(part, ast.Constant) and isinstance(part.value, str) else None
        for name in (name.id for name in ast.walk(quoted or part) if quoted and isinstance(name, ast.Name)):
            if name in source.scope.bindings and name not in destination.source.scope.bindings:
                with contextlib.suppress(Refusal):
                    destination.reach(source, name)
    is_lazy = has_lazy_annotations(destination.source)
    try:
        text = copier.text(node)
    except Refusal:
        names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        if names & copier.function.captured.keys() or any(isinstance(part, ast.Call) for part in ast.walk(node)):
            raise
        return Text(ast.unparse(node), LAMBDA) if is_lazy else literal(ast.unparse(node), writer.quote)
    is_plain = isinstance(node, ast.Constant | ast.Name) and destination.is_defined_in_time(text.code)
    if has_lazy_annotations(source) and not is_lazy and not is_plain:
        return literal(text.code, writer.quote)
    return text


def suite_of(
    writer: Writer, function: Function, bound: Mapping[str, Value], doc: str | None, itself: tuple[str, Stamped] | None
) -> str:
    """The body of a template, from just after its colon."""
    check_movable(writer, function, bool(bound or function.captured))
    if function.scope.source is not writer.destination.source:
        writer.destination.doubts.append(f"its template would be copied out of {function.scope.source.path.name}")
    renames: dict[str, str] = {}
    prune = True
    while True:
        destination = writer.destination
        marks = len(destination.imports), len(destination.doubts)
        try:
            suite = _suite(Copier(writer, function, bound, renames=renames, itself=itself, prune=prune), doc)
        except Shadowed as shadowed:
            renames[shadowed.name] = _new_name(function, shadowed, renames)
        else:
            if not prune and _gains_docstring(function, suite, doc):
                raise Refusal("its first statement would become a docstring")
            if not prune or _keeps_its_nature(writer, function, bound, suite, doc):
                return suite
            prune = False
        del destination.imports[marks[0] :], destination.doubts[marks[1] :]


def without_docstring(suite: str) -> str:
    """A function's body, from just after its colon, without the docstring."""
    code = f"def _():{suite}\n"
    copy = Source(Path(), code.encode())
    node = copy.tree.body[0]
    assert isinstance(node, ast.FunctionDef)
    if ast.get_docstring(node) is None:
        return suite
    start, end = copy.span(node.body[0])
    if len(node.body) == 1:
        return f"{code[:start]}pass{code[end:-1]}".removeprefix("def _():")
    return (code[:start] + code[end:-1].lstrip().removeprefix(";").lstrip()).removeprefix("def _():")


def _suite(copier: Copier, doc: str | None) -> str:
    node, source = copier.function.node, copier.source
    unit = indent_unit(copier.writer.destination.source)
    if isinstance(node, ast.Lambda):
        result = reindent(at_least(copier.text(node.body), LAMBDA), "", unit)
        return (f"\n{unit}{doc}" if doc else "") + f"\n{unit}return {result}"
    colon, first = colon_after(source, source.span(node)[0]), node.body[0]
    edits = branches.block_edits(copier, node.body)
    if doc and ast.get_docstring(node) is not None:
        edits, doc = [*edits, Edit(*source.span(first), doc)], None
    code = splice(source, colon, line_end(source, last_line(node)), edits)
    margin = indentation(source, node.lineno)
    if first.lineno == source.line_number(colon - 1):
        code = f"\n{unit}" + reindent(code.lstrip(), margin, unit)
    else:
        unit = indentation(source, first.lineno).removeprefix(margin)
        code = reindent(code, margin, "")
    remark, _, rest = code.partition("\n")
    return f"{remark}\n{unit}{doc}\n{rest}" if doc else code


def _scopes(scope: Scope) -> Iterator[Scope]:
    source = scope.source
    yield from {source.scope_of(node) for node in ast.walk(scope.node) if isinstance(node, ast.Name)} - {scope.parent}
    yield scope


def _new_name(function: Function, shadowed: Shadowed, renames: Mapping[str, str]) -> str:
    """Another name for a local variable. Parameters keep theirs, since callers may use it."""
    bindings = [binding for scope in _scopes(function.scope) for binding in scope.bindings.get(shadowed.name, ())]
    plain = all(
        isinstance(binding.node, ast.Name) and not isinstance(binding.scope.node, ast.ClassDef) for binding in bindings
    )
    declares = any(isinstance(node, ast.Nonlocal | ast.Global) for node in ast.walk(function.node))
    if shadowed.name in renames or not bindings or not plain or declares:
        raise shadowed
    name = f"{shadowed.name}_"
    while re.search(rf"\b{name}\b", function.scope.source.text):
        name += "_"
    return name


def _keeps_its_nature(
    writer: Writer, function: Function, bound: Mapping[str, Value], suite: str, doc: str | None
) -> bool:
    """Whether the dropped branches took with them no `yield`, no declaration, and no local variable's only binding."""
    node = function.node
    names = ", ".join(parameter.arg for parameter in parameters(node.args) if parameter.arg not in bound)
    code = f"{keyword_of(function)} _({names}):{suite}\n"
    match parse(code):
        case ast.Module([ast.FunctionDef() | ast.AsyncFunctionDef() as copy]):
            if _marks(copy) != _marks(node) or _gains_docstring(function, suite, doc):
                return False
            with contextlib.suppress(SyntaxError), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                free = set(_global_names(symtable.symtable(code, "<template>", "exec").get_children()[-1]))
                return not (free - writer.roots) & {
                    name for scope in _scopes(function.scope) for name in scope.bindings
                }
    return False


def _gains_docstring(function: Function, suite: str, doc: str | None) -> bool:
    node = function.node
    if doc or isinstance(node, ast.Lambda) or ast.get_docstring(node) is not None:
        return False
    match parse(f"def _():{suite}\n"):
        case ast.Module([ast.FunctionDef() as copy]):
            return ast.get_docstring(copy) is not None
    return False


def _marks(node: ast.AST) -> tuple[bool, set[str]]:
    pending, yields, declared = list(ast.iter_child_nodes(node)), False, set()
    while pending:
        part = pending.pop()
        yields |= isinstance(part, ast.Yield | ast.YieldFrom)
        declared |= set(part.names) if isinstance(part, ast.Global) else set()
        if not isinstance(part, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            pending += ast.iter_child_nodes(part)
    return yields, declared


def is_generator(function: Function) -> bool:
    return _marks(function.node)[0]


def _global_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global())
    for child in table.get_children():
        yield from _global_names(child)


def keyword_of(function: Function) -> str:
    return "async def" if isinstance(function.node, ast.AsyncFunctionDef) else "def"


def enclosing_class(scope: Scope | None) -> ast.ClassDef | None:
    while scope and not isinstance(scope.node, ast.ClassDef):
        scope = scope.parent
    return scope.node if scope and isinstance(scope.node, ast.ClassDef) else None


def check_movable(writer: Writer, function: Function, has_values: bool) -> None:
    """Refuse code whose meaning depends on the module, class or frame around it."""
    source = function.scope.source
    is_abroad = source is not writer.destination.source
    changes_class = enclosing_class(function.scope) is not enclosing_class(writer.home)
    for node in ast.walk(function.node):
        match node:
            case ast.Global() | ast.Name("globals" | "eval" | "exec") if is_abroad:
                raise Refusal(f"it uses the globals of {source.path.name}")
            case ast.ImportFrom(level=int(level)) if (
                level and source.path.parent != writer.destination.source.path.parent
            ):
                raise Refusal("it has a relative import, and comes from another package")
            case ast.Call(ast.Name("super"), []) | ast.Name("__class__") if changes_class:
                if enclosing_class(source.scope_of(node)) is enclosing_class(function.scope):
                    raise Refusal("`super()` and `__class__` would mean another class")
            case ast.Call(ast.Name(name), arguments) if has_values and name in READ_THE_FRAME:
                if len(arguments) == (name in ("eval", "exec")) and not source.scope_of(node).lookup(name):
                    raise Refusal(f"`{name}()` would no longer see the bound variables")
            case ast.Attribute(attr="f_locals") if has_values:
                raise Refusal("`f_locals` would no longer hold the bound variables")


def check_written(code: str, may_mangle: bool) -> None:
    """Refuse new code that does not compile cleanly, or whose private names would change their meaning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            tree = ast.parse(code)
            compile(tree, "<template>", "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            raise Refusal(f"its expansion would not compile on this Python: {getattr(error, 'msg', error)}") from None
    for warning in caught:
        if warning.category is SyntaxWarning and "escape" not in str(warning.message):
            raise Refusal(f"Python would warn about a bound value written as a literal: {warning.message}")
    for node in ast.walk(tree) if may_mangle else ():
        names = [getattr(node, field, None) for field in ("id", "attr", "name", "asname")]
        names += [node.arg] if isinstance(node, ast.arg) else node.names if isinstance(node, ast.Global) else []
        for name in names:
            if isinstance(name, str) and is_mangled(name):
                raise Refusal(f"name mangling would change what `{name}` means")
