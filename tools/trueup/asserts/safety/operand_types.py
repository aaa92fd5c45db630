"""Whether an operand may be an object for which two ways of writing a check disagree."""

from __future__ import annotations

import ast
import sys

from trueup.analysis.references import has_match, offsets_of, place_at, references
from trueup.analysis.scopes import Source
from trueup.asserts.file_context import FileContext
from trueup.asserts.inference import Inference
from trueup.syntax.nodes import is_none, parameters, statements

# Their arrays and quantities compare equal to plain numbers, but cannot all be subtracted from one and rounded.
_ARRAY_LIBRARIES = ("numpy", "scipy", "pandas", "torch", "jax", "tensorflow", "xarray")
_QUANTITY_LIBRARIES = ("sympy", "mpmath", "pint", "astropy")
_TESTING_LIBRARIES = ("pytest", "mock", "hypothesis", "typing_extensions")


def defines_nearby(file: FileContext, method: str) -> bool:
    """Whether this file, or a module of the project that it imports, defines a special method."""
    return any(has_match(source, rf"def {method}\(|{method} *=") for source in file.nearby)


def may_equal_anything(values: Inference) -> bool:
    """Whether an operand may be a wildcard or a proxy, which can equal None, False or a number without being it.

    `mock.ANY`, or such a class of the test file, stays within the tests that name it, and the helpers that they call.
    """
    file, function = values.file, values.place.outermost_function
    names = file.once(_wildcards_in, lambda: "|".join(["ANY", *_wildcards_in(file.source)]))
    pattern = rf"\b(?:{names})\b"

    def is_anywhere() -> bool:
        uses = (place for name in names.split("|") for place in references(file.source, name))
        functions = (place.outermost_function for place in uses)
        is_shared = any(not function or not function.name.startswith("test") for function in functions)
        return is_shared or any(_wildcards_in(source) for source in file.nearby[1:])

    if file.once(may_equal_anything, is_anywhere):
        return True
    if function and function.name.startswith("test"):
        return bool(file.search_function(pattern, values.place))
    return has_match(file.source, pattern)


def may_be_array(file: FileContext) -> bool:
    return file.once(may_be_array, lambda: _project_uses(file, *_ARRAY_LIBRARIES))


def may_be_quantity(file: FileContext) -> bool:
    """Whether an operand may be a vector or the like: it has a distance to another, but is no number."""
    return file.once(
        may_be_quantity, lambda: defines_nearby(file, "__abs__") or _project_uses(file, *_QUANTITY_LIBRARIES)
    )


def may_be_decimal(file: FileContext) -> bool:
    """Whether the project uses `Decimal`, or another package, such as a database driver, that may return one."""
    return file.once(may_be_decimal, lambda: _project_uses(file, "decimal") or _imports_another_package(file))


def _project_uses(file: FileContext, *modules: str) -> bool:
    for module in modules:
        texts = [file.source.text, *(file.project.text(path) or "" for path in file.project.mentions(module))]
        if any(f"import {module}" in text or f"from {module}" in text for text in texts):
            return True
    return False


def _imports_another_package(file: FileContext) -> bool:
    for source in file.nearby:
        for statement in source.scope.statements:
            match statement:
                case ast.Import([ast.alias(name), *_]) | ast.ImportFrom(str(name), _, 0):
                    top = name.partition(".")[0]
                    is_known = top in sys.stdlib_module_names or top in _TESTING_LIBRARIES
                    if not is_known and not file.project.locate(source.path, top):
                        return True
    return False


def _wildcards_in(source: Source) -> list[str]:
    """The names of the classes whose `__eq__` is that of a wildcard or proxy."""
    names = []
    for offset in offsets_of(source, "__eq__"):
        match place_at(source, offset).path[-2:]:
            case [outer, ast.FunctionDef("__eq__") as method] if _is_wildcard_or_proxy(method):
                names.append(outer.name if isinstance(outer, ast.ClassDef) else "__eq__")
    return names


def _is_wildcard_or_proxy(method: ast.FunctionDef) -> bool:
    """Whether `__eq__` ends in `return True`, or returns something like `other is None` or `self.value == other`."""
    other = [parameter.arg for parameter in parameters(method.args)][-1:]
    match method.body:
        case [ast.Return(ast.Constant(True))] | [ast.Expr(), ast.Return(ast.Constant(True))]:
            return True
    results = (node.value for node in statements(method.body) if isinstance(node, ast.Return) and node.value)
    for part in (part for result in results for part in ast.walk(result)):
        match part:
            case ast.Compare(left, [ast.Eq() | ast.Is() as operator], [right]):
                names = [side.id for side in (left, right) if isinstance(side, ast.Name)]
                if names == other and (isinstance(operator, ast.Eq) or is_none(right)):
                    return True
    return False
