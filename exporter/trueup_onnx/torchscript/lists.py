"""Lists. One of known length is followed item by item; any other is an ONNX sequence or a vector of numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.torchscript import merging, scalars
from trueup_onnx.torchscript.code import Step
from trueup_onnx.torchscript.data import UNSET, Box, Cell, Datum, Raised, Refusal, Run, Tensor, leaves
from trueup_onnx.torchscript.interpreter import Machine
from trueup_onnx.torchscript.primitives import primitive
from trueup_onnx.translate.values import Value


def content(box: Box) -> Any:
    if isinstance(box.cell.content, Refusal):
        raise box.cell.content
    return box.cell.content


def items(box: Box) -> list[Any]:
    found = content(box)
    if not isinstance(found, list):
        raise Unsupported("the length of the list is known only at run time")
    return found


def new_list(machine: Machine, contents: list[Any] | Run) -> Box:
    return Box(machine.heap.new(contents))


def _is_static(box: Box, *indices: Any) -> bool:
    return isinstance(content(box), list) and not any(isinstance(index, Datum) for index in indices)


def _as_run(machine: Machine, contents: list[Any] | Run, other: list[Any] | Run | None = None) -> Run:
    """A list as columns, whose type also covers the items of `other`."""
    heap = machine.heap
    frozen = merging.freeze(heap, contents, 0)
    form = merging.as_run(frozen)
    if other is not None:
        form = merging.join_strictly(form, merging.as_run(merging.freeze(heap, other, 0)))
    if form.columns is UNSET:
        raise Raised("IndexError: the list is empty")
    run: Run = merging.thaw(heap, form, iter(merging.flatten(heap, frozen, form)))
    return run


def _changed(machine: Machine, columns: Any, change: Callable[..., Value], *others: Any) -> Any:
    """New columns of the same types."""
    if isinstance(columns, tuple):
        return tuple(_changed(machine, each, change, *(x[at] for x in others)) for at, each in enumerate(columns))
    operands = [machine.evaluator.value(machine.heap.contents(x)) for x in others]
    return Datum(Value(change(columns.value, *operands).ir, Type()).typed(columns.type), columns.sample)


def length(machine: Machine, contents: list[Any] | Run) -> Any:
    if isinstance(contents, list):
        return len(contents)
    column, g = next(leaves(contents.columns)), machine.evaluator.g
    count = g.op("SequenceLength" if column.type.kind == "sequence" else "Size", column.value)
    return machine.evaluator.number(count, len(column.sample))


def _element(machine: Machine, columns: Any, roots: frozenset[Cell], index: Any) -> Any:
    if isinstance(columns, tuple):
        return tuple(_element(machine, each, roots, index) for each in columns)
    evaluator = machine.evaluator
    if columns.type.kind != "sequence":
        return scalars.pick(evaluator, columns, index)
    value = evaluator.g.op("SequenceAt", columns.value, evaluator.operand(index)).typed(Type(columns.type.dtype))
    sample = columns.sample[scalars.sample_of(index) % len(columns.sample)]
    return Tensor(machine.heap.new(Datum(evaluator.named(value, columns.type.shape), sample, rough=True), roots))


def _position(machine: Machine, contents: list[Any] | Run, index: Any, clamp: bool = False) -> Any:
    """An index counted from the front, and if asked for brought within the list, as a slice's bounds are."""
    evaluator, count = machine.evaluator, length(machine, contents)
    negative = scalars.compute(evaluator, "aten::lt.int", index, 0)
    if negative is not False:
        index = scalars.choose(evaluator, negative, scalars.compute(evaluator, "aten::add.int", index, count), index)
    if clamp:
        index = scalars.compute(
            evaluator, "prim::min.int", scalars.compute(evaluator, "prim::max.int", index, 0), count
        )
    return index


def _inserted(machine: Machine, contents: list[Any] | Run, position: Any, item: Any) -> Run:
    """`position` is counted from the front, or is `None` for the end."""
    g, run, at = machine.evaluator.g, _as_run(machine, contents, [item]), machine.evaluator.operand(position)

    def insert(column: Value, value: Value) -> Value:
        if column.kind == "sequence":
            return g.op("SequenceInsert", column, value, at)
        value = portable.unsqueeze(g, value, 0)
        if at is None:
            return g.op("Concat", column, value, axis=0)
        return g.op(
            "Concat", portable.slice_axis(g, column, 0, 0, at), value, portable.slice_axis(g, column, 0, at), axis=0
        )

    return Run(_changed(machine, run.columns, insert, item), run.roots)


def _erased(machine: Machine, contents: list[Any] | Run, position: Any) -> Run:
    g, run, at = machine.evaluator.g, _as_run(machine, contents), machine.evaluator.operand(position)

    def erase(column: Value) -> Value:
        if column.kind == "sequence":
            return g.op("SequenceErase", column, at)
        after = portable.slice_axis(g, column, 0, portable.add(g, at, 1))
        return g.op("Concat", portable.slice_axis(g, column, 0, 0, at), after, axis=0)

    return Run(_changed(machine, run.columns, erase), run.roots)


def _extended(
    machine: Machine,
    first: list[Any] | Run,
    second: list[Any] | Run,
    start: Any = 0,
    count: Any = None,
    stride: int = 1,
) -> list[Any] | Run:
    """`first`, followed by `count` items of `second`, by default all."""
    if isinstance(second, list):
        for item in second:
            first = [*first, item] if isinstance(first, list) else _inserted(machine, first, None, item)
        return first
    evaluator, run = machine.evaluator, _as_run(machine, first, second)
    g, columns = evaluator.g, list(leaves(run.columns))
    trips = evaluator.operand(length(machine, second) if count is None else count)

    def step(inner: Any, index: Value, state: list[Value]) -> tuple[bool, list[Value]]:
        at = portable.add(inner, portable.product(inner, [index, stride]), evaluator.operand(start))
        following = [
            inner.op("SequenceInsert", column, inner.op("SequenceAt", source.value, at))
            if column.kind == "sequence"
            else inner.op("Concat", column, inner.op("Gather", source.value, inner.ints([at])), axis=0)
            for column, source in zip(state, leaves(second.columns), strict=True)
        ]
        return True, [Value(x.ir, Type()).typed(column.type) for x, column in zip(following, columns, strict=True)]

    results = iter(portable.loop(g, trips, True, [x.value for x in columns], step, [x.type for x in columns]))
    return Run(_changed(machine, run.columns, lambda _: next(results)), run.roots)


@primitive("prim::ListConstruct", forwards=True)
def construct(machine: Machine, step: Step, *args: Any) -> Box:
    return Box(Cell(list(args)))


@primitive("prim::ListUnpack")
def unpack(machine: Machine, step: Step, box: Box) -> Any:
    contents, count = content(box), len(step.outputs)
    if isinstance(contents, Run):
        contents = [_element(machine, contents.columns, contents.roots, index) for index in range(count)]
    if len(contents) != count:
        raise Raised(f"ValueError: a list of {len(contents)} items is unpacked into {count}")
    return contents[0] if count == 1 else tuple(contents)


@primitive("list:aten::len")
def len_(machine: Machine, step: Step, box: Box) -> Any:
    return length(machine, content(box))


@primitive("list:aten::__getitem__", "list:aten::select")
def get_item(machine: Machine, step: Step, box: Box, index: Any) -> Any:
    if _is_static(box, index):
        if not -len(items(box)) <= index < len(items(box)):
            raise Raised("IndexError: list index out of range")
        return items(box)[index]
    run = _as_run(machine, content(box))
    return _element(machine, run.columns, run.roots, index)


@primitive("list:aten::_set_item")
def set_item(machine: Machine, step: Step, box: Box, index: Any, item: Any) -> Box:
    contents: Any
    if _is_static(box, index):
        get_item(machine, step, box, index)
        contents = items(box).copy()
        contents[index] = item
    else:
        position = _position(machine, content(box), index)
        contents = _inserted(machine, _erased(machine, content(box), position), position, item)
    machine.heap.write(box.cell, contents)
    return box


@primitive("list:aten::append", forwards=True)
def append(machine: Machine, step: Step, box: Box | Refusal, item: Any) -> Box:
    if isinstance(box, Refusal):
        raise box
    try:
        contents: Any = _extended(machine, content(box), [item])
    except Refusal as refusal:
        contents = refusal
    machine.heap.write(box.cell, contents)
    return box


@primitive("list:aten::insert")
def insert(machine: Machine, step: Step, box: Box, index: Any, item: Any) -> None:
    contents, position = content(box), _position(machine, content(box), index, clamp=True)
    if _is_static(box, index):
        machine.heap.write(box.cell, [*contents[:position], item, *contents[position:]])
    else:
        machine.heap.write(box.cell, _inserted(machine, contents, position, item))


@primitive("list:aten::pop", "list:aten::Delete")
def pop(machine: Machine, step: Step, box: Box, index: Any) -> Any:
    item = get_item(machine, step, box, index)
    contents, position = content(box), _position(machine, content(box), index)
    if _is_static(box, index):
        machine.heap.write(box.cell, contents[:position] + contents[position + 1 :])
    else:
        machine.heap.write(box.cell, _erased(machine, contents, position))
    return item


@primitive("list:aten::extend", "list:aten::add_")
def extend(machine: Machine, step: Step, box: Box, other: Box) -> Box:
    machine.heap.write(box.cell, _extended(machine, content(box), content(other)))
    return box


@primitive("list:aten::add")
def concatenate(machine: Machine, step: Step, box: Box, other: Box) -> Box:
    return new_list(machine, _extended(machine, content(box), content(other)))


@primitive("list:aten::mul", "aten::mul.right_")
def repeat(machine: Machine, step: Step, first: Any, second: Any) -> Box:
    box, times = (first, second) if isinstance(first, Box) else (second, first)
    if not isinstance(times, Datum):
        return new_list(machine, items(box) * times)
    if len(items(box)) != 1:
        raise Unsupported("a list of several items is repeated a number of times that is known only at run time")
    return new_list(machine, _extended(machine, [], _as_run(machine, items(box)), 0, times, stride=0))


@primitive("list:aten::list", "list:aten::copy")
def copy(machine: Machine, step: Step, box: Box) -> Box:
    return new_list(machine, content(box))


@primitive("list:aten::clear")
def clear(machine: Machine, step: Step, box: Box) -> None:
    machine.heap.write(box.cell, [])


def _sliced(machine: Machine, contents: list[Any] | Run, start: Any, end: Any, stride: Any) -> list[Any] | Run:
    if isinstance(stride, Datum) or (
        stride < 0 and (start, end, stride) != (None, None, -1) and not isinstance(contents, list)
    ):
        raise Unsupported("a list whose length is known only at run time is sliced with such a step")
    if isinstance(contents, list) and (not contents or not (isinstance(start, Datum) or isinstance(end, Datum))):
        return contents[start:end:stride] if contents else []
    evaluator, run = machine.evaluator, _as_run(machine, contents)
    count = length(machine, contents)
    if stride < 0:
        if (start, end, stride) != (None, None, -1):
            raise Unsupported("a list is sliced backwards between bounds that are known only at run time")
        return _extended(machine, [], run, scalars.compute(evaluator, "aten::sub.int", count, 1), count, -1)
    start = 0 if start is None else _position(machine, contents, start, clamp=True)
    end = count if end is None else _position(machine, contents, end, clamp=True)
    return _extended(machine, [], run, start, range_length(machine, None, start, end, stride), stride)


@primitive("list:aten::slice")
def slice_(machine: Machine, step: Step, box: Box, start: Any, end: Any, stride: Any) -> Box:
    return new_list(machine, _sliced(machine, content(box), start, end, stride))


@primitive("list:aten::reverse")
def reverse(machine: Machine, step: Step, box: Box) -> None:
    machine.heap.write(box.cell, _sliced(machine, content(box), None, None, -1))


def _in_order(machine: Machine, box: Box, descending: Any) -> list[Any] | Run:
    if isinstance(descending, Datum):
        raise Unsupported("the direction of a sort is known only at run time")
    contents, evaluator = content(box), machine.evaluator
    if isinstance(contents, list) and all(isinstance(x, int | float | str) for x in contents):
        return sorted(contents, reverse=descending)
    run = _as_run(machine, contents)
    ordered = evaluator.value(evaluator.apply("aten::sort", as_vector(machine, run), 0, descending)[0])
    column = Datum(Value(ordered.ir, run.columns.type), sorted(run.columns.sample, reverse=descending))
    if isinstance(contents, Run):
        return Run(column, run.roots)
    return [scalars.pick(evaluator, column, index) for index in range(len(contents))]


@primitive("list:aten::sort")
def sort(machine: Machine, step: Step, box: Box, descending: Any) -> None:
    machine.heap.write(box.cell, _in_order(machine, box, descending))


@primitive("list:aten::sorted")
def sorted_copy(machine: Machine, step: Step, box: Box) -> Box:
    return new_list(machine, _in_order(machine, box, False))


def _numbers(box: Box) -> list[Any]:
    for item in items(box):
        if isinstance(item, Refusal):
            raise item
        if not isinstance(item, Datum | int | float | str):
            raise Unsupported("it is exported only for lists of numbers")
    return items(box)


def _equal(machine: Machine, a: Any, b: Any) -> Any:
    if not isinstance(a, Datum) and not isinstance(b, Datum):
        return a == b
    evaluator = machine.evaluator
    if (
        isinstance(a, Datum)
        and isinstance(b, Datum)
        and evaluator.value(a).ir is evaluator.value(b).ir
        and not isinstance(a.sample, float)
    ):
        return True
    result = evaluator.g.call("python::eq", evaluator.operand(a), evaluator.operand(b))
    return evaluator.number(result, scalars.sample_of(a) == scalars.sample_of(b))


def _all(machine: Machine, conditions: list[Any]) -> Any:
    if any(x is False for x in conditions):
        return False
    return scalars.fold(machine.evaluator, "aten::__and__.bool", [x for x in conditions if x is not True] or [True])


def _any(machine: Machine, conditions: list[Any]) -> Any:
    if any(x is True for x in conditions):
        return True
    return scalars.fold(machine.evaluator, "aten::__or__.bool", [x for x in conditions if x is not False] or [False])


@primitive("list:aten::eq", "list:aten::ne")
def compare(machine: Machine, step: Step, first: Box, second: Box) -> Any:
    these, those = _numbers(first), _numbers(second)
    same = len(these) == len(those) and _all(
        machine, [_equal(machine, a, b) for a, b in zip(these, those, strict=True)]
    )
    return same if step.kind == "aten::eq" else scalars.compute(machine.evaluator, "aten::__not__", same)


def _is_constant(box: Box, item: Any) -> bool:
    return isinstance(content(box), list) and not any(isinstance(x, Datum) for x in (*_numbers(box), item))


def _over_matches(machine: Machine, operator: str, box: Box, item: Any) -> Any:
    """A reduction of a vector that has 1 where an item of the list equals this one, and 0 elsewhere."""
    apply = machine.evaluator.apply
    matches = apply("aten::eq.Scalar", as_vector(machine, _as_run(machine, content(box))), item)
    return scalars.from_tensor(machine.evaluator, apply(operator, apply("aten::to.dtype", matches, torch.int32)))


@primitive("list:aten::__contains__")
def contains(machine: Machine, step: Step, box: Box, item: Any) -> Any:
    if isinstance(content(box), Run):
        return _over_matches(machine, "aten::any", box, item)
    return _any(machine, [_equal(machine, x, item) for x in _numbers(box)])


@primitive("list:aten::count")
def count_of(machine: Machine, step: Step, box: Box, item: Any) -> Any:
    return items(box).count(item) if _is_constant(box, item) else _over_matches(machine, "aten::sum", box, item)


@primitive("list:aten::index")
def index_of(machine: Machine, step: Step, box: Box, item: Any) -> Any:
    if not _is_constant(box, item):
        return _over_matches(machine, "aten::argmax", box, item)
    if item not in items(box):
        raise Raised(f"ValueError: {item!r} is not in the list")
    return items(box).index(item)


@primitive("list:aten::remove")
def remove(machine: Machine, step: Step, box: Box, item: Any) -> None:
    pop(machine, step, box, index_of(machine, step, box, item))


def as_vector(machine: Machine, run: Run) -> Datum:
    """A list of numbers as a tensor."""
    column = run.columns
    if not isinstance(column, Datum) or column.type.kind == "sequence":
        raise Unsupported("it is exported only for lists of numbers")
    return Datum(
        machine.evaluator.named(machine.evaluator.value(column), (None,)),
        torch.tensor(column.sample, dtype=column.type.dtype),
    )


@primitive("list:aten::any", "list:aten::all", "list:aten::sum", "list:prim::min", "list:prim::max")
def reduce(machine: Machine, step: Step, box: Box, other: Box | None = None) -> Any:
    evaluator, name = machine.evaluator, step.kind.partition("::")[2]
    if other is not None:
        raise Unsupported("two lists are put in order")
    if isinstance(content(box), Run):
        return scalars.from_tensor(evaluator, evaluator.apply(f"aten::{name}", as_vector(machine, content(box))))
    numbers = _numbers(box)
    kind = "float" if "float" in step.operator else "int"
    if name in ("any", "all"):
        flags = [
            scalars.compute(evaluator, f"aten::Bool.{kind}", x) if type(scalars.sample_of(x)) is not bool else x
            for x in numbers
        ]
        return (_any if name == "any" else _all)(machine, flags)
    if name == "sum":
        return scalars.fold(evaluator, f"aten::add.{kind}", [0.0 if kind == "float" else 0, *numbers])
    if not numbers:
        raise Raised(f"ValueError: {name}() of an empty list")
    result = scalars.fold(evaluator, f"prim::{name}.{kind}", numbers)
    return scalars.compute(evaluator, "aten::Bool.int", result) if "bool" in step.operator else result


@primitive("aten::__range_length")
def range_length(machine: Machine, step: Step | None, start: Any, end: Any, stride: Any) -> Any:
    evaluator = machine.evaluator
    if stride == 1:
        count = end if start == 0 else scalars.compute(evaluator, "aten::sub.int", end, start)
    else:
        backwards = scalars.compute(
            evaluator, "aten::floordiv.int", scalars.compute(evaluator, "aten::sub.int", start, end), stride
        )
        count = scalars.compute(evaluator, "aten::neg.int", backwards)
    return scalars.compute(evaluator, "prim::max.int", count, 0)


@primitive("aten::__derive_index")
def derive_index(machine: Machine, step: Step, index: Any, start: Any, stride: Any) -> Any:
    offset = index if stride == 1 else scalars.compute(machine.evaluator, "aten::mul.int", index, stride)
    return scalars.compute(machine.evaluator, "aten::add.int", start, offset)
