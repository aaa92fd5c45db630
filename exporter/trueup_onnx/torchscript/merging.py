"""Where two paths meet: what their values have in common, and which parts ONNX has to pass along.

A *form* is a value that has been frozen, with `Held` in place of each reference. Joining two forms keeps what they
agree on and leaves a `Slot` elsewhere. The slots are the flat outputs of an `If`, or the state of a `Loop`.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from trueup_onnx.aten.graph import Type, static_sizes
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.torchscript.aliasing import Heap
from trueup_onnx.torchscript.data import UNSET, Box, Cell, Datum, Maybe, Refusal, Run, Tensor
from trueup_onnx.translate.dtypes import scalar_type
from trueup_onnx.translate.values import Value


@dataclass(eq=False, slots=True)
class Slot:
    type: Type
    first: Any
    """A sample from the first of the joined forms."""
    last: Any
    rough: bool = False


@dataclass(eq=False, slots=True)
class Held:
    """A reference, with the contents that it had."""

    kind: type[Tensor] | type[Box]
    origin: Tensor | Box | None
    """The reference itself, if it is the same on every path."""
    content: Any
    roots: frozenset[Cell]


def freeze(heap: Heap, x: Any, since: int) -> Any:
    """The form of a value. References made after `since` lose their identity."""
    if isinstance(x, Tensor | Box):
        try:
            content = heap.read(x) if isinstance(x, Tensor) else freeze(heap, x.cell.content, since)
        except Refusal as refusal:
            content = refusal
        return Held(type(x), x if x.born < since else None, content, x.cell.aliases)
    if isinstance(x, list | tuple):
        items = [freeze(heap, item, since) for item in x]
        return items if isinstance(x, list) else tuple(items)
    if isinstance(x, dict):
        return {key: freeze(heap, item, since) for key, item in x.items()}
    return Maybe(x.present, freeze(heap, x.value, since)) if isinstance(x, Maybe) else x


def join(heap: Heap, operator: str, a: Any, b: Any) -> Any:
    """The form that covers both. A part that ONNX cannot merge is refused if it is read."""
    try:
        return _join(functools.partial(join, heap, operator), a, b)
    except Unsupported as error:
        return Refusal(heap.evaluator.explain(operator, error))


def join_strictly(a: Any, b: Any) -> Any:
    return _join(join_strictly, a, b)


def _join(again: Any, a: Any, b: Any) -> Any:
    if a is b or isinstance(a, Refusal):
        return a
    if isinstance(b, Refusal):
        return b
    if a is UNSET or b is UNSET:
        return _loosened(b if a is UNSET else a)
    if a is None or b is None or isinstance(a, Maybe) or isinstance(b, Maybe):
        a, b = _as_maybe(a), _as_maybe(b)
        return Maybe(again(a.present, b.present), again(a.value, b.value))
    if isinstance(a, Held) and isinstance(b, Held) and a.kind is b.kind:
        if a.origin is not None and a.origin is b.origin:
            return a
        return Held(a.kind, None, again(a.content, b.content), a.roots | b.roots)
    if isinstance(a, list | tuple) and type(a) is type(b) and len(a) == len(b):
        return type(a)(map(again, a, b))
    if isinstance(a, list | Run) and isinstance(b, list | Run):
        a, b = as_run(a), as_run(b)
        return Run(join_strictly(a.columns, b.columns), a.roots | b.roots)
    if isinstance(a, dict) and isinstance(b, dict):
        if list(a) != list(b):
            raise Unsupported("the keys of a dict depend on the path taken")
        return {key: again(a[key], b[key]) for key in a}
    if type(a) is type(b) and isinstance(a, bool | int | float | str | torch.device) and repr(a) == repr(b):
        return a
    first, second = _as_slot(a), _as_slot(b)
    if _grid(first.last) != _grid(second.last):
        raise Unsupported("the scale or zero point of a tensor depends on the path taken")
    if (first.type.kind == "scalar") != (second.type.kind == "scalar"):
        raise Unsupported("a value is a tensor on one path and a number on another")
    return Slot(portable.common_type(first.type, second.type), first.first, second.last, first.rough or second.rough)


def _grid(sample: Any) -> tuple[float, int] | None:
    sample = sample[0] if isinstance(sample, list) else sample
    return (
        (sample.q_scale(), sample.q_zero_point()) if isinstance(sample, torch.Tensor) and sample.is_quantized else None
    )


def _as_maybe(x: Any) -> Maybe:
    return x if isinstance(x, Maybe) else Maybe(x is not None, UNSET if x is None else x)


def _as_slot(x: Any) -> Slot:
    if isinstance(x, Slot):
        return x
    if isinstance(x, Datum):
        return Slot(x.type._replace(example=None), x.sample, x.sample, x.rough)
    if isinstance(x, bool | int | float):
        return Slot(Type(scalar_type(x), (), "scalar"), x, x)
    raise Unsupported("text, a module or the type of a value depends on the path taken")


def _anonymous(type: Type) -> Type:
    return type._replace(shape=type.shape and static_sizes(type.shape))


def _loosened(x: Any) -> Any:
    """A form that only one path defines. The other passes blanks, so no size keeps its name."""
    if isinstance(x, Datum | Slot):
        slot = _as_slot(x)
        return Slot(_anonymous(slot.type), slot.first, slot.last, slot.rough)
    if isinstance(x, Held):
        return x if x.origin is not None else Held(x.kind, None, _loosened(x.content), x.roots)
    if isinstance(x, list | tuple):
        return type(x)(map(_loosened, x))
    if isinstance(x, dict):
        return {key: _loosened(item) for key, item in x.items()}
    if isinstance(x, Maybe):
        return Maybe(_loosened(x.present), _loosened(x.value))
    return Run(_loosened(x.columns), x.roots) if isinstance(x, Run) else x


def as_run(items: list[Any] | Run) -> Run:
    """The form of a list of any length with such items."""
    if isinstance(items, Run):
        return items
    columns = functools.reduce(join_strictly, map(_columns, items), UNSET)
    roots = [x.roots for x in _parts(items, everything=True) if isinstance(x, Held)]
    return Run(columns, frozenset().union(*roots))


def _columns(item: Any) -> Any:
    if isinstance(item, tuple):
        return tuple(map(_columns, item))
    content = item.content if isinstance(item, Held) and item.kind is Tensor else item
    if isinstance(content, Refusal):
        raise content
    if not isinstance(content, Datum | Slot | bool | int | float):
        raise Unsupported(
            "a list whose length or index is known only at run time holds other things than tensors, numbers and tuples"
        )
    slot = _as_slot(content)
    type = (
        Type(slot.type.dtype, (None,))
        if slot.type.kind == "scalar"
        else _anonymous(slot.type)._replace(kind="sequence")
    )
    return Slot(type, [slot.first], [slot.last])


def _parts(form: Any, everything: bool = False) -> Iterator[Any]:
    """A form and those inside it, in a fixed order."""
    yield form
    inner: Any = ()
    if isinstance(form, list | tuple):
        inner = form
    elif isinstance(form, dict):
        inner = form.values()
    elif isinstance(form, Held) and (everything or form.origin is None):
        inner = (form.content,)
    elif isinstance(form, Maybe):
        inner = (form.present, form.value)
    elif isinstance(form, Run):
        inner = (form.columns,)
    for item in inner:
        yield from _parts(item, everything)


def slot_types(form: Any) -> list[Type]:
    return [part.type for part in _parts(form) if isinstance(part, Slot)]


def summary(form: Any, since: int) -> Any:
    """Equal for two forms of a loop's state if the second says nothing new, also about shared memory."""
    parts = list(_parts(form))
    kinds = [x.type if isinstance(x, Slot) else x.origin is None if isinstance(x, Held) else type(x) for x in parts]
    roots = [x.roots for x in parts if isinstance(x, Run) or (isinstance(x, Held) and x.origin is None)]
    outer = [{root for root in each if root.born < since} for each in roots]
    return kinds, outer, [a.isdisjoint(b) for a, b in itertools.combinations(roots, 2)]


def flatten(heap: Heap, x: Any, form: Any) -> list[Value]:
    """What a frozen value has for each slot of a form that covers it."""
    evaluator = heap.evaluator
    if x is UNSET:
        return [_blank(heap, type) for type in slot_types(form)]
    if isinstance(form, Slot):
        return [evaluator.value(x)]
    if isinstance(form, Maybe):
        x = _as_maybe(x)
        return flatten(heap, x.present, form.present) + flatten(heap, x.value, form.value)
    if isinstance(form, Held):
        return flatten(heap, x.content, form.content) if form.origin is None else []
    if isinstance(form, Run):
        return flatten(heap, x.columns, form.columns) if isinstance(x, Run) else _gathered(heap, x, form.columns)
    if isinstance(form, list | tuple):
        return [value for item, each in zip(x, form, strict=True) for value in flatten(heap, item, each)]
    if isinstance(form, dict):
        return [value for key, each in form.items() for value in flatten(heap, x[key], each)]
    return []


def _gathered(heap: Heap, items: list[Any], columns: Any) -> list[Value]:
    if isinstance(columns, tuple):
        return [value for at, each in enumerate(columns) for value in _gathered(heap, [x[at] for x in items], each)]
    if not items:
        return [_blank(heap, columns.type)]
    g = heap.evaluator.g
    if columns.type.kind == "sequence":
        return [g.op("SequenceConstruct", *(heap.evaluator.value(x.content) for x in items)).typed(columns.type)]
    if not any(isinstance(x, Datum) for x in items):
        return [g.const(items, columns.type.dtype)]
    return [portable.concat(g, [portable.unsqueeze(g, heap.evaluator.value(x), 0) for x in items], 0)]


def _blank(heap: Heap, type: Type) -> Value:
    g = heap.evaluator.g
    assert type.dtype is not None
    if type.kind == "sequence":
        return g.op("SequenceEmpty", dtype=type.dtype).typed(type)
    if type.shape is None:  # a constant would let ONNX's inference claim a rank
        return g.const([], type.dtype)
    return portable.full(g, [size if isinstance(size, int) else 0 for size in type.shape], 0, type.dtype)


def thaw(heap: Heap, form: Any, values: Iterator[Value], last: bool = True) -> Any:
    """A value of a form, with the given values in its slots, and the slots' first or last samples."""
    if isinstance(form, Slot):
        value, sample = next(values), form.last if last else form.first
        const = None if isinstance(sample, list) else value.const  # it would give the list's type a fixed length
        value = Value(value.ir, Type(), const=const).typed(form.type)
        if isinstance(sample, torch.Tensor):
            value = heap.evaluator.named(value, form.type.shape)
            sample = sample.clone() if 0 in sample.stride() else sample
        return Datum(value, sample, rough=form.rough)
    if isinstance(form, Held):
        if form.origin is not None:
            return form.origin
        content = thaw(heap, form.content, values, last)
        if isinstance(content, Datum):
            content = Datum(content.value, content.sample, content.fixed, content.literal, rough=True)
        return form.kind(heap.new(content, form.roots))
    if isinstance(form, list | tuple):
        return type(form)([thaw(heap, item, values, last) for item in form])
    if isinstance(form, dict):
        return {key: thaw(heap, item, values, last) for key, item in form.items()}
    if isinstance(form, Maybe):
        return Maybe(thaw(heap, form.present, values, last), thaw(heap, form.value, values, last))
    return Run(thaw(heap, form.columns, values, last), form.roots) if isinstance(form, Run) else form
