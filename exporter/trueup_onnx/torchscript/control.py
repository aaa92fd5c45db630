"""Branches and loops: followed where the condition is known, and otherwise kept as ONNX's `If` and `Loop`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from trueup_onnx.aten.graph import Type
from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers.portable import END
from trueup_onnx.torchscript import merging, primitives, scalars
from trueup_onnx.torchscript.code import Block, Step
from trueup_onnx.torchscript.data import Cell, Datum, Raised, Refusal, now
from trueup_onnx.torchscript.interpreter import Frame
from trueup_onnx.translate.values import Value

MOST_UNROLLED = 1024
_MOST_PASSES = 64


class _OnlyPath(Exception):
    """The other branch raises, so that PyTorch has a result only if this one is taken."""

    def __init__(self, block: Block) -> None:
        super().__init__()
        self.block = block


def _follow(
    frame: Frame, block: Block, args: Sequence[Any], journal: dict[Cell, Any], since: int
) -> tuple[Any, dict[Cell, Any]]:
    """Run a block within a trial. Returns the forms of its results, and of the older cells that it wrote."""
    heap = frame.machine.heap
    results = merging.freeze(heap, tuple(frame.run(block, args)), since)
    return results, {cell: merging.freeze(heap, cell.content, since) for cell in list(journal) if cell.born < since}


def branch(frame: Frame, step: Step, condition: Any) -> list[Any]:
    then, otherwise = step.blocks
    if not isinstance(condition, Datum | Refusal):
        return frame.run(then if condition else otherwise, ())
    if then.raises or otherwise.raises:
        frame.machine.may_raise = True
        return frame.run(otherwise if then.raises else then, ())
    try:
        return _both_branches(frame, step, condition)
    except _OnlyPath as only:
        frame.machine.may_raise = True
        return frame.run(only.block, ())


def _both_branches(frame: Frame, step: Step, condition: Datum | Refusal) -> list[Any]:
    heap, evaluator = frame.machine.heap, frame.machine.evaluator
    outer, source, since = evaluator.g, evaluator.translator.source, now()
    paths: list[tuple[Any, dict[Cell, Any]]] = []
    cells: list[Cell] = []
    states: list[Any] = []
    graphs: dict[str, Any] = {}
    form: Any = None

    def follow(block: Block, other: Block) -> None:
        try:
            with heap.trial(since) as journal:
                paths.append(_follow(frame, block, (), journal, since))
        except Raised:
            raise _OnlyPath(other) from None
        evaluator.translator.source = source

    def then() -> list[Value]:
        follow(*step.blocks)
        inner, evaluator.g = evaluator.g, outer  # a branch's outputs depend on what the other one makes
        graphs["else_branch"] = evaluator.subgraph(otherwise)
        evaluator.g = inner
        return merging.flatten(heap, states[0], form)

    def otherwise() -> list[Value]:
        nonlocal form
        follow(*reversed(step.blocks))
        inner, evaluator.g = evaluator.g, outer
        cells.extend({**paths[0][1], **paths[1][1]})
        for results, written in paths:
            contents = [written[x] if x in written else merging.freeze(heap, x.content, since) for x in cells]
            states.append((results, tuple(contents)))
        taken_last = reversed(states) if isinstance(condition, Datum) and condition.sample else states
        form = merging.join(heap, step.kind, *taken_last)
        evaluator.g = inner
        return merging.flatten(heap, states[1], form)

    graphs["then_branch"] = evaluator.subgraph(then)
    count = len(merging.slot_types(form))
    if count and isinstance(condition, Refusal):
        raise condition
    outputs = outer.multi("If", count, evaluator.operand(condition), **graphs) if count else []
    return _settle(frame, form, cells, outputs)


def _settle(frame: Frame, form: Any, cells: Sequence[Cell], values: Sequence[Value], last: bool = True) -> list[Any]:
    results, contents = merging.thaw(frame.machine.heap, form, iter(values), last)
    for cell, content in zip(cells, contents, strict=True):
        frame.machine.heap.put(cell, content)
    return list(results)


def loop(frame: Frame, step: Step, trips: Any, go: Any, *carried: Any) -> list[Any]:
    (body,), state, done = step.blocks, list(carried), 0
    while True:
        for control in (trips, go):
            if isinstance(control, Refusal):
                raise control
        if go is False or (isinstance(trips, int) and done >= trips):
            return state
        can_unroll = (
            go is True and isinstance(trips, int) and (trips <= MOST_UNROLLED or trips == END) and done < MOST_UNROLLED
        )
        if not can_unroll:
            break
        if not frame.machine.concrete and body.makes_tensors and not _walks_a_list(body):
            frame.machine.has_alternative = True
            break
        go, *state = frame.run(body, (done, *state))
        done += 1
    return _Loop(frame, step, state, done).build(trips, go)


def _walks_a_list(body: Block) -> bool:
    return any(step.kind == "aten::__getitem__" and step.inputs[1] == body.inputs[0] for step in body.steps)


class _Loop:
    """The iterations from `first` on. The body is translated again until its state's form covers what it returns."""

    def __init__(self, frame: Frame, step: Step, state: list[Any], first: int) -> None:
        self.frame, self.step, self.first = frame, step, first
        self.heap, self.evaluator = frame.machine.heap, frame.machine.evaluator
        self.since = now()
        self.cells: list[Cell] = []
        self.start: Any = (merging.freeze(self.heap, tuple(state), self.since), ())
        self.form = self.start
        self.settled = False
        self.state = state

    def build(self, trips: Any, go: Any) -> list[Any]:
        evaluator, g = self.evaluator, self.evaluator.g
        for _ in range(_MOST_PASSES):
            known = len(self.cells)
            types = merging.slot_types(self.form)
            try:
                body = evaluator.subgraph(
                    self._iteration, [Type(torch.int64, (), "scalar"), Type(torch.bool, (), "scalar"), *types]
                )
            except Raised:  # PyTorch has a result only if the body never runs
                self.frame.machine.may_raise = True
                return self.state
            if self.settled:
                break
            self._start_cells(known)
        else:
            raise Unsupported("the types of its variables change with every iteration")
        outputs = []
        if types:
            left = scalars.compute(evaluator, "aten::sub.int", trips, self.first) if self.first else trips
            limit = None if trips == END else evaluator.value(left)
            start = merging.flatten(self.heap, self.start, self.form)
            outputs = g.multi("Loop", len(types), limit, evaluator.value(go), *start, body=body)
        return _settle(self.frame, self.form, self.cells, outputs)

    def _start_cells(self, known: int) -> None:
        """Add the cells that the last pass was the first to write, with what they hold before the loop."""
        before = tuple(merging.freeze(self.heap, cell.content, self.since) for cell in self.cells[known:])
        self.start = (self.start[0], self.start[1] + before)
        joined = merging.join(self.heap, self.step.kind, before, self.form[1][known:])
        self.form = (self.form[0], self.form[1][:known] + joined)

    def _iteration(self, index: Value, _: Value, *values: Value) -> list[Value]:
        heap, evaluator, source = self.heap, self.evaluator, self.evaluator.translator.source
        number = evaluator.number(index, 0)
        if self.first:
            number = scalars.compute(evaluator, "aten::add.int", number, self.first)
        with heap.trial(self.since) as journal:
            state = _settle(self.frame, self.form, self.cells, values, last=False)
            (go, *results), written = _follow(self.frame, self.step.blocks[0], (number, *state), journal, self.since)
        evaluator.translator.source = source
        if isinstance(go, Refusal):
            raise go
        end = (tuple(results), tuple(written.pop(cell) for cell in self.cells))
        before, form = self.form, merging.join(heap, self.step.kind, self.form, end)
        self.settled = not written and merging.summary(form, self.since) == merging.summary(before, self.since)
        self.cells += written
        self.form = (form[0], form[1] + tuple(written.values()))
        return [evaluator.value(go), *merging.flatten(heap, end, form)] if self.settled else []


primitives.statements.update({"prim::If": branch, "prim::Loop": loop})
