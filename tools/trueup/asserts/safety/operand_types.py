"""Whether an operand may be an object for which two ways of writing a check disagree."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator

from trueup.analysis.references import has_match, offsets_of, place_at, references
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
    """Whether an operand may be a wildcard or a proxy, which can equal None, False or a number without being it."""
    file = values.file

    def is_outside_tests() -> bool:
        """`mock.ANY` stays within the test that names it."""
        functions = (place.outermost_function for place in references(file.source, "ANY"))
        is_shared = any(not function or not function.name.startswith("test") for function in functions)
        return is_shared or any(map(_is_wildcard_or_proxy, _equality_methods(file)))

    if file.once(may_equal_anything, is_outside_tests):
        return True
    function = values.place.outermost_function
    if function and function.name.startswith("test"):
        return bool(file.search_function(r"\bANY\b", values.place))
    return has_match(file.source, r"\bANY\b")  # a test may pass it to a helper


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


def _equality_methods(file: FileContext) -> Iterator[ast.FunctionDef]:
    for source in file.nearby:
        for offset in offsets_of(source, "__eq__"):
            if isinstance(node := place_at(source, offset).node, ast.FunctionDef) and node.name == "__eq__":
                yield node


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
