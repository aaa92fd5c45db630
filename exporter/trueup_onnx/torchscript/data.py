"""What the interpreter's variables hold, and the memory behind those that can be written.

Besides the classes here, a variable may hold a Python constant or a tuple.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from trueup.diagnostics import Finding
from trueup_onnx.aten.graph import Type
from trueup_onnx.translate.values import Value

_clock = itertools.count(1)


def now() -> int:
    """A time stamp. It tells what was made before a branch or loop from what was made inside it."""
    return next(_clock)


class Refusal(Exception):
    """Raised where the export cannot go on. As a value it stands for a result that is refused if it is needed."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__()
        self.findings = findings


class Raised(Exception):
    """The program raises an exception on the path that is being followed."""


class Unset:
    """The value of a variable on a path that never reads it, as after an early `return`."""


UNSET = Unset()


@dataclass(eq=False, slots=True)
class Datum:
    """The contents of a tensor, or a number that is known only at run time. It never changes."""

    value: Value | None
    """A literal has none until it is needed."""
    sample: Any
    """What PyTorch computes for the example. It tells the dtype, the rank and what shares memory."""
    fixed: bool = False
    """Whether the sample is the true contents for every input, as it is for weights."""
    literal: bool = False
    """Whether it is fixed and owes nothing to a weight."""
    rough: bool = False
    """Whether the sample's strides may differ from those at run time."""

    @classmethod
    def of(cls, tensor: torch.Tensor) -> Datum:
        return cls(None, tensor, fixed=True, literal=True)

    @property
    def type(self) -> Type:
        if self.value is not None:
            return self.value.type
        return Type(stored_dtype(self.sample), tuple(self.sample.shape))

    @property
    def static(self) -> bool:
        shape = self.type.shape
        return shape is not None and all(isinstance(size, int) for size in shape)


def stored_dtype(tensor: torch.Tensor) -> torch.dtype:
    """The dtype of a tensor's ONNX value. A quantized tensor is held as its integers."""
    return {torch.quint8: torch.uint8, torch.qint8: torch.int8, torch.qint32: torch.int32}.get(
        tensor.dtype, tensor.dtype
    )


@dataclass(eq=False, slots=True)
class Cell:
    """A piece of memory: a tensor's storage, a list, a dict, an object or a module's attribute."""

    content: Any
    roots: frozenset[Cell] = frozenset()
    """Cells that this one may be at run time, such as the two candidates for a branch's result."""
    owner: Hashable = None
    """What identifies the memory, if it outlives the call."""
    born: int = field(default_factory=now)
    dependents: list[Cell] = field(default_factory=list)

    @property
    def aliases(self) -> frozenset[Cell]:
        return self.roots | {self}


class View(NamedTuple):
    """An operator call that gives a view of its first argument."""

    operator: str
    args: tuple[Any, ...]
    item: int | None = None
    """Which result, if there are several."""
    total: int | None = None


@dataclass(eq=False, slots=True)
class Tensor:
    """A reference to a storage, through a chain of views."""

    cell: Cell
    views: tuple[View, ...] = ()
    seen: tuple[Datum, Datum] | None = None
    """Contents that the storage has had, and what the views made of them."""
    born: int = field(default_factory=now)


@dataclass(eq=False, slots=True)
class Box:
    """A reference to a list, a dict or an object. Its cell holds a `list`, a `Run` or a `dict`."""

    cell: Cell
    born: int = field(default_factory=now)


@dataclass(eq=False, slots=True)
class Run:
    """The contents of a list whose length is known only at run time."""

    columns: Any
    """An ONNX sequence for tensors, a vector for numbers, or a tuple of columns for tuples. Samples are lists."""
    roots: frozenset[Cell]
    """The storages that its tensors may have."""


@dataclass(eq=False, slots=True)
class Maybe:
    """An optional of which it is known only at run time whether it is `None`."""

    present: Any
    value: Any


@dataclass(eq=False, slots=True)
class Packed:
    """The packed parameters of a quantized layer."""

    handle: Any
    tensors: dict[str, Datum]


class Memory:
    """Writes to cells, so that those of a branch or a loop's body can be collected and undone."""

    def __init__(self) -> None:
        self._journals: list[dict[Cell, Any]] = []
        self.since = 0
        """When the innermost branch or loop began."""
        self.changed: set[Hashable] = set()
        """The owners of the memory that outlives the call and is written."""

    def new(self, content: Any, roots: frozenset[Cell] = frozenset()) -> Cell:
        cell = Cell(content, roots)
        for root in roots | content.roots if isinstance(content, Run) else roots:
            root.dependents.append(cell)
        return cell

    def put(self, cell: Cell, content: Any) -> None:
        """Set a cell, with no regard for what may share its memory."""
        if self._journals:
            self._journals[-1].setdefault(cell, cell.content)
        cell.content = content
        if isinstance(content, Run):
            for root in content.roots:
                if cell not in root.dependents:
                    root.dependents.append(cell)

    def bystanders(self, cell: Cell) -> list[Cell]:
        """The other cells that a write to this one may or may not change, depending on the inputs."""
        found = []
        for root in cell.aliases:
            if root.owner is not None:
                self.changed.add(root.owner)
            for other in (root, *root.dependents):
                holds = isinstance(other.content, Run) and root in other.content.roots
                if other is not cell and (holds or root in other.aliases):
                    found.append(other)
        return found

    @contextlib.contextmanager
    def trial(self, since: int) -> Iterator[dict[Cell, Any]]:
        """Undo the writes to cells from before `since` on exit. Yields every written cell, with its old content."""
        journal: dict[Cell, Any] = {}
        self._journals.append(journal)
        outer, self.since = self.since, since
        try:
            yield journal
        finally:
            self._journals.pop()
            self.since = outer
            for cell, content in journal.items():
                if cell.born < since:
                    cell.content = content


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, list | tuple):
        for item in tree:
            yield from leaves(item)
    else:
        yield tree
