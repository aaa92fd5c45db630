"""Lists whose length is known only at run time."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import torch

from trueup_onnx.capture.control_flow import definitions, heap, leaves, raising
from trueup_onnx.capture.control_flow.leaves import Leaf, Quantity
from trueup_onnx.capture.control_flow.session import Span, call_definition, current, here, trace
from trueup_onnx.model_code import is_model_code
from trueup_onnx.torch_internals import frames, pytree
from trueup_onnx.torch_internals.shapes import assume, maximum


@dataclass(frozen=True)
class Stored:
    """Items in ONNX sequences, one for each tensor or number in an item."""

    structure: Any
    sequences: Sequence[Leaf]
    """The operand is the whole sequence; the rest describes its elements."""
    origin: Span

    @property
    def length(self) -> Any:
        return _emit("length", current().facts.new_number(int, 0), self.sequences[0].operand)

    def item(self, index: Any) -> Any:
        place, found = current().tape.operand(index), []
        for each in self.sequences:
            if each.kind is torch.Tensor:
                value = leaves.new_tensor(_sizes(each), each)
            else:
                value = current().facts.new_number(each.kind)
            found.append(_emit("at", value, each.operand, place))
        return pytree.tree_unflatten(found, self.structure)

    def _check_not_handled(self, kind: type[Exception]) -> None:
        if raising.is_handled(current(), kind):
            self.give_up("may be too short, and the model handles that error")

    def as_tensor(self) -> torch.Tensor:
        """The items stacked, even if there is none, which ONNX does not allow: one is added, and cut off again."""
        each = self.sequences[0]
        if self.structure.type in (list, tuple) and all(child.is_leaf() for child in self.structure.children()):
            if not current().decide(self.length > 0):
                return torch.empty(0, dtype=functools.reduce(torch.promote_types, (x.dtype for x in self.sequences)))
            columns = (Stored(self.structure.children()[0], [x], self.origin) for x in self.sequences)
            return torch.stack([column.joined(0, new_axis=True) for column in columns], 1)
        if not self.structure.is_leaf() or (each.kind is torch.Tensor and not all(each.quantities)):
            return self.joined(0, new_axis=True)
        extra = torch.zeros(_sizes(each), dtype=each.dtype) if each.kind is torch.Tensor else each.kind()
        return self.inserted(extra).joined(0, new_axis=True, may_be_empty=False)[:-1]

    def stored(self) -> Stored:
        return self

    def inserted(self, item: Any, *index: Any) -> Stored:
        session = current()
        parts, structure = flattened(item)
        described = [leaves.describe(session, part) for part in parts if leaves.is_leaf(part)]
        if structure != self.structure or list(map(str, described)) != list(map(str, self.sequences)):
            self.give_up("holds items of different types")
        longer = []
        for old, new in zip(self.sequences, described, strict=True):
            pairs = zip(old.quantities, new.quantities, strict=True)
            shared = [a if a and b and a.expression == b.expression else None for a, b in pairs]
            node = emit_sequence("insert", old, old.operand, new.operand, *map(session.tape.operand, index))
            longer.append(old._replace(operand=node, quantities=shared))
        return Stored(structure, longer, self.origin)

    def erased(self, index: Any) -> Stored:
        place = current().tape.operand(index)
        shorter = [x._replace(operand=emit_sequence("erase", x, x.operand, place)) for x in self.sequences]
        return Stored(self.structure, shorter, self.origin)

    def joined(self, dim: int, *, new_axis: bool, may_be_empty: bool = True) -> torch.Tensor:
        """`torch.stack` or `torch.cat` of the items, or `torch.tensor` of numbers."""
        if not self.structure.is_leaf():
            self.give_up("holds more than a tensor in each item, and is stacked")
        if may_be_empty:
            self._check_not_handled(RuntimeError)
        (each,) = self.sequences
        sizes = _sizes(each) if each.kind is torch.Tensor else []
        dim %= len(sizes) + new_axis
        sizes[dim : dim + (not new_axis)] = [current().facts.new_number(int, int(new_axis))]
        joined: torch.Tensor = _emit("concat", leaves.new_tensor(sizes, each), each.operand, dim, new_axis)
        return joined

    def give_up(self, problem: str) -> NoReturn:
        current().widen(self.origin, f"a list whose length is not known at export {problem}")


@dataclass(frozen=True)
class Computed:
    """Items that are worked out when they are asked for, such as the rows of a tensor."""

    length: Any
    item: Callable[[Any], Any]
    """Takes an index from 0 up."""
    stored: Callable[[], Stored]


def _sizes(elements: Leaf) -> list[Any]:
    def size(each: Quantity | None) -> Any:
        return leaves.number_for(current(), each.expression) if each else current().facts.new_number(int, 0)

    return list(map(size, elements.quantities))


def _emit(operator: str, result: Any, *operands: Any) -> Any:
    tape = current().tape
    tape.bind(tape.mark("call", f"sequence::{operator}", None, *operands, trace=trace(here())), result)
    return result


def emit_sequence(operator: str, elements: Leaf, *operands: Any) -> Any:
    return current().tape.mark("call", f"sequence::{operator}", elements.dtype, *operands, trace=trace(here()))


class Placeholder:
    """The only real item of a dynamic list. It leads `torch.cat` to us, and fails in any code that looks past us."""

    @classmethod
    def __torch_function__(cls, function: Any, *_: Any, **__: Any) -> NoReturn:
        current().refuse_path(f"a list whose length is not known at export is given to {function.__name__}")


class Moved(Placeholder):
    """Fills a plain list after a dynamic one has taken its place."""

    def __init__(self, to: DynamicList) -> None:
        self.to = to


class DynamicList(list[Any], heap.Open):
    """Stands for a list, a tuple or a range."""

    def __init__(self, items: Stored | Computed, *, is_mutable: bool = True) -> None:
        super().__init__([Placeholder()])
        self.items, self.is_mutable = items, is_mutable
        current().has_dynamic_lists = True

    def __len__(self) -> int:
        return operator.index(self.items.length)

    def __bool__(self) -> bool:
        return bool(self.items.length > 0)

    def __iter__(self) -> Iterator[Any]:
        return iterate(self.items.length, self.items.item)

    def __reversed__(self) -> Iterator[Any]:
        length = self.items.length
        return iterate(length, lambda index: self.items.item(length - 1 - index))

    def __contains__(self, value: object) -> bool:
        return bool(call_definition(definitions.position_of, self, value) >= 0)

    def index(self, value: Any) -> Any:  # type: ignore[override]
        position = call_definition(definitions.position_of, self, value)
        require(position >= 0, ValueError("the value is not in the list"))
        return position

    def count(self, value: Any) -> Any:
        return call_definition(definitions.count, self, value)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return call_definition(definitions.sliced, self, index)
        return self.items.item(self._position(index))

    def _position(self, index: Any) -> Any:
        if isinstance(index, slice):
            self._unsupported()
        index = index.item() if isinstance(index, torch.Tensor) else index
        if raising.is_handled(current(), IndexError):
            for is_within in (index < self.items.length, index >= -self.items.length):
                require(is_within, IndexError("list index out of range"))
        return index if current().known(index >= 0) else index % maximum(self.items.length, 1)

    def append(self, item: Any) -> None:
        self.items = self.items.stored().inserted(item)

    def insert(self, index: Any, item: Any) -> None:
        if type(index) is not int or index != 0:
            self._unsupported()
        self.items = self.items.stored().inserted(item, 0)

    def extend(self, items: Any) -> None:
        if not isinstance(items, DynamicList):
            call_definition(definitions.extended, self, items)
            return
        first, second = self.items.stored(), items.items.stored()
        if first.structure != second.structure or list(map(str, first.sequences)) != list(map(str, second.sequences)):
            first.give_up("holds items of different types")
        both = [
            a._replace(
                operand=emit_sequence("extend", a, a.operand, b.operand),
                quantities=[x if x == y else None for x, y in zip(a.quantities, b.quantities, strict=True)],
            )
            for a, b in zip(first.sequences, second.sequences, strict=True)
        ]
        self.items = Stored(first.structure, both, first.origin)

    def pop(self, index: Any = -1) -> Any:
        position = self._position(index)
        item, self.items = self.items.item(position), self.items.stored().erased(position)
        return item

    def __setitem__(self, index: Any, item: Any) -> None:
        position = self._position(index)
        self.items = self.items.stored().erased(position).inserted(item, position)

    def __delitem__(self, index: Any) -> None:
        self.pop(index)

    def reverse(self) -> None:
        self._become(self[::-1])

    def sort(self, *, key: Any = None, reverse: bool = False) -> None:
        self._become(call_definition(definitions.in_order, self, key, reverse))

    def _become(self, other: Any) -> None:
        self.items = other.items.stored() if isinstance(other, DynamicList) else self._unsupported()

    def copy(self) -> DynamicList:
        return DynamicList(self.items, is_mutable=self.is_mutable)

    __copy__ = copy

    def __add__(self, items: Any) -> DynamicList:
        longer = self.copy()
        longer.extend(items)
        return longer

    def __radd__(self, items: Any) -> Any:
        step = frames.instruction(frames.caller())
        if type(items) is list and step and (step.argrepr == "+=" or step.opname == "INPLACE_ADD"):
            return call_definition(definitions.extended, items, self)  # Python asks us before the list itself
        longer = self.copy()
        for item in reversed(items):
            longer.insert(0, item)
        return longer

    def __iadd__(self, items: Any) -> DynamicList:
        longer = self if self.is_mutable else self.copy()
        longer.extend(items)
        return longer

    def __repr__(self) -> str:
        return "[...]"

    def _unsupported(self, *_: Any, **__: Any) -> NoReturn:
        problem = "is used in a way that an ONNX sequence does not allow"
        if isinstance(self.items, Stored):
            self.items.give_up(problem)
        current().refuse_path(f"a list whose length is not known at export {problem}")

    clear = remove = _unsupported
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __mul__ = __rmul__ = __imul__ = _unsupported


def flattened(item: Any) -> tuple[list[Any], Any]:
    """The leaves and the structure of a value. A dynamic list is one leaf."""
    return pytree.tree_flatten(item, is_leaf=lambda each: isinstance(each, DynamicList))


def holds_dynamic_list(data: Any) -> bool:
    """Whether a value is one, or is a list or tuple around one."""
    return isinstance(data, DynamicList) or (type(data) in (list, tuple) and any(map(holds_dynamic_list, data)))


def as_tensor(data: Any, dtype: torch.dtype | None = None) -> torch.Tensor:
    """`torch.tensor(data)`, for data that holds a dynamic list."""
    if not holds_dynamic_list(data):
        return torch.as_tensor(data, dtype=dtype)
    if not isinstance(data, DynamicList):
        return torch.stack([as_tensor(each, dtype) for each in data])
    stored = data.items.stored()
    default = torch.get_default_dtype() if any(each.kind is float for each in stored.sequences) else None
    return stored.as_tensor().to(dtype or default)


def as_output(items: DynamicList) -> torch.Tensor:
    """A tensor that stands for all the items, and that the model may only return. Its node is the sequence."""
    stored, session = items.items.stored(), current()
    if not stored.structure.is_leaf():
        stored.give_up("holds more than a tensor in each item, and is returned")
    (sequence,) = stored.sequences
    stand_in = leaves.new_tensor([], sequence)
    session.tape.bind(session.tape.mark("call", "python::identity", sequence.dtype, sequence.operand), stand_in)
    return stand_in


def _flatten(items: DynamicList) -> tuple[list[Any], None]:
    stand_in = as_output(items)
    current().flattened[id(stand_in)] = stand_in, items, here()
    return [stand_in], None


def _unflatten(children: Iterable[Any], _: None) -> Any:
    (child,) = children
    if id(child) not in current().flattened:
        current().refuse_path("a list whose length is not known at export is mapped as a pytree")
    return current().flattened.pop(id(child))[1]


pytree.register_pytree_node(DynamicList, _flatten, _unflatten)


def require(condition: Any, error: Exception) -> None:
    """A check of Python's. It is taken to pass, unless the model handles its error."""
    session = current()
    if not raising.is_handled(session, type(error)):
        assume(condition)
    elif not session.decide(condition):
        session.models_own.append(error)
        raise error


def iterate(length: Any, item: Callable[[Any], Any]) -> Iterator[Any]:
    """Iteration by code that cannot become a `Loop`: an unpacking, or else a decision before each item."""
    session = current()
    if frame := next(filter(is_model_code, frames.stack()), None):
        step = frames.instruction(frame)
        if step and step.opname == "UNPACK_SEQUENCE":
            require(length == step.argval, ValueError("there are more or fewer values to unpack"))
            return map(item, range(step.argval))
        session.rewrite(frame)

    def decided() -> Iterator[Any]:
        index = 0
        while session.decide(index < length):
            yield item(index)
            index += 1

    return decided()
