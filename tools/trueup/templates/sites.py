"""Find the statements that stamp out functions, and report each with its expansion or the reason that it stays."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from trueup.analysis.scopes import Binding, Scope, Source
from trueup.editing.edits import Repair
from trueup.engine.checker import Context, Problem
from trueup.syntax.nodes import Function as Def
from trueup.syntax.nodes import last_name, parameters
from trueup.templates import decorators, partials
from trueup.templates.expansion import Expansion
from trueup.templates.rules import HIDDEN_FUNCTION, STORING_WORD, TEMPLATED_FUNCTION
from trueup.templates.text import brief, colon_after, last_line
from trueup.templates.tracer import Tracer
from trueup.templates.uses import Uses
from trueup.templates.values import Function, Install, Partial, Refusal, Stamped, Value, is_made, layers
from trueup.templates.writer import Writer

_MAX_TEMPLATE_LINES = 40
_MAX_PARAMETERS = 8


def problems(source: Source, context: Context, uses: Uses) -> Iterator[Problem]:
    explains = context.options["explain"]
    tracers: dict[ast.stmt, Tracer] = {}
    for scope, statement in _import_time_statements(source.scope, source.tree.body):
        is_selected = _is_assignment(statement) and context.enabled(TEMPLATED_FUNCTION)
        if is_selected or _reaches_a_store(uses, scope, statement):
            tracers[statement] = Tracer(uses, statement, scope)
            tracers[statement].run()
    for statement, tracer in tracers.items():
        is_assignment = _is_assignment(statement)
        rule = TEMPLATED_FUNCTION if is_assignment else HIDDEN_FUNCTION
        made = [install for install in tracer.trace.installs if is_made(install.value)]
        if not context.enabled(rule) or not (made or (tracer.trace.executes and not is_assignment)):
            continue
        if is_assignment and not all(_is_templated(tracer, install.value) for install in made):
            continue
        repair, advice = _outcome(tracer, tracers, is_assignment)
        if is_assignment and not repair and not explains:
            continue
        if isinstance(statement, ast.Expr) and not repair and made and all(map(_replaces_a_def, made)):
            continue
        names = list(dict.fromkeys(install.name for install in made if install.name))
        start, end = source.span(statement)
        if isinstance(statement, ast.For):
            end = colon_after(source, source.span(statement.iter)[1])
        lines = range(statement.lineno, last_line(statement) + 1)
        symbol = tracer.frame.scope.symbol
        yield Problem(rule(subject=_subject(names)), (start, end), symbol, "".join(names[:1]), repair, advice, lines)


def _import_time_statements(scope: Scope, body: Sequence[ast.stmt]) -> Iterator[tuple[Scope, ast.stmt]]:
    """The loops, calls and assignments that run at most once, when the module is imported."""
    for statement in body:
        match statement:
            case ast.For() | ast.Expr(ast.Call() | ast.ListComp()) | ast.Assign(targets=[ast.Subscript()]):
                yield scope, statement
            case ast.Assign(value=ast.Call() | ast.Tuple()):
                yield scope, statement
            case ast.Assign([ast.Tuple()], ast.ListComp() | ast.GeneratorExp()):
                yield scope, statement
            case ast.ClassDef():
                yield from _import_time_statements(scope.child(statement), statement.body)
            case ast.While() | ast.FunctionDef() | ast.AsyncFunctionDef():
                pass
            case _:
                holders = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
                for holder in holders:
                    for field in ("body", "orelse", "finalbody"):
                        yield from _import_time_statements(scope, getattr(holder, field, ()))


def _is_assignment(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and not isinstance(statement.targets[0], ast.Subscript)


def _reaches_a_store(uses: Uses, scope: Scope, site: ast.stmt) -> bool:
    """Whether `setattr`, `globals` or the like is in a statement, or in a function or variable that it leads to.

    Another module is entered only through a call by a top-level loop or expression, and is not left for a third.
    """
    is_top_level = site.col_offset == 0 and not isinstance(site, ast.Assign)
    pending: list[tuple[Scope, ast.stmt]] = [(scope, site)]
    seen: set[ast.AST] = {site}
    while pending:
        scope, statement = pending.pop()
        if STORING_WORD.search(scope.source.segment(statement)):
            return True
        for binding in _named_in(uses, scope, statement, may_leave=is_top_level and statement is site):
            if binding.statement not in seen and isinstance(
                binding.statement, Def | ast.Assign | ast.AnnAssign | ast.ImportFrom
            ):
                seen.add(binding.statement)
                pending.append((binding.scope, binding.statement))
    return False


def _named_in(uses: Uses, scope: Scope, statement: ast.stmt, may_leave: bool) -> Iterator[Binding]:
    """The bindings of the names that a statement reads, and the methods and imported functions it calls."""
    has_word = uses.has_storing_word(scope.source)
    for node in ast.walk(statement) if has_word or may_leave else ():
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            yield from scope.lookup(node.id)
        elif isinstance(node, ast.Call):
            root = node.func
            while isinstance(root, ast.Attribute):
                root = root.value
            is_own = isinstance(root, ast.Name) and any(
                isinstance(found.node, ast.ClassDef) for found in scope.lookup(root.id)
            )
            if is_own or (may_leave and not last_name(node).lstrip("_")[:1].isupper()):
                target = uses.names.resolve_one(node.func, scope)
                if isinstance(target, Binding) and (may_leave or target.scope.source is scope.source):
                    yield target


def _replaces_a_def(install: Install) -> bool:
    """Whether grep finds the name all the same, as it does where a helper wraps the methods of a class."""
    return bool(install.owner and install.name in install.owner.functions)


def _is_templated(tracer: Tracer, value: Value) -> bool:
    """Whether an assigned value comes from a factory or partial, and is not an object that merely holds a function."""
    if not isinstance(value, Stamped):
        return False
    wrappers, base = layers(value)
    written_here = [wrapper for wrapper in wrappers if not _decorates(base, wrapper.decorator)]
    if not all(decorators.is_known(tracer.uses, wrapper.decorator) for wrapper in written_here):
        return False
    return isinstance(base, Partial) or base.frame is not tracer.frame


def _decorates(base: Function | Partial, decorator: object) -> bool:
    """Whether a decorator is written above the template, where it is plainly meant as one."""
    ref = decorators.reference(decorator)  # type: ignore[arg-type]
    written = getattr(base.node, "decorator_list", []) if isinstance(base, Function) else []
    return any(ref and ast.unparse(getattr(node, "func", node)) == ref.dotted for node in written)


def _outcome(tracer: Tracer, tracers: dict[ast.stmt, Tracer], is_assignment: bool) -> tuple[Repair | None, str]:
    try:
        if tracer.trace.executes:
            raise Refusal("the source that `exec` runs is not expanded; write the definitions by hand")
        expansion = Expansion(tracer, tracers)
        if is_assignment:
            _check_worthwhile(tracer, expansion)
        edits = expansion.edits()
    except Refusal as refusal:
        return None, f"it stays: {refusal}"
    except RecursionError:
        return None, "it stays: the template is nested too deeply"
    doubts = expansion.doubts
    if is_assignment:
        doubts.append("a `def` has another name and type than the function that was assigned")
    advice = f"the fix is unsafe: {doubts[0]}" if doubts else ""
    return Repair("Write plain definitions", tuple(edits), safe=not doubts), advice


def _check_worthwhile(tracer: Tracer, expansion: Expansion) -> None:
    """An assignment is visible as it is, so it is expanded only where a maintainer would prefer the `def`."""
    trace, source = tracer.trace, tracer.frame.scope.source
    for factory in trace.factories:
        name = getattr(factory.node, "name", "@")
        if any(tracer.uses.is_written_with_at(name, file) for file in (source, factory.source)):
            raise Refusal(f"`{name}` is a decorator, whose code should not be copied")
    for step in trace.steps:
        if not isinstance(step, tuple):
            raise Refusal(f"its factory also runs {brief(step.node)}")
        if not isinstance(step.value, Stamped):
            raise Refusal(f"`{step.name}` is not a function")
        if _replaces_a_def(step) and any(ref.dotted == step.name for ref in trace.references):
            raise Refusal(f"it decorates `{step.name}`, which has a `def` already")
        wrappers, base = layers(step.value)
        if isinstance(base, Partial):
            _check_partial(base, str(step.name), expansion.writer_for(tracer.frame.scope))
            continue
        node = base.node
        if last_line(node) - node.lineno >= _MAX_TEMPLATE_LINES:
            raise Refusal(f"its template is longer than {_MAX_TEMPLATE_LINES} lines, too long to copy")
        wraps = any("wraps" in getattr(decorators.reference(wrapper.decorator), "dotted", "") for wrapper in wrappers)
        if wraps and isinstance(node, Def) and node.args.vararg and len(parameters(node.args)) <= 3:
            raise Refusal("its factory is a decorator, whose code should not be copied")


def _check_partial(partial: Partial, name: str, writer: Writer) -> None:
    if not (template := partials.template_of(writer, partial)):
        raise Refusal("the signature of the partial's function is not known")
    if writer.evaluator.uses.is_written_with_at(name, writer.destination.source):
        raise Refusal(f"`{name}` only presets the options of a decorator")
    if len(parameters(template.node.args)) - len(partial.arguments) > _MAX_PARAMETERS:
        raise Refusal(f"its `def` would repeat more than {_MAX_PARAMETERS} parameters")


def _subject(names: list[str]) -> str:
    quoted = [f"`{name}`" for name in names]
    if len(quoted) > 3:
        quoted[2:] = [f"{len(quoted) - 2} more functions"]
    if len(quoted) == 1:
        return f"{quoted[0]} is"
    return f"{', '.join(quoted[:-1])} and {quoted[-1]} are" if quoted else "functions are"
