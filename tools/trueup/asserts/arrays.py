"""Assertions on tensor and array predicates become the helpers that say which elements differ."""

from __future__ import annotations

import ast
import re

from trueup.asserts import rules
from trueup.asserts.catchers import ANY, Notice, notice, require_unread_message
from trueup.asserts.draft import Draft
from trueup.asserts.places import Place, Stays, identifier, position
from trueup.asserts.predicates import Predicate
from trueup.asserts.searches import has_match
from trueup.asserts.sharpen import without_not
from trueup.asserts.suite import Assertion, Suite
from trueup.asserts.values import contains, is_literal
from trueup.editing.edits import Repair
from trueup.engine.checker import Problem

_DEFAULTS = {"rtol": "1e-05", "atol": "1e-08"}
_COMPILED = re.compile(r"@[\w.]*(?:\bscript(?:_method)?|\bcompile|\bn?jit)\b|jit\.script\(|checkScript")
_DTYPES = re.compile(r"\b(?:b?float\d*|double|half|u?int\d*|long|bool|complex\d*|cfloat|cdouble)\b|(?<=torch\.)arange")
_MAKES_ARRAY = re.compile(r"(?:numpy|torch)\.(?!finfo|float\d)")
_WITHOUT_NAN = ("ones", "zeros", "arange", "eye", "identity", "ones_like", "zeros_like", "range")


def asserted_by(suite: Suite, predicate: Predicate) -> tuple[Place, bool, Assertion | None] | None:
    """The `assert` statement or `assertTrue` call whose whole test is a predicate, and whether that must hold."""
    place = predicate.place.parent
    while isinstance(place.node, ast.UnaryOp) and isinstance(place.node.op, ast.Not):
        place = place.parent
    test = predicate.place.path[len(place.path)]
    assert isinstance(test, ast.expr)
    holds = without_not(test, True)[1]
    match place.node:
        case ast.Assert() if place.node.test is test:
            return place, holds, None
        case ast.Call(ast.Attribute(receiver, "assertTrue" | "assertFalse" as method), [first, *_]) if first is test:
            family = suite.classes.of_receiver(receiver, place.scope)
            return place, holds == (method == "assertTrue"), Assertion(place, place.node, receiver, method, family)
    return None


def array_predicate(
    suite: Suite, predicate: Predicate, place: Place, holds: bool, assertion: Assertion | None
) -> Problem | None:
    uses_method = (
        predicate.name == "torch.equal"
        and suite.context.options["to"] != "pytest"
        and bool(assertion and assertion.family and assertion.family.has_exact_torch_comparison())
    )
    if not holds and not uses_method:
        return None  # there is no helper, and little to show, for operands that should differ

    def repair() -> Repair:
        rewrite = _Rewrite(suite, predicate, place, assertion)
        if assertion and uses_method:
            return rewrite.torch_method(assertion, holds)
        return rewrite.torch_function() if predicate.name.startswith("torch") else rewrite.numpy_function()

    return suite.problem(rules.array_predicate(predicate=predicate.name), place, predicate.name, repair)


class _Rewrite:
    def __init__(self, suite: Suite, predicate: Predicate, place: Place, assertion: Assertion | None) -> None:
        self._suite = suite
        self._is_exact = predicate.name.endswith("equal")
        self._is_strict = suite.context.options["strict-dtype"]
        self._first, self._second, self._options = predicate.arguments()
        self._place = place
        self._is_lazy = not assertion
        if assertion:
            assertion.trusted().require_unchanged("failureException")
            self._draft = Draft(suite, place, assertion.statement)
            self._message = assertion.arguments().get("msg")
        else:
            assert isinstance(place.node, ast.Assert)
            self._draft = Draft(suite, place, place.node)
            self._message = place.node.msg
        values = self._draft.values
        require_unread_message(suite, place)
        suite.require_no_introspection(place)
        if suite.in_function(_COMPILED, place):
            raise Stays("the function may be compiled, and a compiler cannot follow the helper")
        if self._is_inside_handler() and notice(suite, place, ANY) is not Notice.NOTHING:
            raise Stays("code around it catches errors, and the helper reports bad operands with another exception")
        parts = [self._first, self._second, *self._options.values()]
        if parts != sorted(parts, key=position) and not all(map(values.changes_nothing, parts[2:] or parts)):
            raise Stays("its keyword arguments would be evaluated in another order")
        if position(self._second) < position(self._first) and not values.is_inert(self._first):
            raise Stays("its keyword arguments would be evaluated in another order")

    def _is_inside_handler(self) -> bool:
        return any(hasattr(node, "handlers") or isinstance(node, ast.With) for node in self._place.path)

    def _operands(self) -> str:
        return f"{self._draft.keep(self._first)}, {self._draft.keep(self._second)}"

    def _tolerances(self) -> list[str]:
        if any(map(self._may_be_array, self._options.values())):
            raise Stays("a tolerance may be an array, which only the predicate takes")
        given = {name: self._draft.keep(value) for name, value in self._options.items()}
        return [f"{name}={value}" for name, value in (_DEFAULTS | given).items()]

    def _may_be_array(self, tolerance: ast.expr) -> bool:
        names = (node for node in ast.walk(tolerance) if isinstance(node, ast.Name))
        parts = [tolerance, *(origin for name in names for origin in self._draft.values.origins(name))]
        return any(
            isinstance(node, ast.List | ast.Tuple)
            or (isinstance(node, ast.Call) and _MAKES_ARRAY.match(self._qualified(node.func)))
            for part in parts
            for node in ast.walk(part)
        )

    def _qualified(self, node: ast.expr) -> str:
        return self._suite.names.qualified(node, self._place.scope) or ""

    def _eager_message(self, keyword: str) -> list[str]:
        if not self._message:
            return []
        if not (self._draft.values.is_inert if self._is_lazy else self._draft.values.changes_nothing)(self._message):
            raise Stays("the message may raise or have an effect, and the helper would evaluate it first")
        return [f"{keyword}={self._draft.keep_text(self._message)}"]

    def _lazy_message(self) -> list[str]:
        """A string would replace `assert_close`'s report, while a function can add to it."""
        message, draft = self._message, self._draft
        if not message:
            return []
        moves_badly = contains(message, ast.Await, ast.Yield, ast.YieldFrom, ast.NamedExpr)
        if moves_badly or not (self._is_lazy or draft.values.is_inert(message)):
            raise Stays("the message may raise or have an effect, and the helper would evaluate it only on failure")
        written = self._suite.source.segment(message)
        name = next(name for name in ("report", "generated", "report_") if name not in written or name == "report_")
        if isinstance(message, ast.Constant) and re.fullmatch(r'"[^"{}\\\n\t_]*"', written):
            return [f'msg=lambda {name}: f"{{{name}}}\\n{written[1:]}']
        return [f'msg=lambda {name}: f"{{{name}}}\\n" + {draft.keep_text(message)}']

    def _repair(self, function: str, arguments: list[str], *before: str) -> Repair:
        title = f"Use `{function.rpartition('.')[2]}`"
        return self._draft.repair(title, *before, f"{function}({', '.join(arguments)})", safe=False)

    def _require_tensors(self) -> None:
        for operand in (self._first, self._second):
            origins = self._draft.values.origins(operand)
            is_array = any(isinstance(o, ast.Call) and self._qualified(o.func).startswith("numpy.") for o in origins)
            if self._draft.values.type_of(operand) or is_array:
                raise Stays("an operand is no tensor, which the predicate rejects and the helper accepts")

    def torch_method(self, assertion: Assertion, holds: bool) -> Repair:
        self._require_tensors()
        arguments = [self._operands(), "rtol=0", "atol=0", "exact_device=True"]
        arguments += [] if self._is_strict else ["exact_dtype=False", "equal_nan=False"]
        method = f"{ast.unparse(assertion.receiver)}.{'assertEqual' if holds else 'assertNotEqual'}"
        return self._repair(method, [*arguments, *self._eager_message("msg")])

    def torch_function(self) -> Repair:
        self._require_tensors()
        torch = self._draft.module("torch")
        if self._is_exact:
            arguments = [self._operands(), "rtol=0", "atol=0", *([] if self._is_strict else ["check_dtype=False"])]
        elif self._is_strict:
            arguments = [self._operands(), *self._tolerances()]
        else:
            if self._dtypes(self._first) != self._dtypes(self._second):
                raise Stays("the dtypes may differ, for which `allclose` raises RuntimeError and the helper fails")
            arguments = [f"*{torch}.broadcast_tensors({self._operands()})", *self._tolerances()]
        return self._repair(f"{torch}.testing.assert_close", [*arguments, *self._lazy_message()])

    def _dtypes(self, operand: ast.expr) -> set[str]:
        """The dtypes other than the default that the making of an operand names."""
        written = " ".join(map(ast.unparse, self._draft.values.origins(operand)))
        integers = ["int"] if re.search(r"tensor\([][\d, -]+\)(?!\.)", written) else []
        return {*_DTYPES.findall(written), *integers} - {"float", "float32"}

    def numpy_function(self) -> Repair:
        numpy = self._draft.module("numpy")
        return self._numpy_equal(numpy) if self._is_exact else self._numpy_close(numpy)

    def _numpy_close(self, numpy: str) -> Repair:
        values, operands = self._draft.values, self._operands()
        numbers = [n for n in (self._first, self._second) if is_literal(n) or values.type_of(n) in ("int", "float")]
        has_floats = any(values.type_of(number) != "int" for number in numbers)
        narrow = r"float16|\.half\b" + (r"|float32|\.single\b" if self._options else "")
        if has_floats and has_match(self._suite.source, narrow):
            raise Stays("`allclose` rounds a Python float to the array's precision, and the helper does not")
        if not numbers and not self._is_strict:
            operands = f"*{numpy}.broadcast_arrays({operands})"
        arguments = [operands, *self._tolerances(), *([] if "equal_nan" in self._options else ["equal_nan=False"])]
        arguments += ["strict=True"] if self._is_strict and not numbers else []
        return self._repair(f"{numpy}.testing.assert_allclose", [*arguments, *self._eager_message("err_msg")])

    def _numpy_equal(self, numpy: str) -> Repair:
        """`assert_array_equal` broadcasts a scalar and takes NaN for equal to NaN, and neither can be turned off."""
        draft, testing = self._draft, f"{numpy}.testing"
        message = self._eager_message("err_msg")
        equal_nan = self._options.get("equal_nan", ast.Constant(False))
        if not isinstance(equal_nan, ast.Constant):
            raise Stays("its `equal_nan` is not a constant")
        if self._is_strict:
            return self._repair(f"{testing}.assert_array_equal", [self._operands(), "strict=True", *message])
        first, second = draft.once(self._first, "actual"), draft.once(self._second, "desired")
        shapes = f"{testing}.assert_equal({numpy}.shape({first}), {numpy}.shape({second}))"
        if equal_nan.value or _is_without_nan(self._first) or _is_without_nan(self._second):
            return self._repair(f"{testing}.assert_array_equal", [first, second, *message], shapes)
        arguments = [f"{draft.module('operator')}.eq", first, second, "equal_nan=False", *message]
        return self._repair(f"{testing}.assert_array_compare", arguments, shapes)


def _is_without_nan(node: ast.expr) -> bool:
    match node:
        case ast.List(elements) | ast.Tuple(elements):
            return all(map(_is_without_nan, elements))
        case ast.Call(function, arguments, keywords):
            is_array = identifier(function) in ("array", "asarray") and len(arguments) == 1 and not keywords
            return identifier(function) in _WITHOUT_NAN or (is_array and _is_without_nan(arguments[0]))
    return is_literal(node)
