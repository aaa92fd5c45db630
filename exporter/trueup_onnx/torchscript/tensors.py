"""TorchScript's operators between tensors and numbers or lists, and those whose result's structure can vary."""

from __future__ import annotations

from typing import Any

import torch

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.aten.graph import Type, static_sizes
from trueup_onnx.errors import Unsupported, diagnose
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.torchscript import lists, samples, scalars
from trueup_onnx.torchscript.code import Step, schema_of
from trueup_onnx.torchscript.data import Box, Cell, Datum, Raised, Run, Tensor, leaves
from trueup_onnx.torchscript.interpreter import Machine
from trueup_onnx.torchscript.primitives import primitive
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.dtypes import dtype_from_code, scalar_type
from trueup_onnx.translate.values import Value

_NUMBER_TYPES = {
    "Int": int,
    "IntImplicit": int,
    "Float": float,
    "FloatImplicit": float,
    "Bool": bool,
    "is_nonzero": bool,
}


@primitive(
    "prim::dtype",
    "prim::device",
    "prim::layout",
    "prim::is_cpu",
    "prim::is_cuda",
    "prim::is_meta",
    "prim::is_mkldnn",
    "prim::is_mps",
    "prim::is_nested",
    "prim::is_quantized",
    "prim::is_sparse",
    "prim::is_xpu",
    "prim::requires_grad",
    "prim::itemsize",
    "aten::element_size",
    "aten::is_complex",
    "aten::is_floating_point",
    "aten::is_pinned",
    "aten::is_signed",
    "aten::q_scale",
    "aten::q_zero_point",
    "aten::qscheme",
    "aten::is_contiguous",
)
def property_of(machine: Machine, step: Step, tensor: Tensor, *args: Any) -> Any:
    """What is the same for every input, or in the case of contiguity decides only how a result is computed."""
    assert step.schema is not None
    return samples.run(step.schema, [machine.heap.read(tensor), *args])


@primitive("aten::size", "aten::sym_size", "prim::shape")
def size(machine: Machine, step: Step, tensor: Tensor, dim: Any = None) -> Any:
    datum = machine.heap.read(tensor)
    if dim is None:
        return lists.new_list(machine, scalars.sizes(machine.evaluator, datum))
    shape = datum.type.shape
    if isinstance(dim, int) and shape is not None and not -len(shape) <= dim < len(shape):
        raise Raised(f"IndexError: a tensor of {len(shape)} dimensions has no dimension {dim}")
    return scalars.size(machine.evaluator, datum, dim)


@primitive("aten::len.Tensor")
def first_size(machine: Machine, step: Step, tensor: Tensor) -> Any:
    return size(machine, step, tensor, 0)


@primitive("aten::dim")
def rank(machine: Machine, step: Step, tensor: Tensor) -> Any:
    datum = machine.heap.read(tensor)
    shape = datum.type.shape
    return lists.length(machine, scalars.sizes(machine.evaluator, datum)) if shape is None else len(shape)


@primitive("aten::numel")
def numel(machine: Machine, step: Step, tensor: Tensor) -> Any:
    datum, evaluator = machine.heap.read(tensor), machine.evaluator
    return evaluator.number(evaluator.g.call("aten::numel", evaluator.value(datum)), datum.sample.numel())


@primitive(
    "aten::item",
    "aten::Int.Tensor",
    "aten::Float.Tensor",
    "aten::Bool.Tensor",
    "aten::is_nonzero",
    "aten::IntImplicit",
    "aten::FloatImplicit",
    "aten::ScalarImplicit",
)
def to_number(machine: Machine, step: Step, tensor: Any) -> Any:
    kind = _NUMBER_TYPES.get(step.kind.removeprefix("aten::"))
    if not isinstance(tensor, Tensor):
        return kind(tensor) if kind else tensor
    return scalars.from_tensor(machine.evaluator, machine.heap.read(tensor), kind)


@primitive("prim::NumToTensor")
def number_to_tensor(machine: Machine, step: Step, number: Any) -> Tensor:
    return Tensor(Cell(scalars.to_tensor(machine.evaluator, number)))


@primitive("aten::tensor", "aten::as_tensor")
def new_tensor(machine: Machine, step: Step, data: Any, dtype: Any, *storage: Any) -> Any:
    if isinstance(dtype, Datum):
        raise Unsupported("the dtype is chosen at run time")
    if isinstance(data, Tensor):
        return converted(machine, step, data, dtype, False, False)
    if dtype is not None:
        dtype = dtype_from_code(dtype)
    else:
        name = step.node.inputsAt(0).type().annotation_str
        dtype = torch.int64 if "int" in name else torch.bool if "bool" in name else torch.get_default_dtype()
    return Tensor(Cell(_stacked(machine, machine.heap.contents(data), dtype)))


def _stacked(machine: Machine, data: Any, dtype: torch.dtype) -> Datum:
    evaluator = machine.evaluator
    result: Datum
    if isinstance(data, Run):
        result = evaluator.apply("aten::to.dtype", lists.as_vector(machine, data), dtype)
    elif not isinstance(data, list):
        result = scalars.to_tensor(evaluator, data, dtype)
    elif all(isinstance(x, int | float) for x in leaves(data)):
        result = Datum.of(torch.tensor(data, dtype=dtype))
    else:
        result = evaluator.apply("aten::stack", [_stacked(machine, item, dtype) for item in data], 0)
    return result


@primitive("prim::tolist")
def to_list(machine: Machine, step: Step, tensor: Tensor, *annotation: Any) -> Any:
    return _listed(machine, machine.heap.read(tensor))


def _listed(machine: Machine, datum: Datum) -> Any:
    evaluator, shape = machine.evaluator, datum.type.shape
    if shape == ():
        return scalars.from_tensor(evaluator, datum)
    if shape is not None and isinstance(shape[0], int) and (shape[0] <= 16 or len(shape) > 1 or datum.fixed):
        rows = [evaluator.apply("aten::select.int", datum, 0, row) for row in range(shape[0])]
        return Box(Cell([_listed(machine, row) for row in rows]))
    if shape is None or len(shape) > 1:
        raise Unsupported("it gives a list of lists whose length is known only at run time")
    sample = datum.sample.tolist() or datum.sample.new_zeros(1).tolist()
    vector = evaluator.g.cast(evaluator.operand(datum), scalar_type(sample[0]))
    return lists.new_list(machine, Run(Datum(Value(vector.ir, Type(vector.dtype, (None,))), sample), frozenset()))


@primitive("prim::data", "aten::cpu", "aten::cuda", "aten::detach_", "aten::requires_grad_")
def same_memory(machine: Machine, step: Step, tensor: Tensor, *args: Any) -> Any:
    return machine.heap.call(schema_of("aten::alias"), [tensor]) if step.kind == "prim::data" else tensor


@primitive("aten::to.prim_dtype")
def converted(machine: Machine, step: Step, tensor: Tensor, dtype: Any, non_blocking: Any, copy: Any) -> Any:
    dtype = machine.heap.read(tensor).sample.dtype if dtype is None else dtype
    return machine.heap.call(schema_of("aten::to.dtype"), [tensor, dtype, False, copy])


@primitive("aten::to.prim_Device")
def moved(machine: Machine, step: Step, tensor: Tensor, device: Any, *args: Any) -> Any:
    return converted(machine, step, tensor, *args)


@primitive("aten::copy_.int", "aten::copy_.float")
def copy_number(machine: Machine, step: Step, tensor: Tensor, number: Any) -> Any:
    return machine.heap.call(schema_of("aten::fill_.Scalar"), [tensor, number])


@primitive("aten::copy_.Tensor")
def copy_tensor(machine: Machine, step: Step, tensor: Tensor, source: Tensor) -> Any:
    return machine.heap.call(schema_of("aten::copy_"), [tensor, source, False])


@primitive("aten::fill_diagonal_")
def fill_diagonal(machine: Machine, step: Step, tensor: Tensor, number: Any, wrap: Any) -> Tensor:
    if wrap is not False or len(machine.heap.read(tensor).type.shape or ()) != 2:
        raise Unsupported("only the diagonal of a matrix is filled, without wrapping")
    copy_number(machine, step, machine.heap.call(schema_of("aten::diagonal"), [tensor, 0, 0, 1]), number)
    return tensor


@primitive("aten::index.Tensor_hacked_twin")
def index(machine: Machine, step: Step, *args: Any) -> Any:
    return machine.heap.call(schema_of("aten::index.Tensor"), args)


@primitive("aten::index_put.hacked_twin", "aten::index_put_.hacked_twin")
def index_put(machine: Machine, step: Step, *args: Any) -> Any:
    return machine.heap.call(schema_of(step.kind), args)


@primitive("aten::_index_put_impl_")
def index_put_unchecked(machine: Machine, step: Step, *args: Any) -> Any:
    return machine.heap.call(schema_of("aten::index_put_"), args[:4])


@primitive("aten::int_repr")
def integers(machine: Machine, step: Step, tensor: Tensor) -> Tensor:
    datum = machine.heap.read(tensor)
    return Tensor(Cell(Datum(machine.evaluator.value(datum), datum.sample.int_repr(), datum.fixed)))


@primitive("quantized::relu6", "quantized::leaky_relu")
def undeclared_in_place(machine: Machine, step: Step, tensor: Tensor, *args: Any) -> Any:
    """Their schemas do not say that they write to their operand. `leaky_relu` ignores the flag."""
    assert step.schema is not None
    if step.kind == "quantized::leaky_relu":
        return machine.heap.call(step.schema, [tensor, args[0], False, *args[2:]])
    result = machine.heap.call(step.schema, [tensor, False])
    if args[0]:
        machine.heap.assign(tensor, machine.heap.read(result))
    return tensor if args[0] else result


@primitive("aten::cat.default")
def cat(machine: Machine, step: Step, tensors: Box, *args: Any) -> Any:
    """A part of unknown rank may be the empty vector that a loop starts from, which PyTorch skips and ONNX does not."""
    assert step.schema is not None
    heap, evaluator = machine.heap, machine.evaluator
    found = heap.contents(tensors)
    shapes = [x.type.shape for x in found] if isinstance(found, list) else []
    model = next((found[at] for at, shape in enumerate(shapes) if shape is not None and len(shape) > 1), None)
    if None in shapes and model is not None and isinstance(args[0], int):
        sizes: Any = scalars.sizes(evaluator, model)
        sizes[args[0]] = -1
        parts = [x if x.type.shape is not None else evaluator.apply("aten::reshape", x, sizes) for x in found]
        tensors = heap.store(parts)
    return heap.call(step.schema, [tensors, *args])


@primitive(
    "aten::sum.default",
    "aten::mean.default",
    "aten::prod.default",
    "aten::max.default",
    "aten::min.default",
    "aten::any.default",
    "aten::all.default",
)
def reduce_everything(machine: Machine, step: Step, tensor: Tensor, *args: Any) -> Any:
    """These need no rank."""
    assert step.schema is not None
    datum = machine.heap.read(tensor)
    if datum.type.shape is None:
        tensor = machine.heap.store(machine.evaluator.apply("aten::reshape", datum, [-1]))
    return machine.heap.call(step.schema, [tensor, *args])


@primitive("aten::squeeze")
def squeeze(machine: Machine, step: Step, tensor: Tensor, dim: Any = None) -> Any:
    """The rank of the result is unknown if a dynamic dimension may be removed."""
    assert step.schema is not None
    datum, evaluator, dims = machine.heap.read(tensor), machine.evaluator, machine.heap.contents(dim)
    shape = datum.type.shape
    dims = dims if isinstance(dims, list) or dims is None else [dims]
    if isinstance(dims, Run) or any(isinstance(x, Datum) for x in dims or ()):
        raise Unsupported("a dimension is chosen at run time")
    certain = shape is not None and all(
        isinstance(shape[x], int) for x in (range(len(shape)) if dims is None else dims) if shape
    )
    if certain or machine.concrete or datum.sample.is_quantized or (shape is None and dims is not None):
        machine.has_squeezed |= not certain
        return machine.heap.call(step.schema, [tensor] if dim is None else [tensor, dim], keep_rank=shape is not None)
    machine.has_alternative = True
    x = evaluator.value(datum)
    value = portable.squeeze_at_run_time(evaluator.g, x, dims)
    sample = datum.sample.squeeze() if dims is None else datum.sample.squeeze(dims)
    result = Datum(Value(value.ir, Type(x.dtype)), sample, rough=datum.rough)
    return Tensor(machine.heap.new(result, tensor.cell.aliases))


@primitive(
    "aten::split", "aten::split_with_sizes", "aten::unsafe_split", "aten::chunk", "aten::unsafe_chunk", "aten::unbind"
)
def parts(machine: Machine, step: Step, tensor: Any, *args: Any) -> Any:
    """A list of parts, which is a sequence if their number depends on the inputs."""
    assert step.schema is not None
    heap, evaluator = machine.heap, machine.evaluator
    if not isinstance(tensor, Tensor):
        return heap.call(step.schema, [tensor, *args])
    datum, (*lengths, dim) = heap.read(tensor), heap.contents(args)
    x = evaluator.value(datum)
    dim = portable.axis(x, evaluator.operand(dim))
    whole = x.shape[dim]
    if any(isinstance(each, list) for each in lengths) or (
        isinstance(whole, int) and all(isinstance(each, int) for each in lengths)
    ):
        return heap.call(step.schema, [tensor, *args])
    if step.unpacked is not None:
        if not lengths and whole in machine.dimensions:
            input, axis = machine.dimensions[whole]
            reason = f"the model takes it apart into exactly {step.unpacked} tensors"
            raise evaluator.refusal(diagnose(rules.static_dimension, input=input, axis=axis, reason=reason))
        return heap.call(step.schema, [tensor, *args], count=step.unpacked)
    g = evaluator.g
    sizes = _part_sizes(g, x, dim, step.kind, *map(evaluator.operand, lengths))
    sequence = g.op("SplitToSequence", x, sizes, axis=dim, keepdims=bool(lengths))
    type = Type(x.dtype, static_sizes((*x.shape[:dim], *[None] * len(lengths), *x.shape[dim + 1 :])), "sequence")
    found = samples.guess(step.schema, [datum, *lengths, dim]) or [
        samples.blank(type._replace(kind="tensor"), like=datum.sample)
    ]
    evaluator.on_example = False
    return lists.new_list(machine, Run(Datum(Value(sequence.ir, Type()).typed(type), found), tensor.cell.aliases))


def _part_sizes(g: Builder, x: Value, dim: int, operator: str, length: Any = None) -> Value | None:
    if length is None:
        return None
    if "chunk" in operator:
        length = portable.divide(g, portable.add(g, g.size(x, dim), portable.subtract(g, length, 1)), length)
    return g.cast(length, torch.int64)
