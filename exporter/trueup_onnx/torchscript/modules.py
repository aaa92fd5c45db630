"""A scripted module's weights, attributes and methods."""

from __future__ import annotations

import enum
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import onnx_ir as ir
import torch

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.errors import diagnose
from trueup_onnx.torch_internals import torchscript as jit
from trueup_onnx.torch_internals.tensors import storage_id
from trueup_onnx.torchscript.aliasing import Heap
from trueup_onnx.torchscript.code import Function
from trueup_onnx.torchscript.data import Box, Cell, Datum, Packed, Refusal, Tensor
from trueup_onnx.torchscript.dependence import reads_contents
from trueup_onnx.translate.values import Value


@dataclass(eq=False)
class Module:
    handle: Any
    path: str
    cells: dict[str, Cell] = field(default_factory=dict)


class Weights:
    """A model's tensors by name, in the order of its state dict. Packed ones are unpacked."""

    def __init__(self, model: Any = None) -> None:
        self.tensors: dict[str, torch.Tensor] = {}
        self.names: dict[int, str] = {}
        self.packed: dict[int, dict[str, torch.Tensor]] = {}
        if isinstance(model, torch.nn.Module):
            self.add_module(jit.compiled(model), "")

    def add(self, name: str, tensor: torch.Tensor | None) -> None:
        if tensor is not None and id(tensor) not in self.names:
            self.names[id(tensor)], self.tensors[name] = name, tensor

    def add_packed(self, path: str, packed: Any, suffix: str) -> None:
        for name, tensor in self.packed.setdefault(hash(packed), _unpack(packed)).items():
            self.add(path.removesuffix("_packed_params.") + name + suffix, tensor)

    def add_module(self, handle: Any, path: str) -> None:
        """The path is empty, or ends with a dot."""
        for name, tensor in jit.own_tensors(handle):
            self.add(path + name, tensor)
        for suffix, packed in jit.packed_parameters(handle):
            self.add_packed(path, packed, suffix)
        for name, child in jit.children(handle):
            self.add_module(child, f"{path}{name}.")


def _unpack(handle: Any) -> dict[str, torch.Tensor]:
    from trueup_onnx.symbolics import quantized

    return quantized.unpack(handle)


def _is_same(old: Any, new: Any) -> bool:
    """Whether two values hold the very same tensors, and equal numbers and text."""
    if isinstance(old, Box) and isinstance(new, Box):
        return _is_same(old.cell.content, new.cell.content)
    if isinstance(old, Tensor) and isinstance(new, Tensor):
        return old.cell is new.cell and old.views is new.views
    if isinstance(old, list | tuple) and type(old) is type(new):
        return len(old) == len(new) and all(map(_is_same, old, new))
    return old is new or (isinstance(old, int | float | str) and type(old) is type(new) and old == new)


class Attributes:
    """The model's state as the program sees it. The model itself is never written.

    Args:
        heap: The memory.
        weights: The model's tensors.
        values: Their initializers, by name.
        changing: The state that a call writes, as an earlier attempt found. Its value before the call is refused.
    """

    def __init__(self, heap: Heap, weights: Weights, values: dict[str, Value], changing: set[Hashable]) -> None:
        self.heap = heap
        self.weights = weights
        self.values = values
        self.changing = changing
        self.has_filled = False
        """Whether an attribute that was `None` is set. That is taken for a cache, which the file fills on each call."""
        self.inputs: set[ir.Value] = set()
        """The tensors that the program is given."""
        self._tensors: dict[int, tuple[torch.Tensor, Tensor]] = {}
        self._modules: dict[int, Module] = {}
        self._functions: dict[int, Function] = {}

    def module(self, handle: Any, path: str) -> Module:
        return self._modules.setdefault(hash(handle), Module(handle, path))

    def method(self, module: Module, name: str) -> Function:
        graph = jit.method(module.handle, name).graph
        if id(graph) not in self._functions:
            self._functions[id(graph)] = Function(graph)
        return self._functions[id(graph)]

    def get(self, module: Module, name: str) -> Any:
        return self._cell(module, name).content

    def set(self, module: Module, name: str, value: Any) -> None:
        cell = self._cell(module, name)
        if module.handle.getattr(name) is None:
            self.has_filled = True
            if self._keeps_input(value):
                self.heap.changed.add(cell.owner)
        elif not _is_same(cell.content, value):  # as after `self.anchors = [x.to(dtype) for x in self.anchors]`
            self.heap.changed.add(cell.owner)
        elif isinstance(value, Box):
            value.cell.owner = cell.owner  # a later write to the new list outlives the call
        self.heap.put(cell, value)

    def _keeps_input(self, value: Any) -> bool:
        """Such a value is no cache: the next call would see what this one was given."""
        if isinstance(value, Box):
            return self._keeps_input(value.cell.content)
        if isinstance(value, dict | list | tuple):
            return any(map(self._keeps_input, value.values() if isinstance(value, dict) else value))
        datum = value.cell.content if isinstance(value, Tensor) else value
        return isinstance(datum, Datum) and datum.value is not None and reads_contents(datum.value.ir, self.inputs)

    def _cell(self, module: Module, name: str) -> Cell:
        if name not in module.cells:
            path = f"{module.path}.{name}".lstrip(".")
            module.cells[name] = Cell(self.adopt(module.handle.getattr(name), path), owner=path, born=0)
        return module.cells[name]

    def _old_state(self, name: str) -> Refusal:
        reason = f"each call changes {name}, and the outputs depend on its old value"
        return self.heap.evaluator.refusal(diagnose(rules.unsupported_mutation, reason=reason))

    def adopt(self, value: Any, name: str) -> Any:
        """A Python object that outlives the call, as a value of the interpreter."""
        if isinstance(value, torch.Tensor):
            return self._tensor(value, name)
        if isinstance(value, torch.ScriptObject):
            if jit.is_module(value) or "torch.classes." not in jit.class_name(value):
                return self.module(value, name)
            known = self.weights.packed.get(hash(value))
            return Packed(value, {key: self._datum(x) for key, x in (known or _unpack(value)).items()})
        if isinstance(value, tuple):
            return tuple(self.adopt(item, name) for item in value)
        content: Any
        if isinstance(value, list):
            content = [self.adopt(item, f"{name}[{index}]") for index, item in enumerate(value)]
        elif isinstance(value, dict) or (hasattr(value, "__dict__") and not isinstance(value, enum.Enum)):
            items = value if isinstance(value, dict) else vars(value)
            content = {key: self.adopt(item, f"{name}[{key!r}]") for key, item in items.items()}
        else:
            return self._old_state(name) if name in self.changing else value
        return Box(Cell(self._old_state(name) if name in self.changing else content, owner=name, born=0), born=0)

    def _tensor(self, tensor: torch.Tensor, name: str) -> Tensor:
        if id(tensor) not in self._tensors or name in self.changing:
            storage = storage_id(tensor)
            datum = self._datum(tensor)
            if storage in self.changing or name in self.changing:
                datum = self.heap.evaluator.unavailable(self._old_state(name).findings[0], datum.sample)
            self._tensors[id(tensor)] = tensor, Tensor(Cell(datum, owner=storage, born=0), born=0)
        return self._tensors[id(tensor)][1]

    def _datum(self, tensor: torch.Tensor) -> Datum:
        name = self.weights.names.get(id(tensor))
        sample = tensor.detach().cpu()
        return Datum.of(sample) if name is None else Datum(self.values[name], sample, fixed=True)
