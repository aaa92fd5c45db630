"""Runs a rewritten function. Its expressions and simple statements are compiled pieces; its control flow is here."""

from __future__ import annotations

import contextlib
import copy
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from trueup_onnx.capture.control_flow import heap, regions
from trueup_onnx.capture.control_flow.joining import UNSET
from trueup_onnx.capture.control_flow.liveness import Live, Names
from trueup_onnx.capture.control_flow.session import Session, Span, current
from trueup_onnx.capture.control_flow.unsettled import Either
from trueup_onnx.torch_internals import frames

Truth = bool | torch.SymBool
CONSUMER = "_trueup_consumer"
"""The parameter that a rewritten generator function gains."""


class State(heap.Open):
    """How far a jump reaches. After a branch that jumps on one side, these are symbolic like any other variable."""

    def __init__(self) -> None:
        self.skipping: Truth = False
        """After `continue`, `break` or `return`."""
        self.leaving: Truth = False
        """After `break` or `return`."""
        self.returning: Truth = False
        self.result: Any = UNSET


class Activation:
    """One call of a rewritten function."""

    def __init__(
        self,
        session: Session,
        function: Function,
        pieces: Sequence[types.FunctionType],
        consumer: Consumer | None = None,
    ) -> None:
        self.session, self.function, self.pieces = session, function, pieces
        self.state = State()
        self.spans: list[Span] = []
        """Those around the running piece, from the widest to the narrowest."""
        self.line = 0
        self._consumer = consumer

    @contextlib.contextmanager
    def within(self, span: Span) -> Iterator[None]:
        self.spans.append(span)
        try:
            yield
        finally:
            self.spans.pop()

    def run(self, span: Span, live: Live | None, code: Callable[[], Any], *, decides: bool = False) -> Any:
        """Run code as a region if it is known to make a decision, and otherwise as it is."""
        session = self.session
        is_open = bool(session.paths) and session.paths[-1].span == span and span in self.spans
        with self.within(span):
            if (decides or span in session.plan.wanted) and not session.plan.failures[span] and not is_open:
                return regions.explore(session, span, self.scope(live), code)
            return code()

    def scope(self, live: Live | None) -> regions.Scope:
        names = {
            id(cell): name
            for piece in self.pieces
            for name, cell in zip(piece.__code__.co_freevars, piece.__closure__ or (), strict=True)
            if name in self.function.variables
        }

        def dead() -> set[int]:
            if live is None:
                return set()
            state, known = self.state, self.session.known
            skipping, leaving, returning = map(known, (state.skipping, state.leaving, state.returning))
            needed = live.always.union(
                live.after if skipping is not True else (),
                live.on_continue if skipping is not False and leaving is not True else (),
                live.on_break if leaving is not False and returning is not True else (),
            )
            return {key for key, name in names.items() if name not in needed}

        private = {key for key, name in names.items() if name not in self.function.shared}
        scope = regions.Scope([self.state], self.pieces, names, private, dead, self.function.handles_unbound)
        return scope.around(self._consumer.call.scope(self._consumer.live)) if self._consumer else scope

    def piece(self, number: int, *args: Any) -> Any:
        piece = self.pieces[number]
        if self.session.has_either:
            for name, cell in zip(piece.__code__.co_freevars, piece.__closure__ or (), strict=True):
                value = heap.read(cell).get("cell_contents") if name in self.function.reads[number] else None  # type: ignore[union-attr]
                if isinstance(value, Either):
                    cell.cell_contents = value.settled()
        return piece(*args)

    def resume(self) -> None:
        """On a path on which no jump was made."""
        vars(self.state).update(vars(State()))


@dataclass(eq=False)
class Consumer:
    """The body of a `for` over a generator, which the generator calls where it would `yield`."""

    call: Activation
    live: Live
    """Between two iterations."""
    iteration: Callable[[Activation, Any], Truth]

    def __call__(self, item: Any) -> Truth:
        """Returns whether to go on. The body's regions lie inside the generator's, so it has a frame of its own."""
        inner, frame = copy.copy(self.call), frames.caller(0)
        inner.spans = []
        inner.session.activations[frame] = inner
        try:
            inner.resume()
            return self.iteration(inner, item)
        finally:
            del inner.session.activations[frame]


@dataclass(eq=False)
class Statement:
    line: int
    live: Live

    def run(self, call: Activation) -> None:
        raise NotImplementedError


Block = Sequence[Statement]


def run_block(call: Activation, block: Block, start: int = 0) -> None:
    session = call.session
    for position in range(start, len(block)):
        statement = block[position]

        def alone(statement: Statement = statement) -> None:
            call.line = statement.line
            call.run(Span(statement, "statement"), statement.live, lambda: statement.run(call))

        def rest(position: int = position) -> None:
            alone()
            run_block(call, block, position + 1)

        def unless_skipped(position: int = position) -> None:
            if not session.decide(call.state.skipping):
                call.resume()
                run_block(call, block, position)

        skipping, to_end = session.known(call.state.skipping), Span(statement, "rest of block")
        if skipping is None:
            call.run(Span(statement, "unless skipped"), block[-1].live, unless_skipped, decides=True)
        elif not skipping and to_end in session.plan.wanted:
            call.run(to_end, block[-1].live, rest)
        elif not skipping:
            with call.within(to_end):
                alone()
            continue
        return


@dataclass(eq=False)
class Function:
    """What a rewritten function's code calls, with its pieces."""

    body: Block
    variables: Names
    shared: Names
    """The variables that closures and handlers read."""
    reads: Sequence[Names]
    """Those that each piece reads."""
    handles_unbound: bool
    """Whether it catches the error that reading an unassigned variable raises."""

    def call(self, *pieces: types.FunctionType) -> Any:
        session, frame = current(), frames.caller()
        consumer = frames.variables(frame)[CONSUMER] if CONSUMER in self.variables else None
        call = session.activations[frame] = Activation(session, self, pieces, consumer)
        try:
            run_block(call, self.body)
        finally:
            del session.activations[frame]
        return call.state.result


@dataclass(eq=False)
class Simple(Statement):
    piece: int
    lines: range
    may_decide: bool
    """Whether it holds `and`, `or` or `if`. To make it a region at once is cheaper than to find out."""

    def run(self, call: Activation) -> None:
        piece, session = call.pieces[self.piece], call.session
        decides = self.may_decide or any((piece.__code__.co_filename, x) in session.plan.lines for x in self.lines)
        call.run(Span(self, "statement"), self.live, lambda: self.finish(call, call.piece(self.piece)), decides=decides)

    def finish(self, call: Activation, value: Any) -> None:
        pass


@dataclass(eq=False)
class Return(Simple):
    def finish(self, call: Activation, value: Any) -> None:
        state = call.state
        state.skipping, state.leaving, state.returning, state.result = True, True, True, value


@dataclass(eq=False)
class Jump(Statement):
    leaves_loop: bool

    def run(self, call: Activation) -> None:
        call.state.skipping, call.state.leaving = True, self.leaves_loop


@dataclass(eq=False)
class Test:
    """A condition. Its value stays symbolic, so that the code that it guards is traced once however it is met."""

    piece: int

    def value(self, call: Activation) -> Truth:
        return call.run(Span(self, "test"), None, lambda: truth(call.piece(self.piece)))  # type: ignore[no-any-return]


@dataclass(eq=False)
class Not:
    operand: Condition

    def value(self, call: Activation) -> Truth:
        return torch.sym_not(self.operand.value(call))  # type: ignore[no-untyped-call, no-any-return]


@dataclass(eq=False)
class ShortCircuit:
    """`left and right`, or `left or right`."""

    left: Condition
    right: Condition
    ends_on: bool

    def value(self, call: Activation) -> Truth:
        left, session = self.left.value(call), call.session

        def both() -> Truth:
            return self.ends_on if session.decide(left) == self.ends_on else self.right.value(call)

        return call.run(Span(self, "test"), None, both, decides=session.known(left) is None)  # type: ignore[no-any-return]


Condition = Test | Not | ShortCircuit


def truth(value: Any) -> Truth:
    """`bool(value)`, without deciding it."""
    if isinstance(value, torch.Tensor):
        value = (value if value.dtype == torch.bool else value != 0).item()
    elif isinstance(value, torch.SymInt | torch.SymFloat):
        value = value != 0
    return value if type(value) is torch.SymBool else bool(value)


@dataclass(eq=False)
class If(Statement):
    test: Condition
    body: Block
    orelse: Block

    def run(self, call: Activation) -> None:
        test, session = self.test.value(call), call.session

        def sides() -> None:
            call.line = self.line
            run_block(call, self.body if session.decide(test) else self.orelse)

        call.run(Span(self, "statement"), self.live, sides, decides=session.known(test) is None)


@dataclass(eq=False)
class Compound(Statement):
    """`with`, `try` or `match`. The piece is the statement itself, which calls back for each of its blocks."""

    piece: int
    blocks: Sequence[Block]
    has_finally: bool

    def run(self, call: Activation) -> None:
        def run_numbered(number: int) -> None:
            state = vars(call.state)
            if not self.has_finally or number < len(self.blocks) - 1:
                run_block(call, self.blocks[number])
                return
            jump = dict(state)
            call.resume()
            run_block(call, self.blocks[number])
            state.update(jump)

        call.piece(self.piece, run_numbered)
