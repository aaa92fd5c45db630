"""What a `Loop` can go through: ranges, tensors and lists of a dynamic length, and `zip` and the like of those."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch

from trueup_onnx.capture.control_flow import raising, regions
from trueup_onnx.capture.control_flow.lists import Computed, DynamicList, Stored, iterate
from trueup_onnx.capture.control_flow.session import LOOP, Span, Unjoinable, current, here
from trueup_onnx.torch_internals.shapes import expression

_MOST_CHOICES = 256
_larger: Callable[[Any, Any], Any] = torch.sym_max
_smaller: Callable[[Any, Any], Any] = torch.sym_min


class Indexed(NamedTuple):
    length: Any
    """`None` if there is no end."""
    item: Callable[[Any], Any]


class Lazy:
    """A `zip`, `enumerate`, `reversed` or `map`. A `for` goes through it by index, and other code as usual."""

    def __init__(self, indexed: Indexed, usual: Callable[[], Iterator[Any]] | None = None) -> None:
        self.indexed = indexed
        self._usual = usual or functools.partial(iterate, *indexed)
        self.started: Iterator[Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        self.started = self.started or self._usual()
        return self.started

    def __next__(self) -> Any:
        return next(iter(self))


def indexed(iterable: Any) -> Indexed | None:
    if isinstance(iterable, Lazy):
        if iterable.started:
            return None
        iterable.started = iter(())
        return iterable.indexed
    if isinstance(iterable, DynamicList):
        current().iterated.append((iterable, iterable.items))
        return Indexed(iterable.items.length, iterable.items.item)
    if isinstance(iterable, torch.Tensor) and iterable.ndim:
        return Indexed(iterable.shape[0], functools.partial(iterable.select, 0))
    if type(iterable) is range:
        return Indexed(len(iterable), _steps(iterable.start, iterable.step))
    if type(iterable) is itertools.count and repr(iterable) == "count(0)" and not is_shared(iterable):
        return Indexed(None, _steps(0, 1))
    return None


def is_dynamic(iterable: Any) -> bool:
    if isinstance(iterable, torch.Tensor):
        return bool(iterable.ndim) and isinstance(iterable.shape[0], torch.SymInt)
    return isinstance(iterable, DynamicList | Lazy)


def is_shared(iterator: Any) -> bool:
    """Whether a variable of the model holds the iterator, so that what a loop leaves of it may be read."""
    cells = (
        cell for call in current().activations.values() for piece in call.pieces for cell in piece.__closure__ or ()
    )
    return any(_held(cell) is iterator for cell in cells)


def _held(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _steps(start: Any, step: Any) -> Callable[[Any], Any]:
    return lambda index: start + index * step if type(step) is not int or step != 1 else start + index


def computed_list(length: Any, item: Callable[[Any], Any], *, is_mutable: bool = False) -> Any:
    """A tuple or list of `item(0)`, `item(1)` and so on, whose length may be symbolic."""
    if isinstance(length, torch.SymInt) and (known := current().facts.value(expression(length))) is not None:
        length = int(known)
    if not isinstance(length, torch.SymInt):
        return (list if is_mutable else tuple)(map(item, range(length)))

    def stored() -> Stored:
        found: dict[str, Any] = {"items": ()}
        loop(length, found, lambda index: found.update(items=found["items"] + (item(index),)))
        items: Stored = found["items"].items
        return items

    return DynamicList(Computed(length, item, stored), is_mutable=is_mutable)


def loop(trips: Any, state: Any, body: Callable[[Any], None]) -> None:
    """A `Loop` whose body makes no decision, and changes only `state`."""
    session, source = current(), here()

    def iteration(index: Any) -> bool:
        body(index)
        return True

    try:
        regions.repeat(session, Span(source, LOOP), regions.Scope([state]), trips, True, iteration, source)
    except Unjoinable as error:
        session.refuse_path(f"in this loop {error}")


def as_number(value: Any) -> Any:
    return value.item() if isinstance(value, torch.Tensor) else value


def dynamic_range(*args: Any) -> Any:
    args = tuple(map(as_number, args))
    if not any(isinstance(each, torch.SymInt) for each in args):
        return range(*args)
    start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
    distance, stride = (stop - start, step) if step > 0 else (start - stop, -step)
    length = distance if type(stride) is int and stride == 1 else (distance + stride - 1) // stride
    length = length if current().known(length >= 0) else _larger(length, 0)
    return computed_list(length, _steps(start, step))


def _any_indexed(iterable: Any) -> Indexed:
    """Beside a dynamic iterable, a plain one is gone through by index too."""
    if found := indexed(iterable):
        return found
    items = list(iterable)
    return Indexed(len(items), functools.partial(subscript, items))


def dynamic_zip(*iterables: Any, **options: Any) -> Any:
    if not any(map(is_dynamic, iterables)):
        return zip(*iterables, **options)  # noqa: B905
    parts = list(map(_any_indexed, iterables))
    lengths = [part.length for part in parts if part.length is not None]
    length = functools.reduce(_smaller, lengths)
    return Lazy(Indexed(length, lambda index: tuple(part.item(index) for part in parts)))


def dynamic_enumerate(iterable: Iterable[Any], start: Any = 0) -> Any:
    if not is_dynamic(iterable):
        return enumerate(iterable, start)
    length, item = _any_indexed(iterable)
    return Lazy(Indexed(length, lambda index: (start + index, item(index))))


def dynamic_reversed(iterable: Any) -> Any:
    if not is_dynamic(iterable):
        return reversed(iterable)
    length, item = _any_indexed(iterable)
    return Lazy(Indexed(length, lambda index: item(length - 1 - index)))


def dynamic_map(function: Callable[..., Any], *iterables: Any) -> Any:
    if not any(map(is_dynamic, iterables)):
        return map(function, *iterables)
    length, item = dynamic_zip(*iterables).indexed
    return Lazy(Indexed(length, lambda index: function(*item(index))))


def choose(number: Any, lower: float, upper: float) -> int:
    """The number's value on this path, found by halving its range, so that each value gets a path."""
    lower, upper = int(lower), int(upper)
    while lower < upper:
        middle = (lower + upper) // 2
        lower, upper = (lower, middle) if current().decide(number <= middle) else (middle + 1, upper)
    return lower


def has_few_values(number: Any) -> bool:
    lower, upper = current().facts.bounds(expression(number))
    return upper - lower < _MOST_CHOICES


def subscript(items: Any, index: Any) -> Any:
    """`items[index]`, for an index that may be known only at run time."""
    if isinstance(items, DynamicList) and isinstance(index, slice):
        return _sliced(items, index)
    parts = (index.start, index.stop) if type(index) is slice else (index,)
    if not any(isinstance(part, torch.Tensor | torch.SymInt | torch.SymBool) for part in parts):
        return items[index]
    if type(items) is dict and not isinstance(index, torch.Tensor | slice):
        key = next((key for key in items if isinstance(key, int) and _as_int(index) == key), None)
        if key is None:
            current().models_own.append(error := KeyError("a number from a tensor"))
            raise error
        return items[key]
    sequences = (list, tuple, range, str, torch.nn.ModuleList, torch.nn.Sequential, torch.nn.ParameterList)
    if not isinstance(items, sequences) or isinstance(items, DynamicList):
        return items[index]
    count, parts = len(items), tuple(_as_int(as_number(part)) for part in parts)
    if type(index) is slice:
        start, stop = (choose(x, -count - 1, count) if isinstance(x, torch.SymInt) else x for x in parts)
        return items[start : stop : index.step]
    position = parts[0]
    if not isinstance(position, torch.SymInt):
        return items[position]
    if raising.is_handled(current(), IndexError) and not (position < count and position >= -count):
        current().models_own.append(beyond := IndexError("index out of range"))
        raise beyond
    return items[choose(position if current().known(position >= 0) else position % count, 0, count - 1)]


def _as_int(number: Any) -> Any:
    return int(bool(number)) if isinstance(number, torch.SymBool) else number


def _sliced(items: DynamicList, index: slice) -> Any:
    length, item = items.items.length, items.items.item
    step = 1 if index.step is None else index.step
    lowest, highest = (0, length) if step > 0 else (-1, length - 1)

    def clamped(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        bound = as_number(bound)
        return _smaller(bound, highest) if bound >= 0 else _larger(bound + length, lowest)

    first, last = (lowest, highest) if step > 0 else (highest, lowest)
    places = _any_indexed(dynamic_range(clamped(index.start, first), clamped(index.stop, last), step))
    return computed_list(places.length, lambda each: item(places.item(each)), is_mutable=items.is_mutable)
