"""What a `Loop` can go through: ranges, tensors and lists of a dynamic length, and `zip` and the like of those."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch

from trueup_onnx.capture.control_flow import definitions, heap, raising, regions
from trueup_onnx.capture.control_flow.keys import Searchable
from trueup_onnx.capture.control_flow.lists import Computed, DynamicList, Stored, iterate, require
from trueup_onnx.capture.control_flow.session import LOOP, Span, Unjoinable, call_definition, current, here
from trueup_onnx.torch_internals.shapes import expression, maximum, minimum

_MOST_CHOICES = 256
_COUNT = re.compile(r"count\((-?\d+)(?:, (-?\d+))?\)")  # count(1) or count(0, 2); it has no attributes


class Indexed(NamedTuple):
    length: Any
    """`None` if there is no end."""
    item: Callable[[Any], Any]
    runs_models_code: bool = False
    """Whether it matters when, and how often, an item is asked for."""


class Lazy(heap.Open):
    """A `zip`, `enumerate`, `reversed` or `map`. A `for` goes through it by index, and other code as usual."""

    def __init__(self, indexed: Indexed | None) -> None:
        self.indexed = indexed
        self.is_taken = False
        """Whether a `Loop` has gone through it. How far that gets is known only at run time."""
        self.iterator: Iterator[Any] | None = None

    def take(self) -> None:
        if self.is_taken or self.iterator:
            current().refuse_path("an iterator whose length is not known at export is gone through in several goes")
        self.is_taken = True

    def usual(self) -> Iterator[Any]:
        assert self.indexed
        return iterate(self.indexed.length, self.indexed.item)

    def __iter__(self) -> Iterator[Any]:
        if self.iterator is None:
            self.take()
            self.iterator = self.usual()
        return self.iterator

    def __next__(self) -> Any:
        return next(iter(self))


class Generator(Lazy):
    """A generator expression over a dynamic length. `forms` has functions that take what it goes through."""

    def __init__(self, iterable: Any, forms: dict[str, Callable[..., Any]], *, is_map: bool) -> None:
        super().__init__(None)
        self.iterable, self.forms, self.is_map = iterable, forms, is_map

    def usual(self) -> Iterator[Any]:
        return self.forms["as written"](self.iterable)  # type: ignore[no-any-return]

    def consumed_as(self, form: str, *args: Any) -> Any:
        self.take()
        return self.forms[form](self.iterable, *args)


class Yielding(Lazy):
    """A call of a generator function. A `for` has it run with the loop's body in the place of each `yield`."""

    def __init__(self, as_written: Callable[[], Iterator[Any]], pushing: Callable[..., None]) -> None:
        super().__init__(None)
        self.as_written, self.pushing = as_written, pushing

    def usual(self) -> Iterator[Any]:
        return self.as_written()


def indexed(iterable: Any) -> Indexed | None:
    """How to get each item of an iterable from its position, if that can be done. An iterator is used up by this."""
    if isinstance(iterable, Generator) and iterable.is_map and not iterable.iterator:
        iterable.take()
        source, as_list = _any_indexed(iterable.iterable), iterable.forms["list"]
        return Indexed(source.length, lambda index: as_list([source.item(index)])[0], True)
    if isinstance(iterable, Lazy):
        if iterable.iterator or iterable.indexed is None:
            return None
        iterable.take()
        return iterable.indexed
    if isinstance(iterable, DynamicList):
        current().iterated.append((iterable, iterable.items))
        return Indexed(iterable.items.length, iterable.items.item)
    if isinstance(iterable, torch.Tensor) and iterable.ndim:
        return Indexed(iterable.shape[0], functools.partial(iterable.select, 0))
    if type(iterable) is range:
        return Indexed(len(iterable), _steps(iterable.start, iterable.step))
    if type(iterable) is itertools.count and (count := _COUNT.fullmatch(repr(iterable))) and not is_shared(iterable):
        return Indexed(None, _steps(int(count[1]), int(count[2] or 1)))
    return None


def collected(iterable: Any, *, is_mutable: bool) -> Any:
    """`list(iterable)` or `tuple(iterable)`."""
    if isinstance(iterable, Generator) and not iterable.iterator:
        iterable = iterable.consumed_as("list")
    if isinstance(iterable, Yielding) and not iterable.iterator:
        iterable = call_definition(definitions.extended, [], iterable)
    if isinstance(iterable, DynamicList):
        return DynamicList(iterable.items, is_mutable=is_mutable)
    found = indexed(iterable) if is_dynamic(iterable) else None
    if found is None:
        return (list if is_mutable else tuple)(iterable)
    items = computed_list(found.length, found.item, is_mutable=is_mutable)
    if found.runs_models_code and isinstance(items, DynamicList):
        items.items = items.items.stored()
    return items


def is_dynamic(iterable: Any) -> bool:
    if isinstance(iterable, torch.Tensor):
        return bool(iterable.ndim) and isinstance(iterable.shape[0], torch.SymInt)
    return isinstance(iterable, DynamicList | Lazy)


def is_shared(iterator: Any) -> bool:
    """Whether a variable of the model holds the iterator, so that what a loop leaves of it may be read."""
    cells = (cell for piece in _running_pieces() for cell in piece.__closure__ or ())
    return any(value is iterator for cell in cells for value in heap.values(heap.read(cell)))


def _running_pieces() -> list[Any]:
    return [piece for call in current().activations.values() for piece in call.pieces]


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
    """A `Loop` that is no statement of the model's."""
    session, source = current(), here()

    def iteration(index: Any) -> bool:
        body(index)
        return True

    try:
        regions.repeat(
            session, Span(source, LOOP), regions.Scope([state], _running_pieces()), trips, True, iteration, source
        )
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
    length = length if current().known(length >= 0) else maximum(length, 0)
    return computed_list(length, _steps(start, step))


def _any_indexed(iterable: Any) -> Indexed:
    """Beside a dynamic iterable, a plain one is gone through by index too."""
    if found := indexed(iterable):
        return found
    items = list(itertools.islice(iterable, _MOST_CHOICES + 1))
    if len(items) > _MOST_CHOICES:
        current().refuse_path(f"a loop of dynamic length goes through more than {_MOST_CHOICES} Python objects")
    return Indexed(len(items), functools.partial(subscript, items))


def dynamic_zip(*iterables: Any, **options: Any) -> Any:
    if not any(map(is_dynamic, iterables)):
        return zip(*iterables, **options)  # noqa: B905
    parts = list(map(_any_indexed, iterables))
    lengths = [part.length for part in parts if part.length is not None]
    for other in lengths[1:] if options.get("strict") else ():
        require(other == lengths[0], ValueError("zip() is given arguments of different lengths"))
    length, runs_models_code = functools.reduce(minimum, lengths), any(part.runs_models_code for part in parts)
    return Lazy(Indexed(length, lambda index: tuple(part.item(index) for part in parts), runs_models_code))


def dynamic_enumerate(iterable: Iterable[Any], start: Any = 0) -> Any:
    if not is_dynamic(iterable):
        return enumerate(iterable, start)
    if isinstance(iterable, Yielding):
        pushing = current().plan.rewritten(definitions.numbered)
        return Yielding(lambda: enumerate(iterable, start), functools.partial(pushing, iterable, start))
    source = _any_indexed(iterable)
    return Lazy(source._replace(item=lambda index: (start + index, source.item(index))))


def dynamic_reversed(iterable: Any) -> Any:
    if not is_dynamic(iterable):
        return reversed(iterable)
    source = _any_indexed(iterable)
    return Lazy(source._replace(item=lambda index: source.item(source.length - 1 - index)))


def dynamic_map(function: Callable[..., Any], *iterables: Any) -> Any:
    if not any(map(is_dynamic, iterables)):
        return map(function, *iterables)
    source = dynamic_zip(*iterables).indexed
    return Lazy(Indexed(source.length, lambda index: function(*source.item(index)), True))


def dynamic_pairwise(iterable: Any) -> Any:
    if not is_dynamic(iterable):
        return itertools.pairwise(iterable)
    items = collected(iterable, is_mutable=False)
    return dynamic_zip(items, subscript(items, slice(1, None)))


def dynamic_product(*iterables: Any, repeat: int = 1) -> Any:
    if not any(map(is_dynamic, iterables)):
        return itertools.product(*iterables, repeat=repeat)
    parts = [_any_indexed(collected(each, is_mutable=False)) for each in iterables] * repeat

    def item(index: Any) -> tuple[Any, ...]:
        found = []
        for part in reversed(parts):
            index, position = divmod(index, maximum(part.length, 1))
            found.append(part.item(position))
        return tuple(reversed(found))

    return Lazy(Indexed(math.prod(part.length for part in parts), item))


def dynamic_accumulate(iterable: Any, *args: Any, **kwargs: Any) -> Any:
    if args or kwargs or not _is_dynamic_sequence(iterable):
        return itertools.accumulate(iterable, *args, **kwargs)
    return Lazy(_any_indexed(call_definition(definitions.accumulated, iterable)))


def dynamic_groupby(iterable: Any, key: Any = None) -> Any:
    if key is not None or not _is_dynamic_sequence(iterable):
        return itertools.groupby(iterable, key)
    items = _any_indexed(iterable)
    bounds = _any_indexed(call_definition(definitions.run_bounds, iterable))

    def group(index: Any) -> tuple[Any, Lazy]:
        start, end = bounds.item(index), bounds.item(index + 1)
        return items.item(start), Lazy(Indexed(maximum(end - start, 0), lambda each: items.item(start + each)))

    return Lazy(Indexed(maximum(bounds.length - 1, 0), group))


def _is_dynamic_sequence(iterable: Any) -> bool:
    """Going through one runs none of the model's code, so it may be done early."""
    return is_dynamic(iterable) and not isinstance(iterable, Lazy)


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
    if isinstance(items, torch.Tensor):
        return items[index]
    if type(items) is dict:
        return Searchable(items)[_as_int(index)]
    parts = (index.start, index.stop) if type(index) is slice else (index,)
    if not any(isinstance(part, torch.Tensor | torch.SymInt | torch.SymBool) for part in parts):
        return items[index]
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
        return minimum(bound, highest) if bound >= 0 else maximum(bound + length, lowest)

    first, last = (lowest, highest) if step > 0 else (highest, lowest)
    places = _any_indexed(dynamic_range(clamped(index.start, first), clamped(index.stop, last), step))
    return computed_list(places.length, lambda each: item(places.item(each)), is_mutable=items.is_mutable)
