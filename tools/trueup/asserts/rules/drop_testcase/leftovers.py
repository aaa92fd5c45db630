"""What a module needs only while it has a TestCase: `unittest.main()`, `setUpModule` and `tearDownModule`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from trueup.analysis.other_files import is_used_elsewhere
from trueup.analysis.references import Place, references
from trueup.analysis.scopes import Scope
from trueup.asserts.file_context import FileContext
from trueup.asserts.rules.drop_testcase.collection import matches
from trueup.asserts.rules.drop_testcase.convert import Candidate
from trueup.asserts.rules.drop_testcase.draft import Draft
from trueup.editing.edits import Declined, Repair
from trueup.editing.lines import comments_in
from trueup.syntax.nodes import last_line

_MODULE_HOOKS = {"setUpModule": "setup_module", "tearDownModule": "teardown_module"}


def leftover_repairs(file: FileContext) -> Iterator[Candidate]:
    source = file.source
    mains = [
        place.parent
        for place in references(source, "main")
        if place.call and file.names.qualified(place.call.func, place.scope) == "unittest.main"
    ]
    hooks = [hook for name in _MODULE_HOOKS for hook in source.scope.functions.get(name, ())]
    if not mains and not hooks:
        return
    classes = [source.scope.child(node) for node in source.scope.statements if isinstance(node, ast.ClassDef)]
    kept = [cls for cls in classes if _may_be_test_case(file, cls)]
    inherited = {base for cls in kept for base in file.names.mro(cls)}
    if not any(cls not in inherited and _has_plain_tests(file, cls) for cls in classes):
        return
    for place in mains:
        assert isinstance(place.node, ast.Call)
        yield "unittest.main()", source.span(place.node), place.scope.symbol, partial(_main, file, place, bool(kept))
    for hook in () if kept else hooks:
        new, start = _MODULE_HOOKS[hook.name], source.span(hook)[0]
        is_named_once = source.text.count(hook.name) == 1 and new not in source.text
        if is_named_once and not is_used_elsewhere(file.project, source, hook.name):  # pytest knows both names
            draft = Draft(source, file.names)
            draft.rename(hook, hook.name, new)
            yield (
                hook.name,
                (start, start + len(f"def {hook.name}")),
                hook.name,
                partial(Repair, f"Use `{new}`", draft.finish()),
            )


def _may_be_test_case(file: FileContext, cls: Scope) -> bool:
    bases = file.names.mro(cls)
    has_unknown_base = any(
        not isinstance(base, Scope) and not (base and base.name.startswith(("abc.", "typing."))) for base in bases
    )
    return file.hierarchies.of_class(cls).looks_like_test_case or (has_unknown_base and "Test" in cls.symbol)


def _has_plain_tests(file: FileContext, cls: Scope) -> bool:
    bases = [base for base in file.names.mro(cls) if isinstance(base, Scope)]
    is_found = matches(file.pytest, "python_classes", cls.symbol) or any("__test__" in base.bindings for base in bases)
    return is_found and any(name.startswith("test") for base in bases for name in base.functions)


def _main(file: FileContext, place: Place, has_test_cases: bool) -> Repair:
    """`unittest.main()` would pass over the plain classes. Where it does not simply go, pytest takes its place."""
    source, draft = file.source, Draft(file.source, file.names)
    block, statement, call = place.path[-3:]
    if "load_tests" in source.scope.bindings:
        raise Declined("it no longer runs the plain classes, but pytest would not run what `load_tests` adds")
    if not isinstance(statement, ast.Expr) or comments_in(source, statement.lineno, last_line(statement) - 1):
        raise Declined("it no longer runs the plain classes, and is not a simple statement; call `pytest.main` there")
    match block:
        case ast.If(ast.Compare(ast.Name("__name__")), [*imports, last], []) if last is statement:
            is_bare = all(isinstance(one, ast.Import | ast.ImportFrom) for one in imports)
            if is_bare and not has_test_cases and not comments_in(source, block.lineno, last_line(block)):
                draft.remove(block)
                return Repair("Remove it", draft.finish())
    draft.replace(statement, f"raise SystemExit({draft.module('pytest', call)}.main([__file__]))")
    return Repair("Use `pytest.main`", draft.finish())
