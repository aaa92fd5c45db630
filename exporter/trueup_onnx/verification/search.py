"""Looks for inputs that take each branch and loop of the file the ways that the example does not.

Sizes and values are changed, and PyTorch judges whether the model takes the result. Inputs that go a new way are
compared, and are changed further in turn, which reaches nested decisions.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx_ir as ir
import torch

from trueup_onnx.errors import ExportError
from trueup_onnx.inputs.example import Sizes
from trueup_onnx.verification import values as made_up
from trueup_onnx.verification.budget import Budget, Meter
from trueup_onnx.verification.decisions import Probe, Way, can_vary
from trueup_onnx.verification.reference import Outputs, Reference
from trueup_onnx.verification.resizing import Axes, Group, resized
from trueup_onnx.verification.runtime import CannotRun

_NEAREST_NODES = 24


@dataclass(eq=False)
class Trial:
    """Inputs, and what PyTorch makes of them."""

    values: list[Any]
    want: Outputs
    meter: Meter = field(default_factory=Meter)
    ways: set[Way] = field(default_factory=set)

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(x.shape) if isinstance(x, torch.Tensor) else () for x in self.values)

    @property
    def is_empty(self) -> bool:
        return any(0 in shape for shape in self.shapes)


@dataclass
class Hints:
    """What the nodes just before some conditions show."""

    numbers: dict[float, None] = field(default_factory=dict)
    """The constants, nearest first."""
    axes: set[tuple[ir.Value, int]] = field(default_factory=set)
    only_sizes: bool = True
    """Whether the conditions are calculated from the sizes of inputs alone."""

    def read(self, node: ir.Node) -> None:
        queue = list(node.inputs[:2])
        if node.op_type == "Loop":
            queue.append(node.attributes["body"].as_graph().outputs[0])
        for count, value in enumerate(queue):
            if value is None:
                continue
            constant, producer = ir.convenience.get_const_tensor(value), value.producer()
            if constant is not None:
                if constant.size == 1 and math.isfinite(number := float(constant.numpy().item())):
                    self.numbers[number] = None
            elif producer is None or count > _NEAREST_NODES or producer.op_type in ("If", "Loop"):
                self.only_sizes = False
            elif measured := _measured_axis(producer):
                self.axes.add(measured)
            else:
                queue += producer.inputs


def _measured_axis(node: ir.Node) -> tuple[ir.Value, int] | None:
    """The input and axis in `Gather(Shape(input), axis)`."""
    if node.op_type != "Gather" or node.inputs[0] is None or node.inputs[1] is None:
        return None
    shape, axis = node.inputs[0].producer(), ir.convenience.get_const_tensor(node.inputs[1])
    source = shape.inputs[0] if shape is not None and shape.op_type == "Shape" else None
    if source is None or source.producer() is not None or axis is None or axis.size != 1:
        return None
    return source, int(axis.numpy().item())


class Search:
    def __init__(
        self,
        reference: Reference,
        probe: Probe,
        budget: Budget,
        axes: Axes,
        feed: Callable[[list[Any]], Mapping[str, Any]],
    ) -> None:
        self.reference, self.probe, self.budget, self.axes, self.feed = reference, probe, budget, axes, feed
        self.trials: list[Trial] = []
        self._taken: dict[ir.Node, set[int]] = collections.defaultdict(set)

    def extend(self, trials: Sequence[Trial]) -> list[Trial]:
        """The given trials, with the ways that they go, followed by trials that go other ways."""
        for trial in trials:
            self._follow(trial)
            self._keep(trial)
        for seed in self.trials:
            if self._open(seed):
                for _ in self._changes(seed):
                    if self.budget.left <= 0:
                        return self.trials
                    if not self._open(seed):
                        break
        return self.trials

    def _open(self, trial: Trial) -> list[ir.Node]:
        """The nodes that a trial reaches, and that have gone only one way so far."""
        reached = {way.node for way in trial.ways}
        return [node for node, ways in self._taken.items() if len(ways) < 2 and node in reached and can_vary(node)]

    def _changes(self, seed: Trial) -> Iterator[object]:
        """Try one change of the seed at each step. The kinds of change take turns, so that each gets some budget."""
        hints = Hints()
        for node in self._open(seed):
            hints.read(node)
        choices = self.axes.choices(hints.axes if hints.only_sizes else ())
        kinds: list[Iterator[object]] = [self._near(seed, groups, hints.numbers) for groups in choices]
        kinds += [self._growing(seed, groups) for groups in choices]
        if not hints.only_sizes:
            values = (self._try(each) for each in made_up.variations(seed.values, list(hints.numbers)))
            kinds = [each for kind in kinds for each in (values, kind)] or [values]
        while kinds:
            for kind in list(kinds):
                try:
                    yield next(kind)
                except StopIteration:
                    kinds.remove(kind)

    def _near(self, seed: Trial, groups: Sequence[Group], numbers: Iterable[float]) -> Iterator[object]:
        """The sizes that tests for equality or for a remainder need, and small ones."""
        size = self.axes.size(seed.values, groups[0])
        marks = [int(x) for x in numbers if x > 1 and x == int(x)]
        sizes = [1, *(x for mark in marks for x in (mark, mark - 1, (size // mark + 1) * mark))]
        sizes += [*(self.axes.size(seed.values, other) for other in self.axes.groups), size + 1, size // 2, 2, 0]
        for new in dict.fromkeys(sizes):
            if new != size and self.budget.allows_growth(seed.meter, (new / max(size, 1)) ** len(groups)):
                trial = self._resize(seed, dict.fromkeys(groups, new))
                if trial in self.trials and new > size:
                    self._go_further(trial, groups)
                yield trial

    def _growing(self, seed: Trial, groups: Sequence[Group]) -> Iterator[object]:
        """Double the sizes for as long as the budget allows. One step cannot cost much more than the last."""
        trial: Trial | None = seed
        while trial is not None:
            trial = self._doubled(trial, groups)
            if trial in self.trials:
                self._go_further(trial, groups)
            yield trial

    def _go_further(self, trial: Trial, groups: Sequence[Group]) -> None:
        """Just past a boundary, both sides often still give the same results."""
        further = self._doubled(trial, groups)
        if further is not None and further not in self.trials:
            self._keep(further)

    def _doubled(self, trial: Trial, groups: Sequence[Group]) -> Trial | None:
        if not self.budget.allows_growth(trial.meter, 2 ** len(groups)):
            return None
        sizes = {group: min(2 * max(self.axes.size(trial.values, group), 1), group.most) for group in groups}
        grows = any(size > self.axes.size(trial.values, group) for group, size in sizes.items())
        return self._resize(trial, sizes) if grows else None

    def _resize(self, seed: Trial, changes: Mapping[Group, int]) -> Trial | None:
        sizes: Sizes = {place: size for group, size in changes.items() for place in group.places}
        is_too_long = any(
            size > max(self.budget.longest_axis, self.axes.size(seed.values, group)) for group, size in changes.items()
        )
        if not is_too_long and self.reference.example.allows(sizes):
            for values in made_up.fresh_then_given(resized(seed.values, sizes)):
                if trial := self._try(values):
                    return trial
        return None

    def _try(self, values: list[Any]) -> Trial | None:
        """Run the model, and keep the trial if it goes a new way."""
        meter = self.budget.meter()
        meter.count_inputs(values)
        want = self.reference.try_run(values, meter)
        self.budget.left -= meter.work
        if want is None:
            return None
        trial = Trial(values, want, meter)
        if not self._follow(trial):
            if not trial.is_empty:  # PyTorch took these inputs, so the comparison has a fault to report
                self._keep(trial)
                self.budget.left //= 2
        elif any(len(self._taken[node]) < 2 and taken not in self._taken[node] for node, taken in trial.ways):
            self._keep(trial)
        return trial

    def _follow(self, trial: Trial) -> bool:
        try:
            trial.ways = self.probe.ways(self.feed(trial.values))
        except (CannotRun, ExportError):
            return False
        return True

    def _keep(self, trial: Trial) -> None:
        self.trials.append(trial)
        for node, taken in trial.ways:
            self._taken[node].add(taken)
