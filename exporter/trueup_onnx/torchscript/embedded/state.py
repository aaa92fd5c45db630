"""The weights and attributes of a model that is being captured, and the interpreter's view of them."""

from __future__ import annotations

import contextlib
import contextvars
import itertools
from collections.abc import Hashable, Iterator
from typing import Any

import torch

from trueup_onnx.aten.graph import Var
from trueup_onnx.torch_internals import torchscript as jit
from trueup_onnx.torch_internals.embedded import with_real_kernels
from trueup_onnx.torch_internals.tensors import storage_id, version
from trueup_onnx.torchscript.aliasing import Heap
from trueup_onnx.torchscript.data import Cell, Tensor
from trueup_onnx.torchscript.modules import Attributes, Module, Weights
from trueup_onnx.translate.values import Value

Attribute = tuple[int, str]
"""The hash of a scripted module's handle, and a name."""

assigned: contextvars.ContextVar[dict[Attribute, Any]] = contextvars.ContextVar("assigned")
"""What has been assigned to scripted modules on this path. Here, unlike in the modules, branches can restore it."""


class State:
    def __init__(self, model: torch.nn.Module) -> None:
        self.weights = Weights()
        self._add_weights(model, "")
        self.variables: dict[str, Var] = {}
        """The variable of each weight, once the capture is done."""
        modules = ((path, jit.compiled(x)) for path, x in model.named_modules() if jit.is_torchscript(x))
        self.modules = {hash(handle): (handle, path) for path, handle in modules}
        self.submodules = frozenset(self.modules)
        self.changing: set[Hashable] = set()
        """The storages and attributes that an earlier capture found to be changed by a call of the model."""
        self.changed: set[Hashable] = set()
        self.read: set[Hashable] = set()
        """The storages of the weights whose contents were taken for constants."""
        self.unchecked: set[Attribute] = set()
        """Assignments that a second call on the example need not show: on only some paths, or outside the model."""
        self.lent: list[tuple[torch.Tensor, int, Hashable]] = []
        """The results of calls that share memory with the modules' state: each with its version, and that state."""
        self.has_assigned_data = False
        self.calls: list[Any] = []
        self._tensors = _named_tensors(model)
        self._pairs: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self._layouts: dict[int, Hashable] = {}

    def _add_weights(self, module: torch.nn.Module, path: str) -> None:
        if jit.is_torchscript(module):
            self.weights.add_module(jit.compiled(module), path)
            return
        for name, tensor in (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)):
            self.weights.add(path + name, tensor)
        for name, value in vars(module).items():
            if isinstance(value, torch.ScriptObject):
                suffix = jit.packed_suffix(name)
                self.weights.add_packed(f"{path}{name}." if suffix is None else path, value, suffix or "")
        for name, child in module.named_children():
            self._add_weights(child, f"{path}{name}.")

    @contextlib.contextmanager
    def capturing(self) -> Iterator[None]:
        self.calls.clear()
        self.lent.clear()
        token = assigned.set({})
        try:
            yield
        finally:
            assigned.reset(token)

    def path(self, key: int, name: str) -> str:
        return f"{self.modules.get(key, (None, ''))[1]}.{name}".lstrip(".")

    def note_changes(self) -> None:
        """At the end of a path, find what its Python code has done to the state of scripted modules."""
        for (key, name), new in assigned.get().items():
            old = self.modules[key][0].getattr(name)
            is_same = old is new or (type(old) in (bool, int, float, str) and type(old) is type(new) and old == new)
            if (key, name) in self.unchecked and old is not None and not is_same:
                self.changed.add(self.path(key, name))
        self.changed.update(owner for fake, before, owner in self.lent if version(fake) != before)

    def pair_weights(self, model: torch.nn.Module) -> None:
        """Note which real weight each of the fake ones stands for, which the model holds while it is captured."""
        fakes = _named_tensors(model)
        self._pairs |= {id(fakes[name]): (fakes[name], real) for name, real in self._tensors.items() if name in fakes}
        self._fakes = fakes
        self._layouts = {id(fake): _layout(fake) for fake in fakes.values()} | self._layouts

    def real(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._pairs[id(tensor)][1] if id(tensor) in self._pairs else tensor

    def constant(self, tensor: torch.Tensor) -> torch.Tensor:
        """The real tensor in place of a fake weight that no call changes. Any other tensor stays as it is."""
        real = self.real(tensor)
        if real is tensor or self._is_changing(tensor):
            return tensor
        self.read.add(storage_id(real))
        return real

    def constant_view(self, fake: torch.Tensor) -> torch.Tensor | None:
        """The real contents of a view of a weight that no call changes."""
        weights = (x for x in self._fakes.values() if storage_id(x) == storage_id(fake) and x.dtype == fake.dtype)
        layout = fake.shape, fake.stride(), fake.storage_offset()
        weight = next(weights, None)
        if weight is None or any(type(x) is not int for x in (*layout[0], *layout[1], layout[2])):
            return None
        real = self.constant(weight)
        return None if real is weight else real.detach().as_strided(*layout)

    def changing_weights(self) -> dict[str, torch.Tensor]:
        """The fake ones, by name."""
        names = self._tensors if self.changing or self.has_assigned_data else ()
        found = (name for name in names if name in self._fakes and self._is_changing(self._fakes[name]))
        return {self.weights.names[id(self._tensors[name])]: self._fakes[name] for name in found}

    def _is_changing(self, fake: torch.Tensor) -> bool:
        """Whether a call writes to the weight, or has given it other `data`."""
        return storage_id(self.real(fake)) in self.changing or _layout(fake) != self._layouts[id(fake)]


def _layout(fake: torch.Tensor) -> Hashable:
    with with_real_kernels():
        return storage_id(fake), str((fake.shape, fake.stride(), fake.storage_offset()))


def _named_tensors(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return dict(itertools.chain(model.named_parameters(), model.named_buffers()))


class PathAttributes(Attributes):
    """The scripted modules as they are at one point of the eager code."""

    def __init__(self, heap: Heap, state: State, values: dict[str, Value]) -> None:
        super().__init__(heap, state.weights, values, state.changing)
        self._state = state
        self._changing_weights: dict[str, Tensor] = {}
        self._assigned: dict[Attribute, None] = {}

    def start(self, changing_weights: dict[str, Tensor], assignments: dict[Attribute, Any]) -> None:
        self._changing_weights, self._assigned = changing_weights, dict.fromkeys(assignments)
        for (key, name), value in assignments.items():
            self.module(*self._state.modules[key]).cells[name] = Cell(self.adopt(value, name))

    def module(self, handle: Any, path: str) -> Module:
        """One that is no submodule keeps the first name that it was given."""
        return super().module(*self._state.modules.setdefault(hash(handle), (handle, path)))

    def assignments(self) -> dict[Attribute, Any]:
        modules = self._state.modules
        return {(key, name): self.get(self.module(*modules[key]), name) for key, name in self._assigned}

    def set(self, module: Module, name: str, value: Any) -> None:
        self._assigned[hash(module.handle), name] = None
        super().set(module, name, value)

    def adopt(self, value: Any, name: str) -> Any:
        if isinstance(value, torch.Tensor):
            value = self._state.real(value)
            if (weight := self.weights.names.get(id(value))) in self._changing_weights:
                return self._changing_weights[weight]
            self._state.read.add(storage_id(value))
        return value if isinstance(value, Exception | Module) else super().adopt(value, name)
