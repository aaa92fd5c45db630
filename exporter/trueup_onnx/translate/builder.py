"""The graph builder: the `g` that every symbolic function is given."""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import onnx
import onnx_ir as ir
import torch
from onnx_ir import tensor_adapters

from trueup.diagnostics import Finding
from trueup_onnx.aten.graph import Graph, Kind, Shape, Type, Types
from trueup_onnx.errors import Source, Unsupported
from trueup_onnx.translate import opsets
from trueup_onnx.translate.inference import infer
from trueup_onnx.translate.values import (
    NUMBER_TYPES,
    Array,
    Complex,
    Int,
    Ints,
    Pending,
    Value,
    onnx_dtype,
    onnx_type,
    torch_dtype,
)

_LARGEST_SHARED_CONSTANT = 1024
# Their inputs are not operands of one common type, so they are written exactly as given.
_VERBATIM = frozenset({"Cast", "CastLike", "Identity", "If", "Loop", "Scan", "QuantizeLinear", "DequantizeLinear"})


class Translation(Protocol):
    """What the builders of one export share, and what symbolic functions and front ends may ask of the translator."""

    opset: int
    assume_finite: bool
    source: Source
    """The user's code behind the nodes that are being added. Whoever walks the program keeps it current."""
    operator: str
    expected: Types
    findings: list[Finding]
    cause: Exception | None
    """The first exception from a symbolic function that was no refusal."""
    domains: dict[str, int]
    functions: dict[tuple[str, str], ir.Function]
    embedded: dict[tuple[str, str], onnx.FunctionProto]

    def run(
        self, g: Builder, graph: Graph, args: Sequence[Any], on_node: Callable[[], None] | None = None
    ) -> list[Any]: ...

    def read(self, g: Builder, argument: Any) -> Any: ...

    def apply(self, g: Builder, operator: str, args: Sequence[Any], kwargs: dict[str, Any], types: Types) -> Any: ...

    def call(
        self, g: Builder, operator: str, args: Sequence[Any], kwargs: dict[str, Any], expected: Types = None
    ) -> Any: ...

    def explain(self, operator: str, error: Exception) -> Finding: ...

    def record(self, finding: Finding) -> None: ...


class Builder:
    """Adds nodes to one ONNX graph or subgraph."""

    def __init__(self, translator: Translation, parent: Builder | None = None) -> None:
        self.translator = translator
        self.opset: int = translator.opset
        self.assume_finite: bool = translator.assume_finite
        """Whether the user has promised that no tensor holds NaN or an infinity."""
        self.nodes: list[ir.Node] = []
        self.sizes: ChainMap[str, Value] = parent.sizes.new_child() if parent else ChainMap()
        """The value that holds each named dimension."""
        self._constants: dict[tuple[Any, ...], Value] = {}

    @property
    def expected(self) -> Types:
        """The type of the current operator's result, if the front end knows it. Read it before any `call`."""
        return self.translator.expected

    @property
    def expected_shape(self) -> Shape | None:
        return self.expected.shape if isinstance(self.expected, Type) else None

    def require(self, opset: int, reason: str) -> None:
        """Refuse unless the target opset is at least `opset`."""
        if self.opset < opset:
            raise Unsupported(reason, opset=opset)

    def call(self, operator: str, /, *args: Any, **kwargs: Any) -> Any:
        """Translate another PyTorch operator, such as `aten::add.Tensor`, with its defaults filled in."""
        return self.translator.call(self, operator, args, kwargs)

    def inline(self, graph: Graph, *args: Any) -> list[Any]:
        """Translate an ATen subgraph into this graph, and return its outputs."""
        return self.translator.run(self, graph, args)

    def const(self, data: Any, dtype: torch.dtype | None = None) -> Value:
        """A constant from a number, nested lists, an array or a tensor. Numbers convert as they do in PyTorch."""
        if isinstance(data, torch.Tensor):
            dtype = dtype or data.dtype
            array = tensor_adapters.TorchTensor(data.detach().to("cpu", dtype)).numpy()
            array = array.copy() if array.size <= _LARGEST_SHARED_CONSTANT else array
        else:
            array = np.asarray(data)
            if dtype is None:
                dtype = torch_dtype(ir.DataType.from_numpy(array.dtype))
                assert dtype is not None
            with np.errstate(all="ignore"):
                array = array.astype(onnx_dtype(dtype).numpy(), copy=False)
        key = (dtype, array.shape, array.tobytes()) if array.size <= _LARGEST_SHARED_CONSTANT else None
        if key in self._constants:
            return self._constants[key]
        tensor = ir.Tensor(array, dtype=onnx_dtype(dtype))
        (output,) = self._append("", "Constant", (), [ir.Attr("value", ir.AttributeType.TENSOR, tensor)], 1).outputs
        output.const_value = tensor
        value = Value(output, Type(dtype, array.shape), const=array)
        if key:
            self._constants[key] = value
        return value

    def cast(self, x: Any, dtype: torch.dtype) -> Value:
        """A value or a number as a value of the given type. Nothing is added if it has that type already."""
        if not isinstance(x, Value):
            return self.const(x, dtype)
        if x.known_dtype == dtype:
            return x
        if dtype.is_complex or x.kind in ("sequence", "optional"):
            raise Unsupported(f"ONNX cannot convert a {x.kind} to {dtype}")
        if x.const is not None and x.const.size <= _LARGEST_SHARED_CONSTANT:
            return self.const(x.const, dtype)
        for each in (dtype, x.known_dtype or dtype):
            if needed := opsets.first_with_type(each, self.opset):
                raise Unsupported(f"{each} is used", opset=needed)
        return self.op("Cast", x, to=dtype)

    def ints(self, items: Ints | int) -> Value:
        """A 1-D int64 value, as ONNX takes shapes and axes, from integers that may be known only at run time."""
        if isinstance(items, Value):
            items = self.cast(items, torch.int64)
            return items if items.rank == 1 else self.op("Reshape", items, [-1])
        if isinstance(items, int):
            items = [items]
        known = as_constant(items)
        if known is not None:
            return self.const(known, torch.int64)
        parts = [
            self.op("Unsqueeze", self.cast(x, torch.int64), axes=[0])
            if isinstance(x, Value) and x.rank == 0
            else self.ints(x)
            for x in items
        ]
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=0)

    def size(self, x: Value, dim: int) -> Int:
        """One size of a tensor: an `int` if it is static, and otherwise a run-time number."""
        shape = x.type.shape
        size = None if shape is None else shape[dim]
        if isinstance(size, int):
            return size
        if size is not None and size in self.sizes:
            return self.sizes[size]
        index = dim if shape is None else dim % len(shape)
        if index < 0:
            self.require(11, "a size is counted from the end of a shape of unknown length")
        value = self.op("Gather", self.op("Shape", x), index).typed(Type(torch.int64, (), "scalar"))
        if size is not None:
            self.sizes[size] = value
        return value

    def measure(self, x: Value) -> None:
        """Take all later uses of this tensor's named sizes from it, which keeps shape arithmetic near the inputs."""
        for dim, size in enumerate(x.type.shape or () if x.kind == "tensor" else ()):
            if isinstance(size, str):
                self.size(x, dim)

    def shape(self, x: Value) -> list[Int]:
        return [self.size(x, dim) for dim in range(x.rank)]

    def op(self, op_type: str, /, *inputs: Any, **named: Any) -> Value:
        """Add a node with one output. See `multi`."""
        return self.multi(op_type, 1, *inputs, **named)[0]

    def multi(self, op_type: str, count: int, /, *inputs: Any, **named: Any) -> list[Value]:
        """Add a node and return its outputs.

        An operand whose type the opset or ONNX Runtime lacks is widened without loss, and the result is cast back.
        An operator, attribute or type that the opset cannot offer is refused, naming the opset that does.

        Args:
            op_type: An ONNX operator, or `domain::name` for one outside the standard.
            count: The number of outputs.
            *inputs: Values, `None`, or numbers and lists, which take the type that the schema implies.
            **named: Attributes or inputs, whichever this opset makes them. `None` is left out.
        """
        if "::" in op_type:
            return self._custom(op_type, count, inputs, named)
        signature = opsets.signature(op_type, self.opset)
        if signature is None:
            raise Unsupported(f"ONNX's {op_type} is not available", opset=opsets.first_opset(op_type, self.opset))
        given, attributes = self._arrange(op_type, signature, inputs, named)
        last = len(signature.input_types) - 1
        parameters = [signature.input_types[min(index, last)] for index in range(len(given))]

        floats = {
            parameter: x.dtype
            for parameter, x in zip(parameters, given, strict=True)
            if isinstance(x, Value) and x.kind == "tensor" and x.known_dtype and x.dtype.is_floating_point
        }
        if floats and op_type not in _VERBATIM:  # a run-time number converts as a constant one does
            given = [
                self.cast(x, floats[name]) if name in floats and isinstance(x, Value) and x.kind == "scalar" else x
                for name, x in zip(parameters, given, strict=True)
            ]
        bound: dict[str, torch.dtype] = {}
        for parameter, x in zip(parameters, given, strict=True):
            dtype = x.known_dtype if isinstance(x, Value) and x.kind in ("tensor", "scalar") else None
            if dtype and bound.setdefault(parameter, dtype) != dtype and op_type not in _VERBATIM:
                raise TypeError(f"the operands of {op_type} differ in type: {bound[parameter]} and {dtype}")
        carriers = {}
        if op_type not in _VERBATIM:
            carriers = {name: opsets.carrier(op_type, self.opset, name, dtype) for name, dtype in bound.items()}
        operands: list[Value | None] = []
        for parameter, x in zip(parameters, given, strict=True):
            if x is not None and not isinstance(x, Value):
                dtype = carriers.get(parameter) or opsets.default_dtype(signature.allowed[parameter])
                x = self._literal(x, dtype)
                if op_type not in _VERBATIM:
                    carriers.setdefault(parameter, x.dtype)
            elif x is not None and parameter in carriers and x.known_dtype:
                x = self.cast(x, carriers[parameter])
            operands.append(x)

        node = self._append("", op_type, operands, attributes, count)
        results = []
        for index, output in enumerate(node.outputs):
            parameter = signature.output_types[min(index, len(signature.output_types) - 1)]
            dtype = carriers.get(parameter) or opsets.default_dtype(signature.allowed[parameter])
            if op_type == "Cast":
                dtype = torch_dtype(node.attributes["to"].as_int())
            pending = Pending(operands, functools.partial(infer, signature.schema, node, operands, index))
            kind = _output_kind(op_type, signature.allowed[parameter], operands)
            result = Value(output, Type(dtype, None, kind), pending=pending)
            results.append(
                self.cast(result, bound[parameter]) if parameter in carriers and parameter in bound else result
            )
        return results

    def subgraph(self, body: Callable[..., Sequence[Any]], inputs: Sequence[Type] = ()) -> tuple[ir.Graph, list[Value]]:
        """Build the body of an `If`, `Loop` or `Scan`. It may use the values of the graphs around it.

        Args:
            body: Called with a new builder and one value for each input. It returns a flat list of outputs.
            inputs: The types of the subgraph's inputs.

        Returns:
            The graph, to be given as an attribute, and its outputs, for their types only.
        """
        inner = Builder(self.translator, self)
        parameters = [Value(ir.Value(), Type()).typed(type) for type in inputs]
        outputs = []
        for result in body(inner, *parameters):
            value = result if isinstance(result, Value) else inner.number(result)
            outputs.append(inner._copy(value).typed(value.type))
        graph = ir.Graph([x.ir for x in parameters], [x.ir for x in outputs], nodes=inner.nodes, name="body")
        return graph, outputs

    def _copy(self, value: Value) -> Value:
        """A subgraph's output must be made by one of its own nodes."""
        if value.kind != "sequence" or self.opset >= 14:
            return self.op("Identity", value)
        self.require(13, "a list passes through a loop or a branch")
        return self.op("SequenceErase", self.op("SequenceInsert", value, self.const([], value.dtype)))

    def number(self, number: Any) -> Value:
        """A Python number as a value that still promotes as a number."""
        dtype = next((dtype for kind, dtype in NUMBER_TYPES.items() if isinstance(number, kind)), None)
        if dtype is None:
            what = "a complex tensor" if isinstance(number, Complex) else repr(number)
            raise Unsupported(f"{what} is given where only a real tensor or a number can be")
        return self.const(number, dtype).typed(Type(dtype, (), "scalar"))

    def _literal(self, data: Any, dtype: torch.dtype | None) -> Value:
        if isinstance(data, list | tuple) and (not data or any(isinstance(x, Value) for x in data)):
            return self.cast(self.ints(data), dtype or torch.int64)
        if dtype is None and not isinstance(data, np.ndarray | torch.Tensor) and np.asarray(data).dtype.kind == "f":
            dtype = torch.float32
        return self.const(data, dtype)

    def _arrange(
        self, op_type: str, signature: opsets.Signature, inputs: Sequence[Any], named: dict[str, Any]
    ) -> tuple[list[Any], list[ir.Attr]]:
        given, attributes = list(inputs), []
        for name, value in named.items():
            if value is None:
                continue
            if name in signature.attributes:
                attribute = _attribute(name, signature.attributes[name], value)
                if attribute is None:
                    needed = opsets.first_opset(op_type, self.opset, lambda later: name in later.input_names)  # noqa: B023
                    raise Unsupported(f"`{name}` of ONNX's {op_type} is computed at run time", opset=needed)
                attributes.append(attribute)
            elif name in signature.input_names:
                index = signature.input_names.index(name)
                given += [None] * (index + 1 - len(given))
                given[index] = value
            else:
                needed = opsets.first_opset(
                    op_type,
                    self.opset,
                    lambda later: name in later.attributes or name in later.input_names,  # noqa: B023
                )
                raise Unsupported(f"ONNX's {op_type} has no `{name}`", opset=needed)
        while given and given[-1] is None:
            given.pop()
        return given, attributes

    def _custom(self, name: str, count: int, inputs: Sequence[Any], named: dict[str, Any]) -> list[Value]:
        domain, _, op_type = name.partition("::")
        self.translator.domains.setdefault(domain, 1)
        operands = [x if x is None or isinstance(x, Value) else self._literal(x, None) for x in inputs]
        attributes = ir.convenience.convert_attributes({key: x for key, x in named.items() if x is not None})
        return [Value(output, Type()) for output in self._append(domain, op_type, operands, attributes, count).outputs]

    def _append(
        self, domain: str, op_type: str, inputs: Sequence[Value | None], attributes: Sequence[ir.Attr], count: int
    ) -> ir.Node:
        operands = [None if x is None else x.ir for x in inputs]
        node = ir.Node(domain, op_type, operands, attributes, num_outputs=count, name=self.translator.source.module)
        if op_type in ("If", "Loop"):  # verification reports them by their line
            node.meta["source"] = self.translator.source
        self.nodes.append(node)
        return node


def as_constant(argument: Any) -> Any:
    """A number or a list of numbers as plain Python data, or `None` if any of it is known only at run time."""
    if isinstance(argument, Value):
        return None if argument.const is None else argument.const.tolist()
    if isinstance(argument, list | tuple):
        items: list[Any] = []
        for item in map(as_constant, argument):
            if item is None:
                return None
            items += item if isinstance(item, list) else [item]
        return items
    return argument


def constant(argument: Any, what: str) -> Any:
    """Like `as_constant`, but refuses an argument that is known only at run time."""
    known = as_constant(argument)
    if known is None and argument is not None:
        raise Unsupported(f"{what} must be constant, but is computed at run time")
    return known


def declare(name: str, type: Type) -> Value:
    """A graph input or an initializer."""
    assert type.dtype is not None
    return Value(ir.Value(name=name, type=onnx_type(type.dtype, type.kind)), Type()).typed(type)


def _output_kind(op_type: str, allowed: frozenset[str], operands: Sequence[Value | None]) -> Kind:
    if op_type == "Identity" and operands[0] is not None and operands[0].kind != "scalar":
        return operands[0].kind
    return _kind_of(allowed)


@functools.cache
def _kind_of(allowed: frozenset[str]) -> Kind:
    if all(name.startswith("seq(") for name in allowed):
        return "sequence"
    return "optional" if all(name.startswith("optional(") for name in allowed) else "tensor"


def _attribute(name: str, kind: ir.AttributeType, value: Any) -> ir.Attr | None:
    if kind == ir.AttributeType.TENSOR:
        array: Array | None = value.const if isinstance(value, Value) else value
        return None if array is None else ir.Attr(name, kind, ir.tensor(array))
    if isinstance(value, torch.dtype):
        return ir.Attr(name, kind, int(onnx_dtype(value)))
    if kind in (ir.AttributeType.INT, ir.AttributeType.FLOAT, ir.AttributeType.INTS, ir.AttributeType.FLOATS):
        value = as_constant(value)
        if value is None:
            return None
        numbers = value if isinstance(value, list) else [value]
        if kind == ir.AttributeType.INT:
            (value,) = map(int, numbers)
        elif kind == ir.AttributeType.FLOAT:
            (value,) = map(float, numbers)
        else:
            value = [int(x) if kind == ir.AttributeType.INTS else float(x) for x in numbers]
    return ir.Attr(name, kind, value)
