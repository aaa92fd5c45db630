"""Keeps an export from changing the caller's model."""

from __future__ import annotations

import contextlib
import copy
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from trueup_onnx.errors import invalid
from trueup_onnx.inputs import objects
from trueup_onnx.torch_internals import pytree
from trueup_onnx.torch_internals.onnx_flag import in_onnx_export
from trueup_onnx.torch_internals.tensors import storage_id
from trueup_onnx.torch_internals.torchscript import compiled, data_attributes, is_torchscript

_CONTAINERS = (dict, list, set, OrderedDict, defaultdict, deque)
_MODULE_INTERNALS = frozenset(vars(torch.nn.Module()))


def _modules(model: Any) -> list[torch.nn.Module]:
    return list(model.modules()) if isinstance(model, torch.nn.Module) else []


@contextlib.contextmanager
def inference(model: Any, *, training: bool | None = False) -> Iterator[None]:
    """Put the model in a mode, unless that is `None`. Afterwards restore its modes, attributes and the random state."""
    modules = _modules(model)
    modes = [(module, module.training) for module in modules if hasattr(module, "training")]
    try:
        with attributes_kept(model), torch.no_grad(), torch.random.fork_rng(devices=[]), in_onnx_export():
            if training is not None:
                _call_own_train(model, training)
                for module, _ in modes:
                    module.training = training
            with objects.passing(model) if modules and not is_torchscript(model) else contextlib.nullcontext():
                yield
    finally:
        for module, mode in modes:
            module.training = mode


def _call_own_train(model: Any, training: bool) -> None:
    """A module may do more in `train` than set its flag. Attributes can be put back; merged weights not."""
    modules = [x for x in _modules(model) if not is_torchscript(x) and x.training != training]
    custom = [x for x in modules if type(x).train is not torch.nn.Module.train]
    tensors = [x for module in custom for x in (*module.parameters(False), *module.buffers(False)) if not x.is_meta]
    saved = [(x, x.detach().clone(), x.requires_grad) for x in tensors]
    for module in custom:
        if module.training != training:
            with contextlib.suppress(NotImplementedError):  # as from the module of an ExportedProgram
                module.train(training)
    changed = [(x, old) for x, old, _ in saved if x.shape != old.shape or not torch.equal(x, old)]
    for x, _, flag in saved:
        x.requires_grad_(flag)
    for x, old in changed:
        x.data = old
    if changed:
        change, method = ("entering", "train") if training else ("leaving", "eval")
        raise invalid("model", f"it changes its weights on {change} training mode; call model.{method}() first")


@contextlib.contextmanager
def running(model: Any, written: Iterable[torch.Tensor] = ()) -> Iterator[Callable[[], list[str]]]:
    """Undo what running the model does to its attributes, its buffers and the `written` parameters.

    Yields:
        A function that names the attributes and buffers that have changed so far.
    """
    before = _state(model)
    tensors = {id(x): x for x in (*written, *before.values()) if isinstance(x, torch.Tensor)}
    copies = {key: x.clone() for key, x in tensors.items() if x.layout == torch.strided and not x.is_meta}
    lengths = {name: len(x) for name, x in before.items() if type(x) in _CONTAINERS}

    parameters = dict(model.named_parameters()) if isinstance(model, torch.nn.Module) else {}
    trainable = [(x, x.requires_grad) for x in parameters.values() if x.is_leaf]
    # `Module.to` and an assignment to `data` give a tensor other contents, and leave the old ones as they are.
    plain = ((name, x) for name, x in (parameters | before).items() if type(x) in (torch.Tensor, torch.nn.Parameter))
    contents = {name: (x, x.data) for name, x in plain if x.layout == torch.strided}

    def replaced() -> list[str]:
        return [name for name, (x, old) in contents.items() if storage_id(x) != storage_id(old)]

    def is_intact(key: int) -> bool:
        return key not in copies or torch.equal(tensors[key], copies[key])

    def changes() -> list[str]:
        return replaced() + [
            name
            for name, x in _state(model).items()
            if (x is not before.get(name) and not _same(x, before.get(name)))
            or not is_intact(id(x))
            or (name in lengths and len(x) != lengths[name])
        ]

    try:
        with attributes_kept(model):
            yield changes
    finally:
        for x, flag in trainable:
            if x.requires_grad != flag:
                x.requires_grad_(flag)
        for name in replaced():
            contents[name][0].data = contents[name][1]
        for key, old in copies.items():
            if tensors[key].shape != old.shape:
                tensors[key].data = old
            elif not is_intact(key):
                tensors[key].data.copy_(old)


def _state(model: Any) -> dict[str, Any]:
    found = {}
    for path, module in model.named_modules() if isinstance(model, torch.nn.Module) else ():
        own = data_attributes(module) if is_torchscript(module) else vars(module)
        for name, value in (*own.items(), *module.named_buffers(recurse=False)):
            if name not in _MODULE_INTERNALS:
                found[f"{path}.{name}" if path else name] = value
    return found


@contextlib.contextmanager
def attributes_kept(model: Any) -> Iterator[None]:
    """Hooks are restored too, or a model that installs them on its first call would install them again."""
    modules = _modules(model)
    holders: list[Any] = [vars(module) for module in modules if not is_torchscript(module)]
    holders += [value for holder in holders for value in holder.values() if type(value) in _CONTAINERS]
    saved = [(holder, copy.copy(holder)) for holder in holders]
    scripted = [(module, _scripted_values(module)) for module in modules if is_torchscript(module)]
    try:
        yield
    finally:
        for holder, before in saved:
            holder.clear()
            (holder.extend if isinstance(holder, list | deque) else holder.update)(before)
        for module, attributes in scripted:
            now = _scripted_values(module)
            for name, value in attributes.items():
                if not _same(now.get(name), value):
                    compiled(module).setattr(name, value)


def _scripted_values(module: torch.nn.Module) -> dict[str, Any]:
    return data_attributes(module) | dict(module.named_parameters(recurse=False))


def _same(first: Any, second: Any) -> bool:
    """Whether two values hold the very same tensors and objects, and equal numbers and text."""
    (these, structure), (those, other) = pytree.tree_flatten(first), pytree.tree_flatten(second)
    return structure == other and _same_leaves(these, those)


def _same_leaves(these: list[Any], those: list[Any]) -> bool:
    return len(these) == len(those) and all(
        a is b or (isinstance(a, int | float | str) and type(a) is type(b) and a == b)
        for a, b in zip(these, those, strict=True)
    )
