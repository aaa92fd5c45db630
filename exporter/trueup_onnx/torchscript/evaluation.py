"""Applies pure operators: worked out now if the operands are known, and otherwise translated to ONNX."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import Any

import onnx_ir as ir
import torch

from trueup.diagnostics import Finding
from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.aten.graph import Shape, Type, Types
from trueup_onnx.errors import Unsupported, brief, diagnose, located
from trueup_onnx.torchscript import samples, shapes
from trueup_onnx.torchscript.code import Schema, schema_of
from trueup_onnx.torchscript.data import Datum, Packed, Refusal, Run, leaves, now, stored_dtype
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.dtypes import dtype_from_code, scalar_type
from trueup_onnx.translate.values import Complex, Value

_LARGEST_LITERAL = 1024
_MEMORY_FORMATS = (torch.contiguous_format, torch.preserve_format, torch.channels_last, torch.channels_last_3d)


class Evaluator:
    """Knows the graph that is being built, and the results that could not be translated."""

    def __init__(self, g: Builder) -> None:
        self.g = self.root = g
        self.translator = g.translator
        self.refused: dict[ir.Value, Finding] = {}
        """Stand-ins for refused results. They let the walk go on, and matter only if an output needs them."""
        self.parts: dict[ir.Value, Complex] = {}
        """The parts behind the stand-in of each complex tensor, which only operators can take."""
        self.on_example = True
        """Whether all samples so far are what PyTorch computes for the example."""

    def refusal(self, finding: Finding) -> Refusal:
        return Refusal(located(finding, self.translator.source))

    def refusals(self, live: Container[Any] = ()) -> list[Finding]:
        """All that was refused. The stand-in of a complex tensor counts only if an output needs it."""
        return [finding for value, finding in self.refused.items() if value not in self.parts or value in live]

    def subgraph(self, body: Callable[..., Sequence[Value]], inputs: Sequence[Type] = ()) -> ir.Graph:
        """Like `Builder.subgraph`, with `g` as the inner builder while `body` runs."""

        def inside(inner: Builder, *parameters: Value) -> Sequence[Value]:
            outer, self.g = self.g, inner
            try:
                return body(*parameters)
            finally:
                self.g = outer

        self.on_example = False
        return self.g.subgraph(inside, inputs)[0]

    def value(self, x: Datum | bool | int | float) -> Value:
        if not isinstance(x, Datum):
            return self.g.number(x)
        if x.value is None:
            x.value = self.root.const(x.sample.int_repr() if x.sample.is_quantized else x.sample)
        return x.value

    def operand(self, x: Any) -> Any:
        """An argument as symbolic functions take it. They see a quantized tensor as the floats that it stands for."""
        if isinstance(x, Datum):
            if isinstance(x.sample, torch.Tensor) and x.sample.is_quantized:
                from trueup_onnx.symbolics import quantized

                return quantized.dequantize(self.g, self.value(x), x.sample)
            value = self.value(x)
            return self.parts.get(value.ir, value)
        if isinstance(x, list):
            return [self.operand(item) for item in x]
        if isinstance(x, Packed):
            from trueup_onnx.symbolics import quantized

            return quantized.Layer(x.handle, {name: self.operand(tensor) for name, tensor in x.tensors.items()})
        return self.operand(x.columns) if isinstance(x, Run) else x

    def number(self, result: Any, sample: Any) -> Any:
        """A symbolic function's result as a number of the sample's type: a Python one if it is known."""
        if not isinstance(result, Value):
            return type(sample)(result)
        if result.const is not None:
            return type(sample)(result.const.item())
        dtype = scalar_type(sample)
        return Datum(self.g.cast(result, dtype).typed(Type(dtype, (), "scalar")), sample)

    def named(self, value: Value, shape: Shape | None) -> Value:
        """The value with this shape, and a new name for each unknown size so that equal ones are recognized."""
        if shape is not None and None in shape:
            shape = tuple(f"size_{now()}" if size is None else size for size in shape)
        return Value(value.ir, Type(value.dtype, shape), const=value.const)

    def apply(self, operator: str, *args: Any, count: int | None = None, keep_rank: bool = False) -> Any:
        """The result of an operator, with a `Datum` for each tensor.

        Args:
            operator: The name, with its overload.
            *args: The leading arguments of the schema, keyword-only ones included.
            count: The length of the result, if it is a list that the program unpacks.
            keep_rank: Tell the symbolic function that the result has the rank of its sample.
        """
        schema = schema_of(operator)
        args = (
            tuple(_decoded(x, argument.type) for x, argument in zip(args, schema.arguments, strict=False))
            + args[len(schema.arguments) :]
        )
        data = [x for x in leaves([x.columns if isinstance(x, Run) else x for x in args]) if isinstance(x, Datum)]
        sample, rough = self._sample(schema, args)
        results = list(leaves(sample))
        tensors = [x for x in results if isinstance(x, torch.Tensor)]
        fixed = not rough and all(x.fixed for x in data) and _repeatable(schema)
        if fixed and not tensors:
            return sample
        literal = fixed and all(x.literal for x in data) and not any(isinstance(x, Packed) for x in leaves(args))
        if literal and all(x.numel() <= _LARGEST_LITERAL for x in tensors):
            return _mapped(sample, lambda x: Datum.of(x) if isinstance(x, torch.Tensor) else x)

        if count is not None and isinstance(sample, list) and len(sample) != count:
            sample = (sample + sample[-1:] * count)[:count]
        static = not rough and (fixed or shapes.follows_from_shapes(schema, data))
        shape = None
        if not static and isinstance(sample, torch.Tensor):
            shape = (None,) * sample.dim() if keep_rank else shapes.predict(self.g, schema, args, data)
        types = None if sample is None else _expected(sample, static, shape)
        try:
            result = self._translate(schema, args, types, any(x.is_quantized for x in tensors))
        except Exception as error:
            finding = self.explain(operator, error)
            if not tensors:
                raise Refusal(finding) from error
            result = _mapped(sample, lambda x: self._stand_in(finding, _expected(x, static, shape)))
        ranked = all(
            x.type.shape is not None and (x.type.kind == "sequence" or not isinstance(x.sample, list)) for x in data
        )
        return self._wrap(operator, result, sample, ranked, fixed, rough or any(x.rough for x in data))

    def explain(self, operator: str, error: Exception) -> Finding:
        return located(self.translator.explain(operator, error), self.translator.source)

    def _sample(self, schema: Schema, args: Sequence[Any]) -> tuple[Any, bool]:
        """What the operator returns, and whether made-up operands were needed for that."""
        try:
            return samples.run(schema, args), False
        except Exception as error:
            if self.on_example:
                reason = f"{schema.operator} fails on the example: {brief(error)}"
                raise self.refusal(diagnose(rules.capture_failed, reason=reason)) from error
        return samples.guess(schema, args), True

    def _translate(self, schema: Schema, args: Sequence[Any], types: Types, quantizes: bool) -> Any:
        if quantizes:
            from trueup_onnx.symbolics import quantized

            for argument, x in zip(schema.arguments, args, strict=False):
                if isinstance(x, Datum) and not x.fixed and quantized.sets_grid(schema.name, argument.name):
                    raise Unsupported("the scale or zero point of its result is computed at run time")
        elif schema.name.startswith(("quantized::", "aten::quantize", "aten::dequantize")):
            import trueup_onnx.symbolics.quantized  # noqa: F401
        positional, keywords = schema.split([self.operand(x) for x in args])
        return self.translator.apply(self.g, schema.operator, positional, keywords, types)

    def unavailable(self, finding: Finding, sample: torch.Tensor) -> Datum:
        """Contents of a static shape that are refused if an output depends on them."""
        return Datum(self._stand_in(finding, Datum.of(sample).type), sample)

    def _stand_in(self, finding: Finding, type: Types) -> Value:
        assert isinstance(type, Type)
        value = Value(ir.Value(), Type()).typed(type)
        self.refused[value.ir] = finding
        return value

    def _wrap(self, operator: str, result: Any, sample: Any, ranked: bool, fixed: bool, rough: bool) -> Any:
        if isinstance(result, Unsupported):
            return Refusal(self.explain(operator, result))
        if isinstance(result, list | tuple):
            found = [None] * len(result) if sample is None else sample
            items = [self._wrap(operator, x, each, ranked, fixed, rough) for x, each in zip(result, found, strict=True)]
            return (
                items
                if isinstance(sample, list) or (sample is None and len(schema_of(operator).returns) == 1)
                else tuple(items)
            )
        if result is None:
            return None
        if isinstance(result, Complex):
            return self._wrap_complex(operator, result, sample, ranked, fixed, rough)
        if sample is None:
            if not isinstance(result, Value):
                return result
            kind = "tensor" if schema_of(operator).returns[0].startswith(("Tensor", "List[Tensor")) else "scalar"
            sample, ranked = samples.blank(Type(result.dtype, result.type.shape, kind)), False  # type: ignore[arg-type]
        if not isinstance(sample, torch.Tensor):
            return self.number(result, sample)
        shape = result.type.shape
        if ranked and (shape is None or len(shape) != sample.dim()):
            shape = (None,) * sample.dim()
        elif shape is not None and self.on_example and len(shape) == sample.dim():
            shape = tuple(
                None if isinstance(a, int) and a != b else a for a, b in zip(shape, sample.shape, strict=True)
            )
        if sample.is_quantized:
            from trueup_onnx.symbolics import quantized

            result = quantized.quantize(self.g, self.named(result, shape), sample)
        return Datum(self.named(result, shape), sample, fixed, rough=rough)

    def _wrap_complex(self, operator: str, z: Complex, sample: Any, ranked: bool, fixed: bool, rough: bool) -> Any:
        finding = self.explain(operator, Unsupported("its complex result enters a loop or a branch"))
        if sample is None:
            return Refusal(finding)
        real = self.value(self._wrap(operator, z.real, sample.real, ranked, fixed, rough))
        self.g.measure(real)
        value = self._stand_in(finding, Type(sample.dtype, real.type.shape))
        self.parts[value.ir] = Complex(real, self.named(z.imaginary, real.type.shape))
        return Datum(value, sample, fixed, rough=rough)


def _repeatable(schema: Schema) -> bool:
    random = torch.Tag.nondeterministic_seeded in schema.tags
    return not random and "empty" not in schema.name and schema.name.startswith(("aten::", "prim::", "quantized::"))


def _decoded(argument: Any, type: str) -> Any:
    """TorchScript holds dtypes, layouts and memory formats as integers."""
    if isinstance(argument, int):
        if "ScalarType" in type:
            return dtype_from_code(argument)
        if "MemoryFormat" in type:
            return _MEMORY_FORMATS[argument]
        if "Layout" in type and argument == 0:
            return torch.strided
    return argument


def _expected(sample: Any, static: bool, shape: Shape | None) -> Types:
    if isinstance(sample, list | tuple):
        return tuple(_expected(item, static, None) for item in sample)
    if not isinstance(sample, torch.Tensor):
        return None if sample is None else Type(scalar_type(sample), (), "scalar")
    return Type(
        torch.float32 if sample.is_quantized else stored_dtype(sample), tuple(sample.shape) if static else shape
    )


def _mapped(result: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(result, list):
        return [_mapped(item, function) for item in result]
    if isinstance(result, tuple):
        return tuple(_mapped(item, function) for item in result)
    return None if result is None else function(result)
