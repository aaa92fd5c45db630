"""What each ONNX opset offers, read from the operator schemas, and what ONNX Runtime has kernels for."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import onnx
import onnx_ir as ir
import torch

from trueup_onnx.errors import Unsupported
from trueup_onnx.translate.values import onnx_dtype, torch_dtype

LOWEST = 9
DEFAULT = 20
_CHANGED_MEANING = frozenset({"DFT", "GridSample", "GroupNormalization", "RoiAlign", "Split"})

# Types that hold every value of the key exactly, in order of preference.
_WIDER = {
    torch.bool: (torch.uint8, torch.int32, torch.int64, torch.float32),
    torch.uint8: (torch.int32, torch.int64, torch.float32),
    torch.int8: (torch.int32, torch.int64, torch.float32),
    torch.int16: (torch.int32, torch.int64, torch.float32),
    torch.int32: (torch.int64, torch.float64),
    torch.float16: (torch.float32,),
    torch.bfloat16: (torch.float32,),
}


class Signature(NamedTuple):
    """An operator's schema in a form that is quick to consult. Types are parameters (`T`) or fixed (`tensor(bool)`)."""

    schema: onnx.defs.OpSchema
    input_names: tuple[str, ...]
    input_types: tuple[str, ...]
    output_types: tuple[str, ...]
    attributes: dict[str, ir.AttributeType]
    allowed: dict[str, frozenset[str]]


@functools.cache
def signature(op_type: str, opset: int) -> Signature | None:
    try:
        schema = onnx.defs.get_schema(op_type, opset)
    except onnx.defs.SchemaError:
        return None
    if schema.deprecated:
        return None
    inputs = tuple(x.type_str for x in schema.inputs)
    outputs = tuple(x.type_str for x in schema.outputs)
    allowed = {name: frozenset([name]) for name in inputs + outputs}
    allowed |= {limit.type_param_str: frozenset(limit.allowed_type_strs) for limit in schema.type_constraints}
    attributes = {name: ir.AttributeType(int(x.type)) for name, x in schema.attributes.items()}  # type: ignore[call-overload]
    return Signature(schema, tuple(x.name for x in schema.inputs), inputs, outputs, attributes, allowed)


def first_opset(op_type: str, after: int, test: Callable[[Signature], bool] = bool) -> int | None:
    """The first later opset in which the operator exists and passes a test."""
    for opset in range(after + 1, onnx.defs.onnx_opset_version() + 1):
        found = signature(op_type, opset)
        if found and test(found):
            return opset
    return None


def require_same_meaning(op_type: str, written_for: int, opset: int, user: str) -> None:
    """Refuse an operator that `user` wrote for another opset, unless it means the same in this one."""
    theirs, ours = signature(op_type, written_for), signature(op_type, opset)
    if theirs is None or ours is None or not _means_the_same(op_type, theirs, ours):
        reason = f"{user} is written for opset {written_for}, and its {op_type} differs in opset {opset}"
        raise Unsupported(reason, opset=written_for if written_for > opset else None)


def _means_the_same(op_type: str, theirs: Signature, ours: Signature) -> bool:
    """Most new versions of an operator only add types, or attributes whose defaults keep the old meaning."""
    old, new = theirs.schema, ours.schema
    if old.since_version >= new.since_version:
        return old.since_version == new.since_version
    kept = all(
        name in new.attributes and new.attributes[name].default_value == attribute.default_value
        for name, attribute in old.attributes.items()
    )
    return kept and theirs.input_names == ours.input_names and op_type not in _CHANGED_MEANING


@functools.cache
def type_string(dtype: torch.dtype) -> str:
    return f"tensor({onnx_dtype(dtype).name.lower()})"


@functools.cache
def first_with_type(dtype: torch.dtype, opset: int) -> int | None:
    """For a type that an opset lacks, such as bfloat16 before 13, the first one that can convert it."""
    has_type = first_opset("Cast", LOWEST - 1, lambda cast: type_string(dtype) in cast.allowed["T1"])
    return has_type if has_type and has_type > opset else None


@functools.cache
def default_dtype(allowed: frozenset[str]) -> torch.dtype | None:
    """The only type that a parameter allows, or int64 for an index."""
    if allowed == {"tensor(int32)", "tensor(int64)"}:
        return torch.int64
    if len(allowed) == 1 and (name := next(iter(allowed))).startswith("tensor("):
        return torch_dtype(ir.DataType[name[7:-1].upper()])
    return None


@functools.cache
def _kernels() -> dict[str, list[tuple[int, int, dict[str, list[str]]]]]:
    from onnxruntime.capi import _pybind_state

    kernels = defaultdict(list)
    for kernel in _pybind_state.get_all_opkernel_def():
        if kernel.domain == "" and kernel.provider == "CPUExecutionProvider":
            first, last = kernel.version_range
            kernels[kernel.op_name].append((first, last, kernel.type_constraints))
    return kernels


@functools.cache
def has_kernel(op_type: str, opset: int, dtype: torch.dtype, parameter: str | None = None) -> bool:
    """Whether the opset allows a type, by default for the first input, and ONNX Runtime runs it on the CPU."""
    found = signature(op_type, opset)
    if found is None:
        return False
    parameter = parameter or (found.input_types or found.output_types)[0]
    if type_string(dtype) not in found.allowed[parameter]:
        return False
    name = type_string(torch.float32 if dtype == torch.float16 else dtype)  # the runtime inserts these casts itself
    version = found.schema.since_version
    kernels = [types for first, last, types in _kernels().get(op_type, ()) if first <= version <= last]
    if not kernels:
        return bool(found.schema.has_function or found.schema.has_context_dependent_function)  # type: ignore[attr-defined]
    return any(name in types.get(parameter, (name,)) for types in kernels)


@functools.cache
def carrier(op_type: str, opset: int, parameter: str, dtype: torch.dtype) -> torch.dtype:
    """The type in which to give `dtype` to an operator: itself if that runs, or else a wider one that loses nothing."""
    found = signature(op_type, opset)
    assert found is not None
    allowed = found.allowed[parameter]
    legal = [x for x in (dtype, *_WIDER.get(dtype, ())) if type_string(x) in allowed]
    if not legal:
        needed = first_opset(op_type, opset, lambda later: type_string(dtype) in later.allowed.get(parameter, ()))
        raise Unsupported(f"ONNX's {op_type} does not take {dtype}", opset=needed)
    if legal[0] == dtype and dtype.is_floating_point:  # a model in half precision is meant for a device that has it
        return dtype
    return next((x for x in legal if has_kernel(op_type, opset, x, parameter)), legal[0])


def ir_version(opset: int) -> int:
    """The oldest IR version that fits an opset."""
    return max(4, onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)]))


@functools.cache
def highest() -> int:
    """The newest opset that the installed ONNX Runtime loads."""
    import onnxruntime

    for opset in range(onnx.defs.onnx_opset_version(), DEFAULT, -1):
        header = f'<ir_version: {ir_version(opset)}, opset_import: ["": {opset}]>'
        model = onnx.parser.parse_model(header + "probe (float x) => (float y) { y = Identity(x) }")
        try:
            onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
        except Exception:  # the runtime's exceptions share no base class
            continue
        return opset
    return DEFAULT
