"""Functions that Python or PyTorch has in C, written out so that their loops become a `Loop` like the model's own.

They are not called as they are: `Plan.rewritten` gives each one the code of a rewritten function.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

_BEYOND_ANY_LIST = 1 << 30


def sliced(items: Any, index: slice) -> Any:
    return items[index]


def position_of(items: Any, value: Any) -> int:
    """`items.index(value)`, or -1."""
    for position, item in enumerate(items):
        if item == value:
            return position
    return -1


def count(items: Any, value: Any) -> int:
    found = 0
    for item in items:
        if item == value:
            found += 1
    return found


def extended(target: list[Any], items: Any) -> list[Any]:
    for item in items:
        target.append(item)
    return target


def numbered(items: Any, number: int) -> Any:
    """`enumerate`."""
    for item in items:
        yield number, item
        number += 1


def repeated(items: Any, times: int) -> Any:
    return [items[index % len(items)] for index in range(times * len(items))]


def filtered(function: Callable[[Any], Any] | None, items: Any) -> Any:
    return (item for item in items if (item if function is None else function(item)))


def reduced(function: Callable[[Any, Any], Any], items: Any, *initial: Any) -> Any:
    items = list(items)
    result = initial[0] if initial else items[0]
    for item in items if initial else items[1:]:
        result = function(result, item)
    return result


def accumulated(items: Any) -> Any:
    totals: list[Any] = []
    for item in items:
        totals.append(totals[-1] + item if totals else item)
    return totals


def run_bounds(items: Any) -> list[int]:
    """Where the groups of `itertools.groupby` start, and where the last one ends."""
    bounds = [index for index in range(len(items)) if index == 0 or items[index] != items[index - 1]]
    bounds.append(len(items))
    return bounds


def extreme(items: Any, key: Callable[[Any], Any], is_max: bool) -> Any:
    """`min` or `max` with a key."""
    keys, best = [key(item) for item in items], 0
    for index in range(1, len(keys)):
        if keys[index] > keys[best] if is_max else keys[index] < keys[best]:
            best = index
    return items[best]


def in_order(items: Any, key: Callable[[Any], Any] | None, reverse: bool) -> Any:
    """`sorted`. Where it puts a NaN follows from Python's algorithm alone, so that makes the run fail."""
    keys = [item if key is None else key(item) for item in items]
    order = torch.arange(len(keys))
    if keys:
        is_tuple = isinstance(keys[0], list | tuple)
        for place in range(len(keys[0]) if is_tuple else 1)[::-1]:
            column = torch.stack([_exactly(each[place] if is_tuple else each) for each in keys])
            places = column[order].argsort(stable=True, descending=reverse)
            order = order[places + column.isnan().any() * _BEYOND_ANY_LIST]
    return [items[index] for index in order.tolist()]


def _exactly(number: Any) -> torch.Tensor:
    if isinstance(number, torch.Tensor):
        return number.reshape(()).to(torch.float64 if number.is_floating_point() else torch.int64)
    return torch.scalar_tensor(
        number, dtype=torch.float64 if isinstance(number, float | torch.SymFloat) else torch.int64
    )


def columns(rows: Any) -> Any:
    """`zip(*rows)` of some tuples."""
    return iter([tuple(row[place] for row in rows) for place in range(len(rows[0]))])


def pad_sequence(
    sequences: Any, batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> torch.Tensor:
    longest, rows = max(len(each) for each in sequences), []
    for each in sequences:
        padding = each.new_full((longest - len(each), *each.shape[1:]), padding_value)
        rows.append(torch.cat([each, padding] if padding_side == "right" else [padding, each]))
    return torch.stack(rows, 0 if batch_first else 1)
