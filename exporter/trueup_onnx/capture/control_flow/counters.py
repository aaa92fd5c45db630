"""Finds a Python number that only some paths advance from one call to the next, as in `if rare: self.count += 1`.

Running the model twice does not show it unless the input takes that path. So the model is captured a second time with
another number there. It is a counter if the path then leaves another number too.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch

from trueup_onnx.capture.control_flow import heap
from trueup_onnx.capture.control_flow.heap import Contents, Snapshot
from trueup_onnx.errors import Source
from trueup_onnx.torch_internals import shapes

_NUMBERS = (int, float, torch.SymInt, torch.SymFloat)


@dataclass
class Variable:
    """A place that outlives the model's call, and held a number before it."""

    holder: Any
    key: Any
    number: float
    source: Source
    """The decision on whose path it is changed."""
    left: set[Hashable] = field(default_factory=set)
    """What the paths leave there, each as the constants in its formula."""


class Counters:
    def __init__(self) -> None:
        self.changed: dict[tuple[int, Any], Variable] = {}

    def note(self, start: Snapshot, region: Snapshot, changes: dict[int, Contents], source: Source) -> None:
        """Takes the state before the model's call and before a region, and what one of its paths has changed."""
        if any(_resizes_tensor(region.saved[holder][1], after) for holder, after in changes.items()):
            return  # a table is rebuilt, and the number is its length
        for identity in changes.keys() & start.saved.keys():
            holder, first = start.saved[identity]
            before, after = _by_key(region.saved[identity][1]), _by_key(changes[identity])
            for key, number in _by_key(first).items():
                new = after.get(key)
                if type(number) in (int, float) and isinstance(new, _NUMBERS) and new is not before.get(key):
                    variable = self.changed.setdefault((identity, key), Variable(holder, key, number, source))
                    variable.left.add(_constants(new))

    @contextlib.contextmanager
    def advanced(self) -> Iterator[Callable[[], Variable | None]]:
        """Add 1 to each number, for a second capture. Yields a function that gives a counter which that has shown."""
        first, self.changed = self.changed, {}

        def find_counter() -> Variable | None:
            news = ((x, self.changed.get(key, x).left - x.left - {_constants(x.number)}) for key, x in first.items())
            return next((variable for variable, numbers in news if numbers), None)

        with contextlib.ExitStack() as undo:
            for variable in first.values():
                contents = heap.read(variable.holder)
                undo.callback(heap.write, variable.holder, contents.copy())
                contents[variable.key] += 1
                heap.write(variable.holder, contents)
            yield find_counter


def _constants(number: Any) -> Hashable:
    """Symbols have other names in each capture."""
    return frozenset(shapes.expression(number).atoms(sympy.Number))


def _by_key(contents: Contents) -> dict[Any, Any]:
    return contents if isinstance(contents, dict) else dict(enumerate(contents))


def _resizes_tensor(before: Contents, after: Contents) -> bool:
    def sizes(value: Any) -> Any:
        return [*map(shapes.expression, value.shape)] if isinstance(value, torch.Tensor) else None

    # Local variables are cells, and no table.
    old = {key: x for key, x in _by_key(before).items() if key != "cell_contents"}
    return any(sizes(x) and key in old and sizes(x) != sizes(old[key]) for key, x in _by_key(after).items())
