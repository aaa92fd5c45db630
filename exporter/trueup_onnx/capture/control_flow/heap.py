"""The Python state that a piece of code can change, saved so that the code can be run again down another path."""

from __future__ import annotations

import array
import contextlib
import contextvars
import dis
import functools
import gc
import io
import itertools
import operator
import queue
import sys
import sysconfig
import threading
import types
from collections import OrderedDict, deque
from collections.abc import Container, Iterable, Iterator
from typing import Any

import numpy as np
import torch

from trueup_onnx.model_code import is_library
from trueup_onnx.torch_internals import frames
from trueup_onnx.torch_internals.calls import unwatched
from trueup_onnx.torch_internals.shapes import Symbolic

Contents = dict[Any, Any] | list[Any]
"""A shallow copy of what a holder holds. A holder is a dict, list, set, deque, cell or object with `__slots__`."""

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, torch.dtype, torch.device})
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_CLOSED_PACKAGES = {*sys.stdlib_module_names, "torch", "trueup_onnx", "numpy", "sympy", "_pytest"}
_OPEN_LIBRARY_TYPES = (torch.nn.Module, types.SimpleNamespace, threading.local, dict, list)
# The other tables that `nn.Module.__init__` makes are for saving, loading and gradients.
_IDLE_TABLES = frozenset(name for name in vars(torch.nn.Module()) if "backward" in name or "state_dict" in name)
_IDLE_TABLES |= {"_non_persistent_buffers_set"}
_BUFFERS = (np.ndarray, bytearray, array.array)
_OPAQUE = (*_BUFFERS, io.StringIO, io.BytesIO, queue.SimpleQueue, queue.Queue)
_LARGEST_WATCHED_ARRAY = 1 << 20
_CACHED_FUNCTION = type(functools.cache(len))


class Open:
    """Base of our own classes whose attributes are part of the model's state."""


def read(holder: Any) -> Contents:
    if isinstance(holder, dict):
        return dict(OrderedDict.items(holder) if isinstance(holder, OrderedDict) else dict.items(holder))
    if isinstance(holder, list):
        return list.copy(holder)
    if isinstance(holder, deque):
        return list(holder)
    if isinstance(holder, set):
        return dict.fromkeys(holder)
    found = {}
    for name in ["cell_contents"] if isinstance(holder, types.CellType) else _slots(type(holder)):
        with contextlib.suppress(AttributeError, ValueError):
            found[name] = object.__getattribute__(holder, name)
    return found


def write(holder: Any, contents: Contents) -> None:
    """Goes past the methods of a subclass, which may forbid changes or copy them elsewhere."""
    if isinstance(holder, dict):
        kind: Any = OrderedDict if isinstance(holder, OrderedDict) else dict
        kind.clear(holder)
        for key in contents:
            kind.__setitem__(holder, key, contents[key])
    elif isinstance(holder, list):
        list.__setitem__(holder, slice(None), contents)
    elif isinstance(holder, deque | set):
        holder.clear()
        (holder.extend if isinstance(holder, deque) else holder.update)(contents)
    else:
        for name in read(holder):
            object.__delattr__(holder, name)
        for name in contents:
            object.__setattr__(holder, name, contents[name])


def values(contents: Contents) -> Iterable[Any]:
    return contents.values() if isinstance(contents, dict) else contents


def is_same(first: Contents, second: Contents) -> bool:
    if len(first) != len(second) or not all(map(operator.is_, values(first), values(second))):
        return False
    return isinstance(first, list) or all(a is b or a == b for a, b in zip(first, second, strict=True))


def holders(value: Any) -> list[Any]:
    """Where an object keeps what can be assigned to: in itself, in its `__dict__`, or both."""
    kind: Any = type(value)
    if kind in (dict, list, OrderedDict, set, deque, types.CellType):
        return [value]
    found = [value] if issubclass(kind, dict | list | set | deque) else []
    if _is_open(kind):
        found += [value] if _slots(kind) and not found else []
        with contextlib.suppress(AttributeError):
            found.append(object.__getattribute__(value, "__dict__") if kind is not threading.local else vars(value))
    return found


@functools.lru_cache(1024)
def _is_open(kind: type) -> bool:
    """Whether instances are the model's state. Loggers, locks and the tracer's own objects are not."""
    if issubclass(kind, (Open, *_OPEN_LIBRARY_TYPES)):
        return True
    is_closed = str(kind.__module__).partition(".")[0] in _CLOSED_PACKAGES
    return not is_closed and not issubclass(kind, type | torch.Tensor | types.ModuleType)


def _slots(kind: type) -> list[str]:
    return (
        [name for each in kind.__mro__ for name, x in vars(each).items() if isinstance(x, types.MemberDescriptorType)]
        if hasattr(kind, "__slots__")
        else []
    )


def _is_users(path: str | None) -> bool:
    return path is not None and not path.startswith(_INSTALLED) and not is_library(path)


def _is_users_module(module: types.ModuleType) -> bool:
    namespace = vars(module)
    is_made_by_hand = type(module) is types.ModuleType and not namespace.get("__spec__")
    is_made_by_hand = is_made_by_hand and not str(namespace.get("__name__")).startswith("torch")
    return _is_users(namespace["__file__"]) if namespace.get("__file__") else is_made_by_hand


def _holds_state(module: types.ModuleType) -> bool:
    return str(vars(module).get("__name__")).partition(".")[0] not in _CLOSED_PACKAGES


@functools.lru_cache(4096)
def _names(code: types.CodeType) -> frozenset[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return frozenset(code.co_names).union(*inner)


@functools.lru_cache(4096)
def _assigned_attributes(code: types.CodeType) -> frozenset[str]:
    return frozenset(step.argval for step in dis.get_instructions(code) if step.opname == "STORE_ATTR")


def _position(value: Any) -> Any:
    """Something that changes when an iterator advances or an array is written to. Neither can be undone."""
    if isinstance(value, _BUFFERS):
        return memoryview(value).tobytes() if not isinstance(value, np.ndarray) else value.tobytes()
    if isinstance(value, io.StringIO | io.BytesIO):
        return value.closed or (value.tell(), value.getvalue())
    if isinstance(value, queue.SimpleQueue | queue.Queue):
        return value.qsize(), list(map(id, getattr(value, "queue", gc.get_referents(value))))
    if isinstance(value, types.GeneratorType):
        frame: Any = value.gi_frame
        return frame and (frame.f_lasti, [id(each) for each in frames.variables(frame).values()])
    return operator.length_hint(value, -1), repr(value)


class Snapshot:
    """All that some objects lead to: through attributes, items, closures and the globals that code names."""

    def __init__(
        self, roots: Iterable[Any], code: Iterable[types.FunctionType] = (), beyond: Container[int] = ()
    ) -> None:
        """Save what `roots` and the variables of `code` lead to, other than the objects with the ids in `beyond`."""
        self._beyond = beyond
        self._caches: list[tuple[Any, int]] = []
        self.objects: dict[int, Any] = {}
        self.saved: dict[int, tuple[Any, Contents]] = {}
        self.tensors: list[torch.Tensor] = []
        self.leaves: list[Any] = []
        """Tensors and symbolic numbers."""
        self._classes: dict[type, dict[str, Any]] = {}
        self._positions: list[tuple[Any, Any]] = []
        self._namespaces: set[int] = set()
        self._called: set[types.CodeType] = set()
        self._settings: dict[Any, Any] | None = None
        self._waiting = [*roots]
        for function in code:
            self._waiting += function.__closure__ or ()
            self._add_globals(function.__globals__, function.__code__)
        self._walk()

    @classmethod
    def with_context(
        cls, roots: Iterable[Any], code: Iterable[types.FunctionType] = (), beyond: Container[int] = ()
    ) -> Snapshot:
        """Also with what any code can reach: context variables and the default type."""
        snapshot = cls([*roots, *contextvars.copy_context().values()], code, beyond)
        snapshot._settings = _settings()
        return snapshot

    def add_call(self, frame: types.FrameType) -> None:
        """Also save the globals that a function names, and the class of a method. It must not have run yet."""
        code = frame.f_code
        if code in self._called or code.co_name == "<module>":
            return
        self._called.add(code)
        self._add_globals(frame.f_globals, code)
        if _assigned_attributes(code):
            receiver = frames.variables(frame).get(code.co_varnames[0]) if code.co_argcount else None
            for each in (receiver, type(receiver), *self._waiting):
                if isinstance(each, type) and _is_open(each) and each not in self._classes:
                    self._classes[each] = _class_attributes(each)
        self._walk()

    @unwatched
    def _walk(self) -> None:
        while self._waiting:
            value = self._waiting.pop()
            if type(value) in _ATOMS:
                continue
            if id(value) not in self.objects and id(value) not in self._beyond:
                self.objects[id(value)] = value
                self._visit(value)

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if issubclass(kind, torch.Tensor | Symbolic):
            self.leaves.append(value)
            self.tensors += [value] if issubclass(kind, torch.Tensor) else []
        elif issubclass(kind, tuple | frozenset):
            self._waiting += value
        elif kind is slice:
            self._waiting += (value.start, value.stop, value.step)
        elif kind is types.FunctionType:
            if not is_library(value.__code__.co_filename):
                self._waiting += (*(value.__closure__ or ()), *(value.__defaults__ or ()))
            if _is_users(value.__code__.co_filename):
                self._waiting.append(vars(value))
                self._add_globals(value.__globals__, value.__code__)
            self._waiting.append(getattr(value, "__wrapped__", None))
        elif kind in (types.MethodType, types.BuiltinMethodType):
            self._waiting += (value.__self__, getattr(value, "__func__", None))
        elif kind in (functools.partial, staticmethod, classmethod, property):
            self._waiting += gc.get_referents(value)
        elif kind is _CACHED_FUNCTION:
            self._caches.append((value, value.cache_info().misses))
            self._waiting.append(value.__wrapped__)
        elif issubclass(kind, type):
            if _is_users(getattr(sys.modules.get(value.__module__), "__file__", "")) and _is_open(value):
                attributes = self._classes.setdefault(value, _class_attributes(value))
                self._waiting += (*value.__bases__, *attributes.values(), vars(value).get("__call__"))
        elif found := holders(value):
            self._waiting.append(kind)
            for holder in found:
                self._add(holder, _IDLE_TABLES if issubclass(kind, torch.nn.Module) else frozenset())
        elif issubclass(kind, _OPAQUE) and value is not sys.stdout and value is not sys.stderr:
            is_small = getattr(value, "nbytes", 0) <= _LARGEST_WATCHED_ARRAY
            self._positions += [(value, _position(value))] if is_small else []
        elif kind is types.ModuleType and _is_users_module(value):
            self._add_globals(vars(value), None)
        elif hasattr(kind, "__next__") and not getattr(value, "gi_running", False) and not hasattr(kind, "fileno"):
            self._positions.append((value, _position(value)))
            self._waiting += gc.get_referents(value)

    def _add(self, holder: Any, idle: frozenset[str]) -> None:
        if id(holder) not in self.saved and id(holder) not in self._beyond:
            contents = read(holder)
            self.objects[id(holder)] = holder
            self.saved[id(holder)] = holder, contents
            self._waiting += [contents[x] for x in contents if x not in idle] if idle else values(contents)

    def _add_globals(self, namespace: dict[str, Any], code: types.CodeType | None) -> None:
        """Save a module's variables, and follow those that the code names, also in the modules that it names."""
        names, assigned = (_names(code), _assigned_attributes(code)) if code else (frozenset(), frozenset())
        seen, waiting = set(), [namespace]
        while waiting:
            namespace = waiting.pop()
            seen.add(id(namespace))
            if id(namespace) not in self.saved:
                self.objects[id(namespace)] = namespace
                namespace.setdefault("__warningregistry__", {})  # or a warning would count as an assignment
                self.saved[id(namespace)] = namespace, read(namespace)
                self._namespaces.add(id(namespace))
            variables: Any = self.saved[id(namespace)][1]
            for value in map(variables.get, names & variables.keys()):
                if not isinstance(value, types.ModuleType):
                    self._waiting.append(value)
                elif id(vars(value)) not in seen and (_holds_state(value) or not assigned.isdisjoint(vars(value))):
                    waiting.append(vars(value))

    def _keep_imports(self) -> None:
        """An import binds a name in its package, once only. That is no change of the model's, and must stay."""
        for namespace, before in map(self.saved.__getitem__, self._namespaces):
            for name in itertools.islice(namespace, len(before), None):
                if isinstance(namespace[name], types.ModuleType | type | types.FunctionType):
                    before[name] = namespace[name]

    @unwatched
    def changes(self) -> dict[int, Contents]:
        """The present contents of the holders that have changed, by their `id`."""
        self._keep_imports()
        found = {}
        for key, (holder, before) in self.saved.items():
            is_still_empty = not before and type(holder) in (dict, OrderedDict) and not holder
            if not is_still_empty and not is_same(contents := read(holder), before):
                found[key] = contents
        return found

    def lasting_change(self) -> str | None:
        """A change that two paths cannot share."""
        for value, before in self._positions:
            if _position(value) != before:
                return (
                    f"a {type(value).__name__} is changed" if isinstance(value, _OPAQUE) else "an iterator is advanced"
                )
        for kind, attributes in self._classes.items():
            if not is_same(_class_attributes(kind), attributes):
                return f"an attribute of the class {kind.__name__} is assigned"
        if self._changed_settings():
            return "a context variable or the default type is set"
        return None

    def _changed_settings(self) -> dict[Any, Any]:
        """With their earlier values. A context variable cannot be unset, so it gets its default."""
        if self._settings is None:
            return {}
        now = _settings()
        before = {key: self._settings[key] if key in self._settings else _default(key) for key in now}
        return {key: value for key, value in before.items() if value is not now[key]}

    def restore(self, but: Container[int] = ()) -> None:
        for key in (key for key in self.changes() if key not in but):
            write(*self.saved[key])
        for setting, value in self._changed_settings().items():
            torch.set_default_dtype(value) if setting is torch.dtype else setting.set(value)
        for function, misses in self._caches:
            if function.cache_info().misses != misses:
                function.cache_clear()
        for kind, attributes in self._classes.items():
            now = _class_attributes(kind)
            for name in now.keys() - attributes.keys():
                delattr(kind, name)
            for name in (name for name in attributes if now.get(name, self) is not attributes[name]):
                setattr(kind, name, attributes[name])

    def holders_of(self, value: Any) -> Iterator[Any]:
        """The holders and tuples that referred to an object."""
        yield from (holder for holder, held in self.saved.values() if any(x is value for x in values(held)))
        yield from (each for each in self.objects.values() if type(each) is tuple and any(x is value for x in each))


def _class_attributes(kind: type) -> dict[str, Any]:
    return {name: value for name, value in vars(kind).items() if not name.startswith("__")}


def _settings() -> dict[Any, Any]:
    return {**contextvars.copy_context(), torch.dtype: torch.get_default_dtype()}


def _default(variable: contextvars.ContextVar[Any]) -> Any:
    try:
        return contextvars.Context().run(variable.get)
    except LookupError:
        return None
