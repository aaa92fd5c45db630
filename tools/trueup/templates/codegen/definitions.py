"""Write the `def` for one traced function. Its lines are indented as if it stood at the margin."""

from __future__ import annotations

import ast
import contextlib
import re
import symtable
import warnings
from collections.abc import Iterator, Mapping

from trueup.analysis.scopes import Binding, Source
from trueup.editing.edits import Declined, splice
from trueup.editing.lines import indent_unit, indentation, line_end, reindent
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import Function, contains, docstring_of, is_generator, last_line, own_nodes, parameters
from trueup.syntax.parser import parse_expression, parse_quietly
from trueup.templates.codegen.copier import VERDICTS, Copier
from trueup.templates.codegen.fragments import at_least, colon_after, docstring, in_place_of, literal
from trueup.templates.codegen.writer import Shadowed, ValueWriter
from trueup.templates.interpreter import decorators
from trueup.templates.interpreter.resolver import names_in
from trueup.templates.safety.moved_code import check_template, is_mangled, is_name
from trueup.templates.values import Abstract, Const, Def, Fragment, Made, Ref, layers

_UP_TO_THE_NAME = re.compile(r"(?:async[\s\\]+)?def[\s\\]+[^\s\\(\[]+")  # `async def fetch`


def write_function(writer: ValueWriter, name: str, function: Def, decorated: Made) -> str:
    signature = _signature(Copier(writer, function))
    suite = write_suite(writer, function, {}, assigned_docstring(writer, function), itself=(name, decorated))
    return f"{keyword_of(function)} {name}{signature}{suite}"


def keyword_of(function: Def) -> str:
    return "async def" if isinstance(function.node, ast.AsyncFunctionDef) else "def"


def write_attributes(writer: ValueWriter, name: str, value: Made) -> str:
    """What follows a definition: the assignments to its attributes that the `def` cannot express."""
    wrappers, base = layers(value)
    writer.events += reversed(wrappers)
    writer.named[value] = name
    only_descriptors = all(decorators.is_descriptor(writer.machine.resolver, w.decorator) for w in wrappers)
    lines = []
    for layer in [*wrappers, base]:
        for attribute, assigned in layer.attributes.items():
            if layer is base and _is_expressed(writer, name, base, attribute, assigned):
                continue
            if layer is not value and attribute in ("__name__", "__qualname__") and only_descriptors:
                if not decorators.is_property(writer.machine.resolver, value):  # which has no use for the name
                    writer.destination.doubts.append(f"the `{attribute}` that `{name}` is given would be dropped")
                continue
            if layer is not value or not is_name(attribute) or is_mangled(attribute):
                raise Declined(f"it sets `{attribute}` on the function before a decorator sees it")
            lines.append(f"{name}.{attribute} = {writer.code(assigned)}")
    return ("\n\n" if writer.home.parent else "\n\n\n") + "\n".join(lines) if lines else ""


def _is_expressed(writer: ValueWriter, name: str, base: Made, attribute: str, value: Abstract) -> bool:
    """Whether the `def` itself gives an attribute this value."""
    match attribute, writer.machine.force(value):
        case "__module__", Ref("__name__", scope, attributes=()):
            return scope is writer.home.source.scope
        case "__name__", Const(text):
            return text == name
        case "__qualname__", Const(text):
            return text in (name, f"{writer.home.symbol}.{name}")
        case "__doc__", Const(None) if isinstance(base, Def):
            return not _has_docstring(base.node)
        case "__doc__", Const(text):
            return isinstance(text, str)
    return False


def _has_docstring(node: ast.AST) -> bool:
    return isinstance(node, Function) and docstring_of(node) is not None


def assigned_docstring(writer: ValueWriter, function: Made) -> str | None:
    value = writer.machine.force(function.attributes.get("__doc__", Const(None)))
    return docstring(value.value) if isinstance(value, Const) and isinstance(value.value, str) else None


def _signature(copier: Copier) -> str:
    """From the opening parenthesis to the colon."""
    node, source = copier.function.node, copier.source
    if isinstance(node, ast.Lambda):
        return f"({copier.lambda_parameters()}):"
    header = _UP_TO_THE_NAME.match(source.text, source.span(node)[0])
    assert header
    edits = [edit for default in copier.function.defaults for edit in copier.edits(default)]
    for annotation in [*(parameter.annotation for parameter in parameters(node.args)), node.returns]:
        if annotation and (copy := write_annotation(copier, annotation)).code != source.segment(annotation):
            edits.append(in_place_of(source, annotation, copy))
    code = splice(source, header.end(), colon_after(source, header.end()), edits)
    return reindent(code, indentation(source, node.lineno), "")


def write_annotation(copier: Copier, node: ast.expr) -> Fragment:
    """The copy of an annotation, in quotes if it cannot be evaluated where it goes."""
    source, destination = copier.source, copier.writer.destination
    here = destination.source
    for part in ast.walk(node):  # import what `"Tensor"` names
        quoted = (
            parse_expression(part.value) if isinstance(part, ast.Constant) and isinstance(part.value, str) else None
        )
        for name in sorted(names_in(source, quoted)) if quoted else ():
            if name in source.scope.bindings and name not in here.scope.bindings:
                with contextlib.suppress(Declined):
                    destination.reach(source, name)
    try:
        copy = copier.fragment(node)
    except Declined:
        if names_in(source, node) & copier.function.captured.keys() or contains(node, ast.Call):
            raise
        return Fragment(ast.unparse(node)) if _has_lazy_annotations(here) else literal(ast.unparse(node), here)
    can_evaluate = isinstance(node, ast.Constant | ast.Name) and destination.is_defined_in_time(copy.code)
    needs_quotes = _has_lazy_annotations(source) and not _has_lazy_annotations(here) and not can_evaluate
    return literal(copy.code, here) if needs_quotes else copy


def _has_lazy_annotations(source: Source) -> bool:
    return any(getattr(found.statement, "module", "") == "__future__" for found in source.scope.lookup("annotations"))


def write_suite(
    writer: ValueWriter,
    function: Def,
    bound: Mapping[str, Abstract],
    doc: str | None,
    itself: tuple[str, Made] | None = None,
) -> str:
    """The body of a template, from just after its colon. `doc` replaces its docstring, and "" removes it."""
    destination = writer.destination
    check_template(function.scope, writer.home, has_bound_values=bool(bound or function.captured))
    if function.scope.source is not destination.source:
        destination.doubts.append(f"its template would be copied out of {function.scope.source.path.name}")
    imports, doubts = len(destination.imports), len(destination.doubts)
    renames: dict[str, str] = {}
    prune = True
    while True:  # again after each local variable that has to be renamed, and once if pruning goes wrong
        del destination.imports[imports:], destination.doubts[doubts:]
        try:
            suite = _suite(Copier(writer, function, bound, renames=renames, itself=itself, prune=prune), doc)
        except Shadowed as shadowed:
            renames[shadowed.name] = _new_name(function, shadowed, renames)
            continue
        names = ", ".join(parameter.arg for parameter in parameters(function.node.args) if parameter.arg not in bound)
        code = f"{keyword_of(function)} _({names}):{suite}\n"
        copy = tree.body[0] if (tree := parse_quietly(code)) else None
        may_have_docstring = doc or (doc is None and _has_docstring(function.node))
        gains_docstring = copy and _has_docstring(copy) and not may_have_docstring
        if gains_docstring and not prune:
            raise Declined("its first statement would become a docstring")
        if not prune or (copy and not gains_docstring and _is_same_kind(writer, function, copy, code)):
            return suite
        prune = False


def _suite(copier: Copier, doc: str | None) -> str:
    node, source = copier.function.node, copier.source
    unit = indent_unit(copier.writer.home.source)
    if isinstance(node, ast.Lambda):
        result = reindent(at_least(copier.fragment(node.body)), "", unit)
        return (f"\n{unit}{doc}" if doc else "") + f"\n{unit}return {result}"
    colon, first = colon_after(source, source.span(node)[0]), node.body[0]
    edits = list(copier.block_edits(node.body))
    if doc is not None and docstring_of(node):
        start, end = source.span(first)
        if not doc and node.body[1:]:  # up to the next comment or statement
            end = len(source.text) - len(source.text[end:].lstrip().removeprefix(";").lstrip())
        edits.append(Edit(start, end, doc or ("" if node.body[1:] else "pass")))
        doc = None
    code, margin = splice(source, colon, line_end(source, last_line(node)), edits), indentation(source, node.lineno)
    if first.lineno == source.line_number(colon - 1):  # `def f(): return 1`
        code = f"\n{unit}" + reindent(code.lstrip(), margin, unit)
    else:
        unit = indentation(source, first.lineno).removeprefix(margin)
        code = reindent(code, margin, "")
    if copier.has_decided_a_branch and parse_quietly(f"def _():{code}"):
        from trueup.templates.codegen.branches import prune  # libcst is slow to load

        code = prune(code, VERDICTS)
    remark, _, rest = code.partition("\n")
    return f"{remark}\n{unit}{doc}\n{rest}" if doc else code


def _local_bindings(function: Def) -> Iterator[Binding]:
    """The variables of a function, and of the scopes inside it."""
    source = function.scope.source
    scopes = {source.scope_of(node) for node in ast.walk(function.node) if isinstance(node, ast.Name)}
    for scope in {*scopes, function.scope} - {function.scope.parent}:
        yield from (binding for bindings in scope.bindings.values() for binding in bindings)


def _new_name(function: Def, shadowed: Shadowed, renames: Mapping[str, str]) -> str:
    """Another name for a local variable. Parameters and class attributes keep theirs, since other code may use it."""
    bindings = [binding for binding in _local_bindings(function) if binding.name == shadowed.name]
    is_private = all(isinstance(b.node, ast.Name) and not isinstance(b.scope.node, ast.ClassDef) for b in bindings)
    if shadowed.name in renames or not bindings or not is_private or contains(function.node, ast.Nonlocal, ast.Global):
        raise shadowed
    name = f"{shadowed.name}_"
    while re.search(rf"\b{name}\b", function.scope.source.text):
        name += "_"
    return name


def _is_same_kind(writer: ValueWriter, function: Def, copy: ast.stmt, code: str) -> bool:
    """Whether the dropped branches took with them no `yield`, no `global`, and no local variable's only binding."""
    if is_generator(copy) != is_generator(function.node) or _declared(copy) != _declared(function.node):
        return False
    with contextlib.suppress(SyntaxError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tables = [symtable.symtable(code, "<template>", "exec").get_children()[-1]]
        for table in tables:  # grows
            tables += table.get_children()
        free = {symbol.get_name() for table in tables for symbol in table.get_symbols() if symbol.is_global()}
        return (free - writer.globals).isdisjoint(binding.name for binding in _local_bindings(function))
    return False


def _declared(function: ast.AST) -> set[str]:
    return {name for node in own_nodes(function) if isinstance(node, ast.Global) for name in node.names}
