"""`while` and `for`. Iterations run one by one for as long as their number is known, and then become a `Loop`."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch

from trueup_onnx.capture.control_flow import iterables, regions
from trueup_onnx.capture.control_flow.liveness import Live, Names
from trueup_onnx.capture.control_flow.session import LOOP, MOST_PEELS, Span, Unjoinable, here
from trueup_onnx.capture.control_flow.statements import (
    CONSUMER,
    Activation,
    Block,
    Condition,
    Consumer,
    Statement,
    Truth,
    run_block,
)

_MOST_UNROLLED = 4
"""So many iterations that a `break` may cut short are each put in an `If`, and more in a `Loop`."""
_MOST_GUARDED = 256
"""The same for items that a `Loop` cannot go through. The iterator may be endless."""
_END = object()


@dataclass(eq=False)
class Loop(Statement):
    body: Block
    orelse: Block
    head: Names
    """What is live before an iteration."""

    @property
    def span(self) -> Span:
        return Span(self, LOOP)

    @property
    def between_iterations(self) -> Live:
        return Live(self.head, self.head, self.live.after, self.live.always)

    def iteration(self, call: Activation) -> None:
        run_block(call, self.body)
        call.state.skipping = call.state.leaving
        call.line = self.line

    def finish(self, call: Activation) -> None:
        state, session = call.state, call.session

        def otherwise() -> None:
            if session.decide(state.leaving):
                state.skipping = state.leaving = state.returning
            else:
                call.resume()
                run_block(call, self.orelse)

        if self.orelse:
            call.run(Span(self, "else"), self.live, otherwise, decides=session.known(state.leaving) is None)
        else:
            state.skipping = state.leaving = state.returning

    def as_loop(self, call: Activation, trips: Any, go: Truth, step: Callable[[Any], Truth]) -> None:
        def body(index: Any) -> Truth:
            call.resume()
            with call.within(self.span):
                return step(index)

        regions.repeat(call.session, self.span, call.scope(self.between_iterations), trips, go, body, here())

    def try_as_loop(self, call: Activation, peeled: int, trips: Any, go: Truth, step: Callable[[Any], Truth]) -> bool:
        """A first iteration may be unlike the others, as when a variable starts as `None`. It is then peeled off."""
        session = call.session
        if session.plan.failures[self.span] > MOST_PEELS:
            session.refuse_path(session.plan.reason)
        if peeled < session.plan.failures[self.span]:
            return False
        try:
            self.as_loop(call, trips, go, step)
        except Unjoinable as error:
            if peeled >= MOST_PEELS:
                session.refuse_path(f"in this loop {error}")
            return False
        return True

    def unless_left(self, call: Activation, code: Callable[[], Truth], *, keeps_result: bool = True) -> Truth:
        """Run code on the paths that have not left the loop. On the others the result is false."""
        session = call.session

        def guarded() -> Truth:
            if session.decide(call.state.leaving):
                return False
            call.resume()
            result = code()
            return result if keeps_result else False

        decides = session.known(call.state.leaving) is None
        return call.run(Span(self, "unless left"), self.between_iterations, guarded, decides=decides)  # type: ignore[no-any-return]


@dataclass(eq=False)
class While(Loop):
    test: Condition
    only_returns: bool
    """Whether it is `while True` without a `break`."""

    def run(self, call: Activation) -> None:
        session, peeled = call.session, 0

        def step(_: Any = None) -> Truth:
            self.iteration(call)
            return self.unless_left(call, lambda: self.test.value(call))

        go = self.test.value(call)
        while (known := session.known(go)) is not False:
            if known is None:
                if self.try_as_loop(call, peeled, None, go, step) or not session.decide(go):
                    break
                call.resume()
                peeled += 1
            go = step()
        if self.only_returns:
            call.state.leaving = call.state.returning = True
        self.finish(call)


@dataclass(eq=False)
class For(Loop):
    iterable: int
    assign: int
    has_break: bool

    def run(self, call: Activation) -> None:
        iterated = call.session.iterated
        start = len(iterated)
        try:
            iterable = call.piece(self.iterable)
            if isinstance(iterable, iterables.Yielding) and not iterable.iterator:
                iterable.take()
                iterable.pushing(**{CONSUMER: Consumer(call, self.between_iterations, self._with)})
            elif indexed := iterables.indexed(iterable):
                self._by_index(call, indexed.length, indexed.item, iterated[start:])
                if indexed.length is None and not self.has_break:  # only a `return` ends it
                    call.state.leaving = call.state.returning = True
            else:
                self._unrolled(call, iterable)
        finally:
            del iterated[start:]
        self.finish(call)

    def _with(self, call: Activation, item: Any) -> Truth:
        call.piece(self.assign, item)
        self.iteration(call)
        return torch.sym_not(call.state.leaving)  # type: ignore[no-untyped-call, no-any-return]

    def _unrolled(self, call: Activation, iterable: Iterable[Any]) -> None:
        session, items = call.session, iter(iterable)
        session.iterated.append((items, None))
        # Asking these for an item runs code, or takes the item from a later loop.
        has_effects = items is iterable and (isinstance(items, types.GeneratorType) or iterables.is_shared(items))
        guarded = 0

        def has_left() -> bool | None:
            if (known := session.known(call.state.leaving)) is not None or not has_effects:
                return known
            if (frame := getattr(items, "gi_frame", None)) and not iterables.is_shared(items):
                session.rewrite(frame, decides=False)  # its own loop can then become a `Loop`
            return session.decide(call.state.leaving)

        while not (leaving := has_left()):
            if (item := next(items, _END)) is _END:
                break
            if (guarded := guarded + (leaving is None)) > _MOST_GUARDED:
                session.refuse_path(f"a loop that may end early goes through more than {_MOST_GUARDED} Python objects")
            self.unless_left(call, functools.partial(self._with, call, item), keeps_result=False)

    def _by_index(self, call: Activation, length: Any, item: Callable[[Any], Any], lists: list[Any]) -> None:
        session, done, peeled = call.session, 0, 0
        while not (leaving := session.known(call.state.leaving)):
            remaining = None if length is None else length - done
            if type(remaining) is int and remaining <= 0:
                break

            def step(index: Any, done: int = done) -> Truth:
                go = self._with(call, item(index + done if done else index))
                if any(each.items is not items for each, items in lists):
                    session.refuse_path(
                        "a list whose length is not known at export changes while a loop goes through it"
                    )
                return go

            go = torch.sym_not(call.state.leaving)  # type: ignore[no-untyped-call]
            if leaving is False and not isinstance(remaining, torch.SymInt):
                step(0)
            elif type(remaining) is int:
                if remaining > _MOST_UNROLLED and not session.plan.failures[self.span]:
                    try:
                        self.as_loop(call, remaining, go, step)
                        return
                    except Unjoinable:
                        session.plan.failures[self.span] += 1
                self.unless_left(call, functools.partial(step, 0), keeps_result=False)
            elif self.try_as_loop(call, peeled, remaining, go, step):
                return
            elif session.decide(go) and (remaining is None or session.decide(remaining > 0)):
                call.resume()
                step(0)
                peeled += 1
            else:
                return
            done += 1
