"""An `autograd.Function` that has a `symbolic` method is captured as one call, which that method translates.

Its `forward` may be a placeholder or leave PyTorch, so the sizes of the results come first from ONNX's inference.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable
from typing import Any

import onnx_ir as ir
import torch

from trueup_onnx.aten.fx import type_of
from trueup_onnx.aten.graph import Type
from trueup_onnx.capture import control_flow
from trueup_onnx.capture.sizes.formulas import Point, formulas_of
from trueup_onnx.capture.sizes.probing import tensors_in
from trueup_onnx.symbolics.authored import Call
from trueup_onnx.torch_internals import patches, pytree, shapes, tensors, tracing
from trueup_onnx.translate import opsets
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.translator import Translator
from trueup_onnx.translate.values import Value

_UNKNOWN = -1
_DTYPES = sorted({x for x in vars(torch).values() if isinstance(x, torch.dtype)}, key=str)
_library = torch.library.Library("trueup_onnx", "FRAGMENT")  # type: ignore[no-untyped-call]
_SIGNATURE = "(str key, Tensor[] tensors, Scalar[] numbers, SymInt[] sizes, int[] ranks, int[] types) -> Tensor[]"
_library.define("autograd_function" + _SIGNATURE)  # type: ignore[no-untyped-call]


def _results(key: str, operands: list[torch.Tensor], numbers: Any, sizes: Any, ranks: Any, types: Any) -> Any:
    fresh = torch.library.get_ctx().new_dynamic_size
    each = (fresh() if isinstance(size, int) and size == _UNKNOWN else size for size in sizes)
    return [
        operands[0].new_empty(list(itertools.islice(each, rank)), dtype=_DTYPES[type])
        for rank, type in zip(ranks, types, strict=True)
    ]


torch.library.register_fake("trueup_onnx::autograd_function", _results, lib=_library)


def with_symbolic_methods() -> patches.Patch:
    def apply(function: Any, forward: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        operands = tensors_in(args)
        if operands and tracing.current_graph() is not None:
            return _record(function, forward, args, operands)
        return forward(*args)

    return patches.wrapping_autograd_functions(apply)


def _record(function: Any, forward: Callable[..., Any], args: tuple[Any, ...], operands: list[torch.Tensor]) -> Any:
    numbers = [x for x in pytree.tree_leaves(args) if isinstance(x, shapes.Symbolic)]
    call = Call(function.symbolic, args, owner=tracing.current_fake_mode())
    try:
        (sample, written), has_sizes = _run_on_fakes(forward, args), True
    except Exception:
        (sample, written), has_sizes = _run_on_zeros(forward, args), False
    leaves, structure = pytree.tree_flatten(sample)
    results = tensors_in(leaves)
    inferred = _inferred_shapes(call, operands, numbers)

    given = {str(shapes.expression(size)): size for x in operands for size in x.shape}
    sizes = []
    for result, shape in itertools.zip_longest(results, inferred[: len(results)]):
        if shape is None or len(shape) != result.ndim:
            shape = [shapes.expression(size) if has_sizes else None for size in result.shape]
        sizes += [int(name) if name.isdigit() else given.get(name, _UNKNOWN) for name in map(str, shape)]
    ranks, types = [x.ndim for x in results], [_DTYPES.index(x.dtype) for x in results]
    made = torch.ops.trueup_onnx.autograd_function(call.key, operands, numbers, sizes, ranks, types)
    replacements = dict(zip(map(id, results), made, strict=True))
    for position, copy in written.items():
        if id(copy) not in replacements:
            reason = f"{function.__name__}.forward writes to an argument that it does not return"
            control_flow.refuse(reason, "return that argument from forward, and its new value from symbolic")
        replacements[id(copy)] = operands[position].copy_(replacements[id(copy)])
    return pytree.tree_unflatten([replacements.get(id(x), x) for x in leaves], structure)


def _run(forward: Callable[..., Any], copies: tuple[Any, ...]) -> tuple[Any, dict[int, torch.Tensor]]:
    """The result, and by their positions the tensors among the arguments that were written to."""
    before = [(x, tensors.version(x)) for x in tensors_in(copies)]
    result = forward(*copies)
    return result, {position: x for position, (x, version) in enumerate(before) if tensors.version(x) != version}


def _run_on_fakes(forward: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    def answer(question: patches.Question) -> Any:
        if not isinstance(question.hint, bool) and not question.is_check and question.expression.free_symbols:
            raise ValueError("a size is made a plain number, so those of the results hold only for the example")
        return question.hint

    with tracing.unrecorded(), patches.answering(answer):
        return _run(forward, pytree.tree_map_only(torch.Tensor, torch.clone, args))


def _run_on_zeros(forward: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    def concrete(x: Any) -> Any:
        if isinstance(x, torch.Tensor):
            return torch.zeros([concrete(size) for size in x.shape], dtype=x.dtype, device=x.device)
        environment = shapes.environment(x)
        return Point(formulas_of(environment), {}).value(shapes.expression(x)) if environment else x

    with tensors.outside_capture():
        return _run(forward, pytree.tree_map(concrete, args))


def _inferred_shapes(call: Call, operands: list[torch.Tensor], numbers: list[Any]) -> list[Any]:
    """The shapes that ONNX gives the method's results. Any fault in the method is reported when it is translated."""

    def declared(x: Any) -> Value:
        type = type_of(x)
        assert isinstance(type, Type)
        return Value(ir.Value(), Type()).typed(type._replace(example=None))

    values = [declared(x) for x in operands], [declared(x) for x in numbers]
    with contextlib.suppress(Exception), tensors.outside_capture():
        return [x.type.shape for x in call.translate(Builder(Translator(opsets.DEFAULT)), *values)]
    return []
