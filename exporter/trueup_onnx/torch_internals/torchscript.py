"""The compiled objects behind scripted and traced models. Importing this module needs none of them to exist."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, cast

import torch

from trueup_onnx.torch_internals.tape import python_original

_core: Any = torch._C
_PACKED_ATTRIBUTES = ("_packed_params", "_packed_weight", "_packed_weight_ih", "_packed_weight_hh", "param")


def is_torchscript(model: Any) -> bool:
    """Whether the model is scripted or traced."""
    return any(kind.__name__ in ("ScriptModule", "ScriptFunction") for kind in type(model).__mro__)


def needs_interpreter(code: Any) -> bool:
    """Whether a scripted method or function is neither written in C++ nor still has the Python it was made from."""
    if isinstance(code, torch.ScriptMethod):
        return "torch.classes." not in class_name(code.owner)
    return python_original(code) is None


def python_class(class_type: Any) -> Any:
    """The class that a scripted one was made from, or `None` if it was loaded from a file."""
    return torch.jit._state._get_python_class(class_type.qualified_name())  # type: ignore[no-untyped-call]


def compiled(module: Any) -> Any:
    """The object that holds a scripted module's attributes and methods. The functions below call it a handle."""
    return module._c


def is_module(handle: Any) -> bool:
    return isinstance(handle, _core.ScriptModule)


def class_name(handle: Any) -> str:
    return str(handle._type().qualified_name())


def method(handle: Any, name: str) -> Any:
    """A method, with its `graph` and `schema`, or `None`."""
    return handle._get_method(name) if handle._has_method(name) else None


def forward_hooks(module: torch.nn.Module) -> tuple[list[Any], list[Any]]:
    """Those that run before `forward`, and those that run after it."""
    return list(module._forward_pre_hooks.values()), list(module._forward_hooks.values())


def own_tensors(handle: Any) -> list[tuple[str, torch.Tensor | None]]:
    return [*_core.ParameterDict(handle).items(), *_core.BufferDict(handle).items()]


def children(handle: Any) -> list[tuple[str, Any]]:
    return list(_core.ModuleDict(handle).items())


def packed_parameters(handle: Any) -> Iterator[tuple[str, Any]]:
    """The packed weights of a quantized layer, each with the suffix of its tensors' names, such as `_ih`."""
    for name in _PACKED_ATTRIBUTES:
        packed = handle.getattr(name) if handle.hasattr(name) else None
        if isinstance(packed, torch.ScriptObject) and not is_module(packed):
            yield packed_suffix(name) or "", packed


def packed_suffix(attribute: str) -> str | None:
    """`None` if PyTorch's quantized layers keep no packed weights in an attribute of this name."""
    if attribute not in _PACKED_ATTRIBUTES:
        return None
    return attribute[-3:] if attribute.endswith(("_ih", "_hh")) else ""


def buffers_for_packed_weights(linear: Any) -> dict[str, Any]:
    """Take a quantized linear layer's packed weights away, and give its table of buffers.

    `register_buffer` would reject the names `weight` and `bias`, which are methods of the layer.
    """
    linear._packed_params._packed_params = None
    return cast("dict[str, Any]", linear._buffers)


def data_attributes(module: Any) -> dict[str, Any]:
    """A scripted module's buffers and other data. Lists and dicts are copies."""
    found = _core._jit_debug_module_iterators(module._c)
    parameters = dict(found["named_parameters"])
    return {
        name: value
        for name, value in found["named_attributes"]
        if name not in parameters and not isinstance(value, torch.ScriptObject)
    }


def overloads(name: str) -> Iterator[tuple[Any, Any, frozenset[Any]]]:
    """The schema, function and tags of each overload, also of those that `torch.ops` does not offer."""
    for schema in _core._jit_get_schemas_for_operator(name):
        function, _, tags = _core._get_operation_overload(name, schema.overload_name) or (None, None, ())
        yield schema, function, frozenset(tags)


def inline_calls(graph: Any) -> None:
    _core._jit_pass_inline(graph)


def share_memory(first: torch.Tensor, second: torch.Tensor) -> bool:
    return bool(_core._is_alias_of(first, second))


def chosen_overload(name: str, args: Any, kwargs: dict[str, Any]) -> str:
    """The full name of the overload that PyTorch would run for these arguments."""
    overload = _core._jit_resolve_packet(name, *args, **kwargs)
    return name if overload == "default" else f"{name}.{overload}"


def field_names(tuple_type: Any) -> list[str]:
    """Those of a named tuple, which only its description has: `NamedTuple(a : Tensor, b : int)`."""
    text = tuple_type.str()
    if not text.startswith("NamedTuple("):
        return []
    for element in tuple_type.elements():
        text = text.replace(f" : {element.str()}", " ;", 1)
    return re.findall(r"(\w+) ;", text)
