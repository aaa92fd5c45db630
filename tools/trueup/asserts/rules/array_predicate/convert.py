"""Write the call of a helper from `torch.testing` or `numpy.testing` with the defaults of the predicate."""

from __future__ import annotations

import ast
import re

from trueup.analysis.references import Place, has_match
from trueup.asserts.assertions import Assertion
from trueup.asserts.file_context import FileContext
from trueup.asserts.predicates import AssertedPredicate, Predicate
from trueup.asserts.rewriting.rewrite import Rewrite
from trueup.asserts.safety.handlers import ANY, how_caught, require_unread_message
from trueup.asserts.safety.side_effects import is_inert, only_reads, require_same_order
from trueup.editing.edits import Declined, Repair
from trueup.syntax.nodes import contains, identifier, is_literal, position

_DEFAULTS = {"rtol": "1e-05", "atol": "1e-08"}
# `@torch.jit.script`, `@torch.compile`, `@njit`
_COMPILED = re.compile(r"@[\w.]*(?:\bscript(?:_method)?|\bcompile|\bn?jit)\b|jit\.script\(|checkScript")
# `float64`, `.half()`, and `torch.arange`, which makes integers
_DTYPES = re.compile(r"\b(?:b?float\d*|double|half|u?int\d*|long|bool|complex\d*|cfloat|cdouble)\b|(?<=torch\.)arange")
_MAKES_ARRAY = re.compile(r"(?:numpy|torch)\.(?!finfo|float\d)")
_WITHOUT_NAN = ("ones", "zeros", "arange", "eye", "identity", "ones_like", "zeros_like", "range")


def convert(file: FileContext, predicate: Predicate, assertion: AssertedPredicate) -> Repair:
    helper = _HelperCall(file, predicate, assertion.place, assertion.call)
    if assertion.call and assertion.torch_method:
        return helper.torch_method(f"{ast.unparse(assertion.call.attribute.value)}.{assertion.torch_method}")
    return helper.torch_function() if predicate.name.startswith("torch") else helper.numpy_function()


class _HelperCall:
    def __init__(self, file: FileContext, predicate: Predicate, place: Place, assertion: Assertion | None) -> None:
        self._file = file
        self._is_exact = predicate.name.endswith("equal")
        self._is_strict = file.options["strict-dtype"]
        self._first, self._second, self._options = predicate.arguments()
        self._place = place
        self._is_lazy = not assertion
        if assertion:
            assertion.require_standard().require_unchanged("failureException")
            self._rewrite = Rewrite(file, place, assertion.statement)
            self._message = assertion.arguments().get("msg")
        else:
            assert isinstance(place.node, ast.Assert)
            self._rewrite = Rewrite(file, place, place.node)
            self._message = place.node.msg
        values = self._rewrite.values
        require_unread_message(file, place)
        file.require_no_introspection(place)
        if file.search_function(_COMPILED, place):
            raise Declined("the function may be compiled, and a compiler cannot follow the helper")
        if self._is_inside_handler() and how_caught(file, place, ANY):
            raise Declined("code around it catches errors, and the helper reports bad operands with another exception")
        parts = [self._first, self._second, *self._options.values()]
        if parts != sorted(parts, key=position) and not all(only_reads(values, part) for part in parts[2:] or parts):
            raise Declined("its keyword arguments would be evaluated in another order")
        require_same_order(values, parts[:2])

    def _is_inside_handler(self) -> bool:
        return any(hasattr(node, "handlers") or isinstance(node, ast.With) for node in self._place.path)

    def _operands(self) -> str:
        return f"{self._rewrite.keep(self._first)}, {self._rewrite.keep(self._second)}"

    def _tolerances(self) -> list[str]:
        if any(map(self._may_be_array, self._options.values())):
            raise Declined("a tolerance may be an array, which only the predicate takes")
        given = {name: self._rewrite.keep(value) for name, value in self._options.items()}
        return [f"{name}={value}" for name, value in (_DEFAULTS | given).items()]

    def _may_be_array(self, tolerance: ast.expr) -> bool:
        names = (node for node in ast.walk(tolerance) if isinstance(node, ast.Name))
        parts = [tolerance, *(origin for name in names for origin in self._rewrite.values.origins(name))]
        return any(
            isinstance(node, ast.List | ast.Tuple)
            or (isinstance(node, ast.Call) and _MAKES_ARRAY.match(self._qualified(node.func)))
            for part in parts
            for node in ast.walk(part)
        )

    def _qualified(self, node: ast.expr) -> str:
        return self._file.names.qualified(node, self._place.scope) or ""

    def _eager_message(self, keyword: str) -> list[str]:
        if not self._message:
            return []
        if not (is_inert if self._is_lazy else only_reads)(self._rewrite.values, self._message):
            raise Declined("the message may raise or have an effect, and the helper would evaluate it first")
        return [f"{keyword}={self._rewrite.keep_as_text(self._message)}"]

    def _lazy_message(self) -> list[str]:
        """A string would replace `assert_close`'s report, while a function can add to it."""
        message, rewrite = self._message, self._rewrite
        if not message:
            return []
        moves_badly = contains(message, ast.Await, ast.Yield, ast.YieldFrom, ast.NamedExpr)
        if moves_badly or not (self._is_lazy or is_inert(rewrite.values, message)):
            raise Declined("the message may raise or have an effect, and the helper would evaluate it only on failure")
        written = self._file.source.segment(message)
        name = next(name for name in ("report", "generated", "report_") if name not in written or name == "report_")
        if isinstance(message, ast.Constant) and re.fullmatch(r'"[^"{}\\\n\t_]*"', written):  # plain text
            return [f'msg=lambda {name}: f"{{{name}}}\\n{written[1:]}']
        return [f'msg=lambda {name}: f"{{{name}}}\\n" + {rewrite.keep_as_text(message)}']

    def _repair(self, function: str, arguments: list[str], *before: str) -> Repair:
        title = f"Use `{function.rpartition('.')[2]}`"
        return self._rewrite.repair(title, *before, f"{function}({', '.join(arguments)})", safe=False)

    def _require_tensors(self) -> None:
        for operand in (self._first, self._second):
            origins = self._rewrite.values.origins(operand)
            is_array = any(isinstance(o, ast.Call) and self._qualified(o.func).startswith("numpy.") for o in origins)
            if self._rewrite.values.type_of(operand) or is_array:
                raise Declined("an operand is no tensor, which the predicate rejects and the helper accepts")

    def torch_method(self, method: str) -> Repair:
        self._require_tensors()
        arguments = [self._operands(), "rtol=0", "atol=0", "exact_device=True"]
        arguments += [] if self._is_strict else ["exact_dtype=False", "equal_nan=False"]
        return self._repair(method, [*arguments, *self._eager_message("msg")])

    def torch_function(self) -> Repair:
        self._require_tensors()
        torch = self._rewrite.module("torch")
        if self._is_exact:
            arguments = [self._operands(), "rtol=0", "atol=0", *([] if self._is_strict else ["check_dtype=False"])]
        elif self._is_strict:
            arguments = [self._operands(), *self._tolerances()]
        else:
            if self._dtypes(self._first) != self._dtypes(self._second):
                raise Declined("the dtypes may differ, for which `allclose` raises RuntimeError and the helper fails")
            arguments = [f"*{torch}.broadcast_tensors({self._operands()})", *self._tolerances()]
        return self._repair(f"{torch}.testing.assert_close", [*arguments, *self._lazy_message()])

    def _dtypes(self, operand: ast.expr) -> set[str]:
        """The dtypes other than the default that the making of an operand names."""
        written = " ".join(map(ast.unparse, self._rewrite.values.origins(operand)))
        integers = ["int"] if re.search(r"tensor\([][\d, -]+\)(?!\.)", written) else []
        return {*_DTYPES.findall(written), *integers} - {"float", "float32"}

    def numpy_function(self) -> Repair:
        numpy = self._rewrite.module("numpy")
        return self._numpy_equal(numpy) if self._is_exact else self._numpy_close(numpy)

    def _numpy_close(self, numpy: str) -> Repair:
        values, operands = self._rewrite.values, self._operands()
        numbers = [n for n in (self._first, self._second) if is_literal(n) or values.type_of(n) in ("int", "float")]
        has_floats = any(values.type_of(number) != "int" for number in numbers)
        narrow = r"float16|\.half\b" + (r"|float32|\.single\b" if self._options else "")
        if has_floats and has_match(self._file.source, narrow):
            raise Declined("`allclose` rounds a Python float to the array's precision, and the helper does not")
        if not numbers and not self._is_strict:
            operands = f"*{numpy}.broadcast_arrays({operands})"
        arguments = [operands, *self._tolerances(), *([] if "equal_nan" in self._options else ["equal_nan=False"])]
        arguments += ["strict=True"] if self._is_strict and not numbers else []
        return self._repair(f"{numpy}.testing.assert_allclose", [*arguments, *self._eager_message("err_msg")])

    def _numpy_equal(self, numpy: str) -> Repair:
        """`assert_array_equal` broadcasts a scalar and takes NaN for equal to NaN, and neither can be turned off."""
        rewrite, testing = self._rewrite, f"{numpy}.testing"
        message = self._eager_message("err_msg")
        equal_nan = self._options.get("equal_nan", ast.Constant(False))
        if not isinstance(equal_nan, ast.Constant):
            raise Declined("its `equal_nan` is not a constant")
        if self._is_strict:
            return self._repair(f"{testing}.assert_array_equal", [self._operands(), "strict=True", *message])
        first, second = rewrite.reuse(self._first, "actual"), rewrite.reuse(self._second, "desired")
        shapes = f"{testing}.assert_equal({numpy}.shape({first}), {numpy}.shape({second}))"
        if equal_nan.value or _is_without_nan(self._first) or _is_without_nan(self._second):
            return self._repair(f"{testing}.assert_array_equal", [first, second, *message], shapes)
        arguments = [f"{rewrite.module('operator')}.eq", first, second, "equal_nan=False", *message]
        return self._repair(f"{testing}.assert_array_compare", arguments, shapes)


def _is_without_nan(node: ast.expr) -> bool:
    match node:
        case ast.List(elements) | ast.Tuple(elements):
            return all(map(_is_without_nan, elements))
        case ast.Call(function, arguments, keywords):
            is_array = identifier(function) in ("array", "asarray") and len(arguments) == 1 and not keywords
            return identifier(function) in _WITHOUT_NAN or (is_array and _is_without_nan(arguments[0]))
    return is_literal(node)
