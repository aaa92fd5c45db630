"""What is asked of every assertion before the converter for its method is called."""

from __future__ import annotations

import ast
import importlib
import pkgutil
from collections.abc import Iterator
from pathlib import Path

from trueup.analysis.references import has_match, uses_of
from trueup.asserts.assertions import Assertion, uses_of_methods
from trueup.asserts.file_context import FileContext
from trueup.asserts.methods import ALIASES
from trueup.asserts.rules.to_pytest.registry import CONVERTERS
from trueup.asserts.safety.handlers import require_unread_message
from trueup.editing.edits import Declined, Repair
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import Function, identifier

for _module in pkgutil.iter_modules([str(Path(__file__).parent)]):  # each declares its converters
    importlib.import_module(f"{__package__}.{_module.name}")

_LOG_CHECKS = ("assertLogs", "assertNoLogs")


def assertions_to_convert(file: FileContext) -> Iterator[Assertion]:
    for assertion in uses_of_methods(file, [*CONVERTERS, *ALIASES, *_LOG_CHECKS]):
        is_borrowed = assertion.method == "assertCountEqual" or not assertion.is_called
        if is_borrowed and identifier(getattr(assertion.attribute.value, "func", None)) == "TestCase":
            continue  # `TestCase().assertCountEqual` is how a plain class does it
        yield assertion
        if name := _local_alias(assertion):
            for use in uses_of(assertion.place.scope, name):
                if use.call and use.call.lineno > assertion.attribute.lineno:
                    yield Assertion(file, use.parent, assertion.attribute)


def convert(assertion: Assertion) -> Repair:
    file, place = assertion.file, assertion.place
    if not assertion.is_called:
        return _remove_local_alias(assertion)
    if assertion.method in _LOG_CHECKS:
        raise Declined("pytest's `caplog` is a fixture; `--drop-testcase --unsafe-fixes` converts it with its class")
    if not file.pytest.rewrites_asserts and not _keeps_a_hierarchy(assertion):
        raise Declined(f"pytest would show no values in this module; {_how_to_get_values(file)}")
    hierarchy = assertion.require_standard()
    file.require_no_introspection(place)
    hierarchy.require_unchanged("failureException")
    require_unread_message(file, place)
    match assertion.call.args:
        case [ast.Constant(value), *_] if file.is_idiomatic and assertion.method == "assertTrue" and not value:
            return CONVERTERS["fail"](assertion)
    return CONVERTERS[assertion.method](assertion)


def _keeps_a_hierarchy(assertion: Assertion) -> bool:
    """Whether it is in a helper of a shared base, for whose sake every subclass would keep TestCase."""
    file, method = assertion.file, assertion.place.outermost_function
    if not method or not file.options["drop-testcase"] or _should_be_collected(file):
        return False
    # A test's own assertions stay in such a module, and its class with them.
    siblings = getattr(assertion.place.path[assertion.place.path.index(method) - 1], "body", ())
    tests = (one for one in [method, *siblings] if isinstance(one, Function) and one.name.startswith("test"))
    return not any(test is method or "self.assert" in file.source.segment(test) for test in tests)


def _should_be_collected(file: FileContext) -> bool:
    stem = file.source.path.stem
    return (stem.startswith("test") or stem.endswith("tests")) and has_match(file.source, r"def test")


def _how_to_get_values(file: FileContext) -> str:
    if _should_be_collected(file):
        return f"add `{file.source.path.name}` to its setting `python_files`, so that it collects the tests too"
    module = file.project.module_name(file.source)
    return f'call `pytest.register_assert_rewrite("{module}")` in a `conftest.py` outside its package'


def _local_alias(assertion: Assertion) -> str:
    """The `eq` of `eq = self.assertEqual`, if the function always runs that and binds the name to nothing else."""
    statement, scope = assertion.place.path[-2], assertion.place.scope
    if assertion.is_called or not isinstance(scope.node, Function):
        return ""
    match statement:
        case ast.Assign([ast.Name(name)]) if statement in scope.node.body:
            return name if scope.owner(name) is scope and len(scope.lookup(name)) == 1 else ""
    return ""


def _remove_local_alias(assertion: Assertion) -> Repair:
    """`eq = self.assertEqual` goes once its calls have."""
    place, source, name = assertion.place, assertion.file.source, _local_alias(assertion)
    statement, body = place.path[-2], place.scope.statements
    if name and isinstance(statement, ast.Assign) and statement is not body[-1]:
        line = statement.lineno
        if len(uses_of(place.scope, name)) == 1 and source.lines[line - 1].strip() == source.segment(statement):
            assertion.file.require_no_introspection(place)
            last = line + 1 if statement is body[0] and not source.lines[line].strip() else line
            return Repair("Remove the alias", (Edit(source.line_starts[line - 1], source.line_starts[last], ""),))
    raise Declined("the method is used as a value")
