"""Walks an ATen graph, calls the symbolic function of each node and collects every refusal."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import onnx
import onnx_ir as ir
import torch

from trueup.diagnostics import Finding
from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.aten.graph import IF, LOOP, Graph, Node, Type, Types, Var, find_overload, live_nodes, mutates
from trueup_onnx.errors import Source, Unsupported, brief, diagnose, located
from trueup_onnx.torch_internals.operators import schema
from trueup_onnx.translate import legacy, registry
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.constants import Constants, NotConstant, as_values, compute
from trueup_onnx.translate.decomposition import Decomposer
from trueup_onnx.translate.dtypes import dtype_from_code
from trueup_onnx.translate.values import Complex, Value

# They say where and how a tensor is stored, which has no meaning in ONNX.
_STORAGE_OPTIONS = frozenset({"device", "layout", "memory_format", "non_blocking", "pin_memory", "requires_grad"})


class NoTranslation(Unsupported):
    """Neither a symbolic function nor a decomposition exists."""

    def __init__(self, operator: str, detail: str = "") -> None:
        super().__init__(f"it needs {operator}, which has no translation{detail}")
        self.operator = operator
        self.detail = detail


class AlreadyReported(Exception):
    """A node needs the result of a refused one, and nothing is known of that result."""


_REFUSED = object()


class Parameter(NamedTuple):
    name: str
    keyword_only: bool
    default: Any
    length: int | None
    """The length to which a single number is repeated, as in `int[2] stride`."""
    type: str


class Translator:
    """The state of one translation."""

    def __init__(
        self,
        opset: int,
        *,
        aten_fallback: bool = False,
        assume_finite: bool = False,
        overrides: registry.Table | None = None,
        domains: Mapping[str, int] | None = None,
    ) -> None:
        self.opset = opset
        self.aten_fallback = aten_fallback
        self.assume_finite = assume_finite
        self.overrides = overrides or {}
        self.values: dict[Var, Any] = {}
        self.findings: list[Finding] = []
        self.cause: Exception | None = None
        self.source = Source()
        self.operator = ""
        self.expected: Types = None
        self.domains = dict(domains or {})
        self.functions: dict[tuple[str, str], ir.Function] = {}
        self.embedded: dict[tuple[str, str], onnx.FunctionProto] = {}
        self.constants = Constants()
        self._decomposer = Decomposer()
        self._decomposing: list[str] = []

    def run(
        self, g: Builder, graph: Graph, args: Sequence[Any], on_node: Callable[[], None] | None = None
    ) -> list[Any]:
        """Translate a graph into `g`. Refusals are collected in `findings`, and the walk goes on."""
        self.values.update(zip(graph.inputs, args, strict=True))
        outer = self.source
        for node in live_nodes(graph):
            if self._decomposing:  # a failure in here is a failure of the operator that is being decomposed
                self.translate(g, node)
                continue
            if on_node:
                on_node()
            self.source = node.source if any(node.source) else outer
            try:
                self.translate(g, node)
            except Exception as error:
                if not isinstance(error, AlreadyReported):
                    self.record(self.explain(node.operator, error))
                self.values.update((var, _placeholder(var.type)) for var in node.outputs)
        self.source = outer
        return [self.read(g, output) for output in graph.outputs]

    def read(self, g: Builder, argument: Any) -> Any:
        """An argument of a node, with translated values in place of its variables and tensors."""
        if isinstance(argument, Var):
            value = self.values[argument]
            if value is _REFUSED:
                raise AlreadyReported
            return value
        if isinstance(argument, list):
            return [self.read(g, item) for item in argument]
        if isinstance(argument, tuple):
            return tuple(self.read(g, item) for item in argument)
        return g.const(argument) if isinstance(argument, torch.Tensor) else argument

    def call(
        self, g: Builder, operator: str, args: Sequence[Any], kwargs: dict[str, Any], expected: Types = None
    ) -> Any:
        """Translate one call by the first way that works.

        Those are its symbolic function, its result if that is a constant, and PyTorch's decomposition. A function that
        was registered with `torch.onnx` stands in for a missing symbolic function, but in `aten` only as a last resort.
        """
        is_aten = operator.startswith("aten::")
        if is_aten and _holds_complex((*args, *kwargs.values())):
            entry = registry.find(operator.replace("aten::", "complex::"), self.opset)
            if entry is None:
                raise Unsupported("it is given a complex tensor")
            return self._by_symbolic(g, entry, operator, args, kwargs, expected)

        registered = legacy.find_registered(operator, self.opset)
        entry = registry.find(operator, self.opset, self.overrides) or (None if is_aten else registered)
        try:
            if entry is None:
                raise _why_missing(operator)
            return self._by_symbolic(g, entry, operator, args, kwargs, expected)
        except Unsupported as error:
            if entry.registered if entry else mutates(operator):
                raise
            refusal = error
        with contextlib.suppress(NotConstant):
            return as_values(g, compute(operator, args, kwargs))
        try:
            return self._by_decomposition(g, operator, args, kwargs, refusal)
        except Unsupported:
            if registered is None or not isinstance(refusal, NoTranslation):
                raise
        return self._by_symbolic(g, registered, operator, args, kwargs, expected)

    def _by_symbolic(
        self,
        g: Builder,
        entry: registry.Symbolic,
        operator: str,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        expected: Types,
    ) -> Any:
        positional, keywords = bind(operator, args, kwargs)
        self.operator, self.expected = operator, expected
        result = entry.function(g, *positional, **_accepted(operator, entry, keywords))
        if entry.registered and result is None and expected:
            raise TypeError("the registered function returned None")
        return result

    def _by_decomposition(
        self, g: Builder, operator: str, args: Sequence[Any], kwargs: dict[str, Any], refusal: Unsupported
    ) -> Any:
        """If this fails too, `refusal` says why the operator has no translation of its own."""
        if operator in self._decomposing:
            raise refusal
        self._decomposing.append(operator)
        try:
            decomposed = self._decomposer.decompose(operator, args, kwargs)
            if decomposed is not None:
                graph, inputs, rebuild = decomposed
                return rebuild(self.run(g, graph, inputs))
        except Unsupported as error:
            if isinstance(refusal, NoTranslation) and refusal.operator == operator:
                if error.opset:
                    raise
                raise NoTranslation(operator, f" (its decomposition failed: {error.reason})") from error
        finally:
            self._decomposing.pop()
        raise refusal

    def translate(self, g: Builder, node: Node) -> None:
        """Translate one node, and put its results in `values`. A refusal is raised."""
        is_whole = len(node.outputs) == 1 and node.operator not in (IF, LOOP)
        types = node.outputs[0].type if is_whole else tuple(var.type for var in node.outputs)
        self.constants.producers.update(dict.fromkeys(node.outputs, node))
        try:
            result = self.apply(g, node.operator, node.args, node.kwargs, types)
        except Unsupported as refusal:
            try:
                result = _conform(g, as_values(g, self.constants.result(node)), types)
            except NotConstant:
                raise refusal from refusal.__cause__
        if is_whole:
            self.values[node.outputs[0]] = result
        elif node.outputs:
            self.values.update(zip(node.outputs, result, strict=True))

    def apply(self, g: Builder, operator: str, args: Sequence[Any], kwargs: dict[str, Any], types: Types) -> Any:
        """Translate one of the model's own calls, and give its result the types that PyTorch gives it."""
        args = self.read(g, tuple(args))
        kwargs = {name: self.read(g, value) for name, value in kwargs.items()}
        for argument in args:
            if isinstance(argument, Unsupported):
                raise argument
        try:
            result = self.call(g, operator, args, kwargs, types)
        except NoTranslation as error:
            if not self.aten_fallback or self._decomposing or error.operator != operator:
                raise
            result = self._aten_node(g, operator, args, kwargs, types)
        if isinstance(result, Unsupported):
            raise result
        return _conform(g, result, types)

    def _aten_node(self, g: Builder, operator: str, args: Sequence[Any], kwargs: dict[str, Any], types: Types) -> Any:
        positional, keywords = bind(operator, args, kwargs)
        inputs: list[Any] = []
        for argument in (*positional, *keywords.values()):
            if isinstance(argument, torch.dtype | torch.device | torch.layout | torch.memory_format):
                raise Unsupported(f"an ATen node cannot take the argument {argument!r}")
            if isinstance(argument, str):
                argument = g.op("Constant", value_string=argument)
            if isinstance(argument, list) and any(isinstance(x, Value) and x.kind == "tensor" for x in argument):
                argument = g.op("SequenceConstruct", *argument)
            inputs.append(g.number(argument) if isinstance(argument, float) else argument)
        name, _, overload = operator.removeprefix("aten::").partition(".")
        count = len(types) if type(types) is tuple else 1
        outputs = g.multi("org.pytorch.aten::ATen", count, *inputs, operator=name, overload_name=overload)
        self.record(diagnose(rules.aten_fallback, operator=operator))
        return outputs if type(types) is tuple else outputs[0]

    def explain(self, operator: str, error: Exception) -> Finding:
        """The finding for an exception from an operator's translation."""
        if isinstance(error, NoTranslation) and error.operator == operator:
            finding = diagnose(rules.unsupported_operator, operator=operator, detail=error.detail)
        elif isinstance(error, Unsupported) and error.opset:
            finding = diagnose(
                rules.opset_too_low, operator=operator, needed=error.opset, opset=self.opset, reason=error.reason
            )
        elif isinstance(error, Unsupported):
            finding = diagnose(rules.unsupported_variant, operator=operator, reason=error.reason)
        else:
            self.cause = self.cause or error
            finding = diagnose(rules.symbolic_failed, operator=operator, error=brief(error))
        return finding

    def record(self, finding: Finding) -> None:
        """Note a finding at the node that is being translated."""
        finding = located(finding, self.source)
        if finding not in self.findings:
            self.findings.append(finding)


@functools.cache
def parameters(operator: str) -> tuple[Parameter, ...] | None:
    overload = find_overload(operator)
    if overload is None or "..." in str(schema(overload)) or operator.startswith("prim::"):
        return None
    arguments: list[Any] = schema(overload).arguments
    return tuple(Parameter(x.name, x.kwarg_only, x.default_value, x.N, str(x.real_type)) for x in arguments)


def bind(operator: str, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """All the arguments of an operator's schema, positional and keyword-only, however they were passed."""
    declared = parameters(operator)
    if declared is None:
        return list(args), kwargs
    positional, keywords = [], {}
    for index, (name, keyword_only, default, length, type) in enumerate(declared):
        value = args[index] if index < len(args) else kwargs.get(name, default)
        if isinstance(value, int) and "ScalarType" in type:
            value = dtype_from_code(value)
        elif value == 0 and "Layout" in type:
            value = torch.strided
        elif length and isinstance(value, int):
            value = [value] * length
        elif length and isinstance(value, list | tuple) and len(value) == 1:
            value = list(value) * (1 if name in ("dim", "dims", "shifts") else length)
        if keyword_only:
            keywords[name] = value
        else:
            positional.append(value)
    return positional, keywords


def _why_missing(operator: str) -> Unsupported:
    if mutates(operator):
        return Unsupported("it writes in place, and has no out-of-place form")
    if later := registry.candidates(registry.registered, operator) or registry.candidates(
        registry.built_in(), operator
    ):
        return Unsupported("older opsets cannot express it", opset=min(entry.since for entry in later))
    return NoTranslation(operator)


def _holds_complex(arguments: Sequence[Any]) -> bool:
    return any(
        isinstance(x, Complex | complex)
        or (isinstance(x, torch.dtype) and x.is_complex)
        or (isinstance(x, list) and _holds_complex(x))
        for x in arguments
    )


def _accepted(operator: str, entry: registry.Symbolic, keywords: dict[str, Any]) -> dict[str, Any]:
    if keywords.get("layout") not in (None, torch.strided):
        raise Unsupported("ONNX has only dense tensors")
    if entry.keywords is None or not keywords:
        return keywords
    defaults = bind(operator, (), {})[1]
    for name, value in keywords.items():
        ignored = name not in entry.keywords and name not in _STORAGE_OPTIONS
        if ignored and (isinstance(value, Value) or value != defaults.get(name)):
            raise Unsupported(f"the argument `{name}` is not supported")
    return {name: value for name, value in keywords.items() if name in entry.keywords}


def _conform(g: Builder, result: Any, types: Types) -> Any:
    """Give a symbolic function's result the type that PyTorch gives it, with a cast where they differ."""
    if isinstance(types, Type):
        if isinstance(result, bool | int | float) and types.kind == "tensor":
            result = g.const(result, types.dtype)
        if not isinstance(result, Value):
            return result
        if types.dtype and result.known_dtype and result.kind in ("tensor", "scalar"):
            result = g.cast(result, types.dtype)
        return result.typed(types)
    if types is not None and isinstance(result, list | tuple):
        items = [_conform(g, item, each) for item, each in zip(result, types, strict=True)]
        return items if isinstance(result, list) else tuple(items)
    return result


def _placeholder(types: Types) -> Any:
    """Stands in for a refused result, so that the nodes after it are still tried."""
    if isinstance(types, Type):
        usable = types.dtype and not types.dtype.is_complex and types.shape is not None
        return Value(ir.Value(), types) if usable else _REFUSED
    items = [_placeholder(each) for each in types or ()]
    return items if items and not any(item is _REFUSED for item in items) else _REFUSED
