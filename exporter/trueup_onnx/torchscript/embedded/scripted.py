"""What eager code does with a scripted module: it calls its methods, and reads and assigns its attributes."""

from __future__ import annotations

import collections
import contextlib
import functools
import types
from collections.abc import Iterator
from typing import Any

import torch

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.capture import control_flow
from trueup_onnx.capture.control_flow import session
from trueup_onnx.errors import diagnose
from trueup_onnx.torch_internals import torchscript as jit
from trueup_onnx.torch_internals.patches import patched
from trueup_onnx.torch_internals.tensors import FakeTensor, storage_id
from trueup_onnx.torchscript.code import Function
from trueup_onnx.torchscript.data import Refusal
from trueup_onnx.torchscript.embedded import arguments, calls
from trueup_onnx.torchscript.embedded.state import State, assigned
from trueup_onnx.torchscript.entry import bind
from trueup_onnx.torchscript.interpreter import Machine


@contextlib.contextmanager
def intercepted(state: State) -> Iterator[None]:
    kind: Any = torch.jit.RecursiveScriptModule  # type: ignore[attr-defined]
    get, set = kind.__getattr__, kind.__setattr__
    call_method, call_function = torch.ScriptMethod.__call__, torch.jit.ScriptFunction.__call__

    def read(module: Any, name: str) -> Any:
        key = hash(jit.compiled(module))
        value = (
            assigned.get()[key, name]
            if (key, name) in assigned.get()
            else _unchanged(state, key, name, get(module, name))
        )
        for refusal in (leaf for leaf in arguments.leaves(value) if isinstance(leaf, Refusal)):
            session.current().refuse(refusal.findings[0])
        return value

    def assign(module: Any, name: str, value: Any) -> None:
        handle = jit.compiled(module)
        if not handle.hasattr(name) or isinstance(value, torch.nn.Module):
            set(module, name, value)
        elif value is not (assigned.get().get((hash(handle), name), handle.getattr(name))):
            state.modules.setdefault(hash(handle), (handle, ""))
            assigned.get()[hash(handle), name] = value
            if control_flow.is_conditional() or hash(handle) not in state.submodules:
                state.unchecked.add((hash(handle), name))

    def method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not jit.needs_interpreter(method):
            return call_method(method, *args, **kwargs)
        return _call(state, method, (method.owner, *args), kwargs)

    def function(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not jit.needs_interpreter(function) and not any(map(jit.is_torchscript, args)):  # a hook gets its module
            return call_function(function, *args, **kwargs)
        return _call(state, function, args, kwargs)

    def forking(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """PyTorch would run a scripted function without calling it from Python."""
        result = function(*args, **kwargs)
        return types.SimpleNamespace(wait=lambda: result, value=lambda: result)

    with (
        patched(torch.jit, "fork", forking),
        patched(torch.jit, "wait", lambda future: future.wait()),
        patched(kind, "__getattr__", read),
        patched(kind, "__setattr__", assign),
        patched(torch.ScriptMethod, "__call__", method),
        patched(torch.jit.ScriptFunction, "__call__", function),
    ):
        yield


def _unchanged(state: State, key: int, name: str, value: Any) -> Any:
    """An attribute that has not been assigned. Weights aside, what the scripted code writes in place is not seen."""
    path = state.path(key, name)
    is_plain_tensor = isinstance(value, torch.Tensor) and not isinstance(value, FakeTensor)
    paths = (each.partition("[")[0] for each in state.changing if isinstance(each, str))
    if path in paths or (is_plain_tensor and storage_id(value) in state.changing):
        return Refusal(diagnose(rules.unsupported_mutation, reason=f"each call changes {path}, and Python reads it"))
    return value


def _call(state: State, code: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    function, schema = Function(code.graph), code.schema

    def run(machine: Machine, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        path = args[0].path if isinstance(code, torch.ScriptMethod) else None
        return machine.invoke(function, bind(machine, schema.arguments, args, kwargs), path)[0]

    return _named(calls.record(state, code.name, run, args, kwargs, uses_modules=True), schema.returns[0].type)


def _named(value: Any, type: Any) -> Any:
    """The interpreter has plain tuples for named ones, and dicts for objects."""
    kind = type.kind()
    if kind == "OptionalType" and value is not None:
        return _named(value, type.getElementType())
    if kind == "ListType":
        return [_named(item, type.getElementType()) for item in value]
    if kind == "DictType":
        return {key: _named(item, type.getValueType()) for key, item in value.items()}
    if kind == "TupleType":
        items, names = tuple(map(_named, value, type.elements())), jit.field_names(type)
        return _named_tuple(*names)(*items) if names else items
    if kind == "ClassType" and isinstance(value, dict):
        made = jit.python_class(type) or types.SimpleNamespace
        vars(instance := made.__new__(made)).update(value)
        return instance
    return value


@functools.cache
def _named_tuple(*names: str) -> Any:
    """One class for all paths, or their results could not be joined."""
    return collections.namedtuple("Result", names)
