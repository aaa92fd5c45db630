"""Reads the example, its names and its dynamic dimensions from the arguments of `export`."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, KeysView, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.export import Dim

from trueup_onnx.errors import brief, invalid
from trueup_onnx.inputs import caches, objects
from trueup_onnx.inputs.example import Example, Limits, Slot
from trueup_onnx.torch_internals import pytree
from trueup_onnx.torch_internals.shapes import DimHint, derivation
from trueup_onnx.torch_internals.torchscript import is_torchscript

_BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class _SharedShape(dict[int, Any]):
    """An entry of `dynamic_shapes` that was given for a container, on its way to the tensors in it."""


def read_example(
    model: Any, args: Any, kwargs: Mapping[str, Any] | None, input_names: Sequence[str] = (), dynamic_shapes: Any = None
) -> Example:
    """Copy the arguments and give each ONNX input a slot. Keyword arguments come in the order of the signature."""
    if not isinstance(model, torch.nn.Module | torch.export.ExportedProgram) and not is_torchscript(model):
        expected = "an nn.Module, an ExportedProgram, or a scripted or traced module"
        raise invalid("model", f"expected {expected}, not {type(model).__name__}")
    if kwargs is not None and not isinstance(kwargs, Mapping):
        raise invalid("kwargs", f"expected a dict, not {type(kwargs).__name__}")
    args, kwargs = args if type(args) is tuple else (args,), dict(kwargs or {})
    if isinstance(model, torch.export.ExportedProgram):
        args, kwargs = _for_program(model, args, kwargs)
    signature = _signature(model)
    args, kwargs = _bound(signature, args, kwargs)
    if isinstance(dynamic_shapes, torch.export.ShapesCollection | torch.export.AdditionalInputs):
        dynamic_shapes = _collected(dynamic_shapes, model, args, kwargs)
    if isinstance(model, torch.nn.Module) and not is_torchscript(model):
        named = dict(zip(_labels(signature, args, kwargs), (*args, *kwargs.values()), strict=True))
        values = [caches.with_length(x, named) if caches.is_cache(x) else x for x in named.values()]
        args, kwargs = objects.opened((tuple(values[: len(args)]), dict(zip(kwargs, values[len(args) :], strict=True))))
    args, kwargs = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), (args, kwargs))

    labels, specs = _labels(signature, args, kwargs), _specs(signature, args, kwargs, dynamic_shapes)
    leaves = [leaf for each in zip(labels, (*args, *kwargs.values()), specs, strict=True) for leaf in _leaves(*each)]
    slots: list[Slot] = []
    for position, (name, value, spec) in enumerate(leaves):
        if isinstance(value, torch.Tensor):
            if value.layout != torch.strided or value.is_nested:
                raise invalid("args", f"{name} must be a dense tensor, which is all that ONNX Runtime takes")
            if value.is_complex() and is_torchscript(model):
                raise invalid("args", f"{name} is complex; export the eager module, or pass torch.view_as_real({name})")
            slots.append(Slot(position, name, objects.as_real(value), is_complex=value.is_complex()))
            _read_shape(slots[-1], spec)
        elif isinstance(value, np.ndarray) and not is_torchscript(model):
            raise invalid("args", f"{name} is a NumPy array; pass torch.from_numpy({name})")
        elif isinstance(value, bool | int | float) and _is_input(model, position, spec):
            slots.append(Slot(position, name, value))
    example = Example(args, kwargs, slots)
    _name_inputs(example, input_names)
    return example


def _name_inputs(example: Example, names: Sequence[str]) -> None:
    positions = [slot.position for slot in example.slots]
    if len(names) > len(positions):  # scripts for the TorchScript exporter name Python numbers too, and then weights
        positions = [at for at, x in enumerate(example.leaves()) if isinstance(x, torch.Tensor | int | float)]
    given, taken = dict(zip(positions, names, strict=False)), set(names)
    for slot in example.slots:
        slot.name = given.get(slot.position) or unique(slot.name, taken)


def _collected(shapes: Any, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        return shapes.dynamic_shapes(model, args, kwargs)
    except (TypeError, ValueError, RuntimeError) as error:
        raise invalid("dynamic_shapes", brief(error)) from error


def read_names(argument: str, names: Any) -> list[str]:
    if names is None:
        return []
    names = list(names) if isinstance(names, KeysView) else names
    if isinstance(names, str) or not isinstance(names, Sequence) or not all(isinstance(x, str) and x for x in names):
        raise invalid(argument, "expected a list of names")
    if len(set(names)) < len(names):
        raise invalid(argument, f"{next(name for name in names if names.count(name) > 1)!r} is given twice")
    return list(names)


def unique(name: str, taken: set[str]) -> str:
    """The name, or a numbered form of it, which is then taken too."""
    found, number = name, 0
    while found in taken:
        number += 1
        found = f"{name}_{number}"
    taken.add(found)
    return found


def read_dynamic_axes(example: Example, dynamic_axes: Any) -> dict[str, Any]:
    """Mark the inputs' axes. Returns the entries that name no input, which must then name outputs."""
    if not isinstance(dynamic_axes, Mapping):
        raise invalid("dynamic_axes", "expected a dict from the names of inputs and outputs to their axes")
    rest = dict(dynamic_axes)
    for slot in example.slots:
        if slot.name in rest:
            axes = read_axes(slot.name, rest.pop(slot.name))
            slot.axes = {_axis("dynamic_axes", slot.name, axis, slot.rank): label for axis, label in axes.items()}
    return rest


def read_axes(name: str, axes: Any) -> dict[int, str | None]:
    if not isinstance(axes, Mapping | list | tuple) or not all(isinstance(axis, int) for axis in axes):
        raise invalid("dynamic_axes", f"expected a list or a dict of axes for {name}")
    found = {}
    for axis in axes:
        label = axes[axis] if isinstance(axes, Mapping) else None
        if not isinstance(label, str | None):
            raise invalid("dynamic_axes", f"the name of axis {axis} of {name} must be a string")
        found[axis] = label
    return found


def _axis(argument: str, name: str, axis: Any, rank: int) -> int:
    if not isinstance(axis, int) or not -rank <= axis < rank:
        raise invalid(argument, f"{name} has {rank} dimensions, and no axis {axis!r}")
    return axis % rank


def _for_program(
    program: torch.export.ExportedProgram, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if not args and not kwargs and program.example_inputs:
        args, kwargs = program.example_inputs
    order = program.call_spec.in_spec.child(1).context
    kwargs = {name: kwargs[name] for name in (*order, *kwargs) if name in kwargs}
    if pytree.tree_structure((args, kwargs)) != program.call_spec.in_spec:
        raise invalid("args", "they are not structured like the arguments that the program was exported with")
    return args, kwargs


def _signature(model: Any) -> inspect.Signature:
    if isinstance(model, torch.export.ExportedProgram):
        call = model.module_call_graph[0].signature
        count = model.call_spec.in_spec.child(0).num_children
        names = list(call.forward_arg_names or ())[:count] if call else []
        kind = inspect.Parameter.POSITIONAL_ONLY
        rest = [inspect.Parameter("input", inspect.Parameter.VAR_POSITIONAL)] * ("input" not in names)
        keywords = inspect.Parameter("_", inspect.Parameter.VAR_KEYWORD)
        return inspect.Signature([*(inspect.Parameter(name, kind) for name in names), *rest, keywords])
    forward = getattr(model, "forward", model)
    if not hasattr(forward, "schema"):
        try:
            return inspect.signature(forward)
        except (TypeError, ValueError):
            return inspect.signature(lambda *input, **kwargs: None)
    parameters: list[inspect.Parameter] = []
    for argument in forward.schema.arguments[isinstance(model, torch.nn.Module) :]:
        default = argument.default_value if argument.has_default_value() else inspect.Parameter.empty
        name = argument.name if argument.name.isidentifier() else f"input_{len(parameters)}"
        parameters.append(inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default))
    return inspect.Signature(parameters, __validate_parameters__=False)


def _bound(
    signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    names = list(signature.parameters)
    # As in torch.onnx.export, a last dict that names the remaining parameters holds keyword arguments.
    # An empty one after another dict says that this other one does not.
    last = args[-1] if args and not kwargs else None
    is_marker = len(args) > len(names) or (len(args) > 1 and isinstance(args[-2], dict))
    if isinstance(last, Mapping) and (_holds_keywords(signature, len(args) - 1, last) if last else is_marker):
        args, kwargs = args[:-1], dict(last)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise invalid("args", f"they do not fit the model's forward method: {error}") from None
    return args, {name: kwargs[name] for name in (*names, *kwargs) if name in kwargs}


def _holds_keywords(signature: inspect.Signature, index: int, argument: Mapping[Any, Any]) -> bool:
    """Whether a dict at this position names the parameters from there on. `**kwargs` may take some of its keys."""
    parameters = list(signature.parameters.values())[index:]
    names = {x.name for x in parameters}
    if type(argument) is dict and set(argument) <= names:
        return True
    takes_any = any(x.kind == x.VAR_KEYWORD for x in parameters) and all(isinstance(key, str) for key in argument)
    if not takes_any:
        return False
    here = parameters[0]  # if it is required, the dict may well be its value
    return here.kind == here.VAR_KEYWORD or (here.name in argument and here.default is not here.empty)


def _positional(signature: inspect.Signature) -> tuple[list[str], str]:
    """The names of the positional parameters, and of `*args`."""
    parameters = signature.parameters.values()
    star = next((x.name for x in parameters if x.kind == x.VAR_POSITIONAL), "")
    return [x.name for x in parameters if x.kind in _BY_POSITION], star


def _labels(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[str]:
    names, star = _positional(signature)
    return [*names[: len(args)], *(f"{star}_{index}" for index in range(len(args) - len(names))), *kwargs]


def _specs(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any], shapes: Any) -> list[Any]:
    """The part of `dynamic_shapes` that belongs to each argument."""
    labels = _labels(signature, args, kwargs)
    names, star = _positional(signature)
    extra = max(0, len(args) - len(names))
    if shapes is None:
        return [None] * len(labels)
    if isinstance(shapes, Mapping):
        given = dict(shapes)
        if extra and star in given:
            given.update(
                zip(labels[len(names) : len(args)], _children(star, args[-extra:], given.pop(star)), strict=True)
            )
        for parameter in signature.parameters.values():
            if parameter.kind == parameter.VAR_KEYWORD and parameter.name not in labels:
                given.update(given.pop(parameter.name, None) or {})
        if unknown := set(given) - set(labels):
            raise invalid("dynamic_shapes", f"{unknown.pop()!r} is not among the arguments, which are {labels}")
        return [given.get(label) for label in labels]
    if not isinstance(shapes, list | tuple):
        raise invalid("dynamic_shapes", f"expected a dict or a tuple, not {type(shapes).__name__}")
    specs = list(shapes)
    if extra and len(specs) == len(labels) - extra + 1 and _describes_several(specs[len(names)], extra):
        specs[len(names) : len(names) + 1] = specs[len(names)]
    if len(specs) != len(labels):
        raise invalid("dynamic_shapes", f"it has {len(specs)} entries for {len(labels)} arguments")
    return specs


def _describes_several(spec: Any, count: int) -> bool:
    """Whether this is the entry for `*args` as a whole, rather than the dimensions of one tensor."""
    if not isinstance(spec, list | tuple) or len(spec) != count:
        return False
    return count > 1 or isinstance(spec[0], Mapping | list | tuple)


def _children(name: str, values: Sequence[Any], spec: Any) -> Sequence[Any]:
    if spec is None:
        return [None] * len(values)
    if not isinstance(spec, list | tuple) or len(spec) != len(values):
        raise invalid("dynamic_shapes", f"the entry for {name} must have one item for each of its {len(values)} parts")
    return spec


def _leaves(name: str, value: Any, spec: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each leaf of an argument, with a name made from its path and with its part of `dynamic_shapes`."""
    if pytree.tree_is_leaf(value):
        yield name, value, spec
        return
    if isinstance(value, objects.Record) and caches.is_cache(value.shell):
        names = map(str, objects.cache_names("past_key_values", value))
        for new, (_, leaf, shape) in zip(names, _leaves(name, dict(value), spec), strict=True):
            is_batch_only = isinstance(shape, _SharedShape) and caches.has_fixed_size(new)
            yield new, leaf, {0: shape.get(0)} if is_batch_only else shape
        return
    parts = pytree.tree_leaves(value, is_leaf=lambda part: part is not value)
    keys = list(value) if isinstance(value, Mapping) else getattr(value, "_fields", ())
    if len(keys) != len(parts):
        keys = list(range(len(parts)))
    if isinstance(spec, Mapping) and _is_one_shape(spec, value):
        spec = [_SharedShape(spec) if _has_axes(part) else None for part in parts]
    elif isinstance(spec, Mapping) and isinstance(value, Mapping):
        if unknown := set(spec) - set(keys):
            raise invalid("dynamic_shapes", f"{name} has no key {unknown.pop()!r}")
        spec = [spec.get(key) for key in keys]
    for key, part, each in zip(keys, parts, _children(name, parts, spec), strict=True):
        yield from _leaves(f"{name}_{key}", part, each)


def _is_one_shape(spec: Mapping[Any, Any], container: Any) -> bool:
    """Whether an entry such as `{2: "past"}` is given for a container, and so stands for all the tensors in it."""
    names_parts = isinstance(container, Mapping) and any(key in container for key in spec)
    return isinstance(spec, _SharedShape) or (bool(spec) and not names_parts and all(type(key) is int for key in spec))


def _has_axes(part: Any) -> bool:
    return any(isinstance(x, torch.Tensor) and x.ndim for x in pytree.tree_leaves(part))


def _is_input(model: Any, position: int, spec: Any) -> bool:
    """Whether a Python number stays an input. Otherwise it is a constant of the export."""
    if isinstance(model, torch.export.ExportedProgram):
        signature = model.graph_signature
        given = [x.arg for x in signature.input_specs if x.kind == torch.export.graph_signature.InputKind.USER_INPUT]
        return not isinstance(given[position], torch.export.graph_signature.ConstantArgument)
    return is_torchscript(model) or (spec is not None and spec != Dim.STATIC)


def _read_shape(slot: Slot, spec: Any) -> None:
    if spec is None:
        return
    if not isinstance(spec, Mapping | list | tuple):
        raise invalid("dynamic_shapes", f"expected a dict or a tuple of dimensions for {slot.name}")
    for index, dim in spec.items() if isinstance(spec, Mapping) else enumerate(spec):
        axis = _axis("dynamic_shapes", slot.name, index, slot.rank)
        if dim is None or isinstance(dim, int) or (isinstance(dim, DimHint) and dim.type.name == "STATIC"):
            continue
        if not isinstance(dim, str | Dim | DimHint):
            raise invalid("dynamic_shapes", f"axis {axis} of {slot.name} must be a Dim, a name or None, not {dim!r}")
        slot.axes[axis] = dim if isinstance(dim, str) else getattr(dim, "__name__", None)
        if isinstance(dim, DimHint) and dim.type.name == "AUTO":
            slot.optional.add(axis)
        if not isinstance(dim, str):
            slot.limits[axis] = _limits(dim)
            if not slot.limits[axis].allow(slot.value.shape[axis]):
                raise invalid("dynamic_shapes", f"axis {axis} of {slot.name} is outside its range in the example")


def _limits(dim: Any) -> Limits:
    low, high = (limit if isinstance(limit, int) else None for limit in (dim.min, dim.max))
    root, offset, step = derivation(dim)
    return Limits(low or 0, high, root, step, offset)
