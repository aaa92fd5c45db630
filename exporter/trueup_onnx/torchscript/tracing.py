"""Traces an eager model. Whatever Python reads from a tensor is recorded, and refused if it depends on the inputs."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.capture import checks
from trueup_onnx.errors import ExportError, Source, brief, diagnose, located
from trueup_onnx.inputs import isolation
from trueup_onnx.inputs.example import Example
from trueup_onnx.inputs.objects import flat_results
from trueup_onnx.model_code import is_library
from trueup_onnx.torch_internals import frames, pytree
from trueup_onnx.torch_internals import torchscript as jit
from trueup_onnx.torch_internals.tensors import storage_id
from trueup_onnx.torchscript import dependence
from trueup_onnx.torchscript.data import Refusal
from trueup_onnx.torchscript.entry import ScriptProgram
from trueup_onnx.torchscript.interpreter import Machine

# They return Python data that is the same for every input.
_METADATA = frozenset(
    {"dim", "ndim", "ndimension", "dtype", "device", "layout", "element_size", "itemsize", "names", "type"}
    | {"is_cpu", "is_cuda", "is_meta", "is_mps", "is_xpu", "is_nested", "is_quantized", "is_sparse", "is_mkldnn"}
    | {"is_floating_point", "is_complex", "is_signed", "is_contiguous", "is_leaf", "is_inference", "is_conj", "is_neg"}
    | {"requires_grad", "grad", "grad_fn", "qscheme", "q_scale", "q_zero_point", "q_per_channel_axis", "result_type"}
    | {"get_device", "__hash__", "__repr__", "__setitem__", "__dir__", "_version", "_base"}
    | {"size", "shape", "numel", "nelement"}  # the tracer makes tensors of these
)
_FROM_SIZES = frozenset({"__len__", "stride", "storage_offset", "nbytes", "is_same_size"})
_CONSTRUCTORS = frozenset({"tensor", "as_tensor", "asarray", "new_tensor", "new"})


class Reading(NamedTuple):
    """A place where Python took something out of a tensor."""

    how: str
    source: Source
    in_library: bool


class Recorder(TorchFunctionMode):
    """Keeps a copy, in the trace, of each tensor whose contents leave PyTorch."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.paths = {id(module): path for path, module in model.named_modules()}
        self.readings: list[Reading] = []
        self.tensors: list[torch.Tensor] = []
        self.conversions: list[warnings.WarningMessage] = []
        """The tracer's warnings, which tell when an operator turned an argument into a number."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = func.__self__.__name__ if func.__name__ in ("__get__", "__set__") else func.__name__  # type: ignore[attr-defined]
        if name == "data":  # the tracer takes it for a constant
            if func.__name__ == "__set__":
                reason = "a tensor's `data` is replaced, which a trace does not record"
                raise ExportError(located(diagnose(rules.unsupported_mutation, reason=reason), self._caller()[0]))
            return args[0].detach()
        if hasattr(func, "__code__") and not name.startswith("__") and not hasattr(torch.Tensor, name):
            with self:  # what a function that is written in Python does inside
                return torch.overrides.redispatch_function(func, types, args, kwargs)  # type: ignore[no-untyped-call]
        if not jit.is_tracing() or name in _METADATA:
            return func(*args, **kwargs or {})
        self.conversions.clear()
        result = func(*args, **kwargs or {})
        tensors = [x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        if name in _FROM_SIZES:
            self._record(name, [size for x in tensors for size in x.shape[: 1 if name == "__len__" else None]])
        elif name == "unbind":  # a Python loop over a tensor
            self._record("iter", [tensors[0].size(*args[1:] or [(kwargs or {}).get("dim", 0)])])
        elif not any(isinstance(x, torch.Tensor) for x in pytree.tree_leaves(result)):
            self._record(name, tensors)
        elif name in _CONSTRUCTORS:
            lists = [x for x in (*args, *(kwargs or {}).values()) if isinstance(x, list | tuple)]
            self._record(name, [x for x in pytree.tree_leaves(lists) if isinstance(x, torch.Tensor)])
            if not any(result is x for x in tensors):
                return result.clone()  # or a write would reach the constant
        elif any(str(x.message).startswith("Converting a tensor") for x in self.conversions):
            self._record(name, [x for x in tensors if int(x.numel()) == 1] or tensors)
        return result

    def _record(self, how: str, tensors: Sequence[Any]) -> None:
        for tensor in tensors:
            self.readings.append(Reading(how.strip("_"), *self._caller()))
            self.tensors.append(tensor.clone())

    def _caller(self) -> tuple[Source, bool]:
        """The user's innermost line and module, and whether one of PyTorch's layers is running inside it."""
        place, module, in_library = None, None, False
        for frame in frames.stack():
            owner = frames.running_module(frame)
            if module is None and id(owner) in self.paths:
                module, in_library = self.paths[id(owner)], place is None and is_library(frame.f_code.co_filename)
            if place is None and not is_library(frame.f_code.co_filename):
                place = frame.f_code.co_filename, frame.f_lineno
        path, line = place or ("", 0)
        return Source(path, line, module or ""), in_library


class _Flat(torch.nn.Module):
    """The model with flat tensors in and out, followed by the tensors that Python read."""

    def __init__(self, model: torch.nn.Module, example: Example, recorder: Recorder, returned: list[Any]) -> None:
        super().__init__()
        self.model = model
        self.call = example, recorder, returned

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        example, recorder, returned = self.call
        args, kwargs = example.with_values(list(inputs))
        with recorder:
            result = self.model(*args, **kwargs)
        returned += flat_results(result)
        return (*(x for x in returned if isinstance(x, torch.Tensor)), *recorder.tensors)


@dataclass(eq=False)
class Trace(ScriptProgram):
    returned: list[Any] = field(default_factory=list)
    """The flattened results of the eager model."""
    readings: list[Reading] = field(default_factory=list)

    def call(self, machine: Machine, inputs: list[Any]) -> Any:
        module = machine.attributes.module(jit.compiled(self.model), "")
        (results,) = machine.invoke(machine.attributes.method(module, "forward"), [module, *inputs])
        count = len(results) - len(self.readings)
        findings = []
        for reading, tensor in zip(self.readings, results[count:], strict=True):
            if isinstance(tensor, Refusal):
                raise tensor
            found = dependence.of(machine, machine.heap.read(tensor))
            if found.on_data:
                finding = diagnose(
                    rules.data_dependent_branch,
                    detail=f"`{reading.how}` is applied to a tensor that depends on the inputs",
                )
                findings.append(located(finding, reading.source))
            elif found.dimension and reading.how != "bool":
                input, axis = found.dimension
                finding = diagnose(
                    rules.static_dimension,
                    input=input,
                    axis=axis,
                    reason=f"`{reading.how}` turns it into a Python number",
                )
                findings.append(located(finding, reading.source))
            elif found.dimension and not reading.in_library and not _only_guards_a_raise(reading.source):
                input, axis = found.dimension
                reason = "a test on it picks a path, and a model with quantized layers is traced along only one"
                finding = diagnose(rules.static_dimension, input=input, axis=axis, reason=reason)
                help = "script the module that makes this test, or export the float model and quantize the file"
                findings.append(located(finding._replace(help=help), reading.source))
        if findings:
            raise Refusal(*findings)
        tensors = iter(results)
        return [next(tensors) if isinstance(x, torch.Tensor) else x for x in self.returned]


def _only_guards_a_raise(source: Source) -> bool:
    return checks.passing_answer(source.path, source.line) is not None


def trace(model: torch.nn.Module, example: Example) -> Trace:
    recorder = Recorder(model)
    returned: list[Any] = []
    inputs = tuple(torch.as_tensor(slot.value).clone() for slot in example.slots)
    buffers = dict(model.named_buffers())
    try:
        with isolation.running(model, model.parameters()), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            recorder.conversions = caught
            traced = torch.jit.trace(_Flat(model, example, recorder, returned), inputs, check_trace=False)  # type: ignore[no-untyped-call]
            replaced = [buffers[name] for name, x in model.named_buffers() if buffers.get(name, x) is not x]
    except ExportError:
        raise
    except Exception as error:
        raise ExportError(diagnose(rules.capture_failed, reason=brief(error))) from error
    storages: set[Hashable] = {storage_id(x) for x in replaced}
    return Trace(traced, example, returned, recorder.readings, prefix="model.", replaced=storages)
