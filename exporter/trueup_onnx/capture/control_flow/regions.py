"""Runs a piece of code once for each path through it, or for any iteration of a loop, and marks that in the graph.

branch  path ... decision ... yield  path ... decision ... yield  end  joined joined
loop  index  joined joined ... yield  end  joined joined
"""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from trueup_onnx.capture.control_flow import raising
from trueup_onnx.capture.control_flow.heap import Snapshot
from trueup_onnx.capture.control_flow.joining import Join, Outcome
from trueup_onnx.capture.control_flow.session import MODEL, Path, Session, Span, Unjoinable, here, trace
from trueup_onnx.errors import Source
from trueup_onnx.torch_internals.calls import unwatched
from trueup_onnx.torch_internals.shapes import expression, unclamped

_MOST_PATHS = 300
_MOST_NODES = 20_000
"""Of a region with more than a few paths."""
_MOST_ROUNDS = 8


@dataclass
class Scope:
    """The variables of the code that a region runs."""

    roots: Sequence[Any]
    code: Sequence[types.FunctionType] = ()
    names: dict[int, str] = field(default_factory=dict)
    """Of the local variables, by the ids of their cells."""
    private: Collection[int] = ()
    """Those of the cells that no closure reads."""
    dead: Callable[[], Collection[int]] = frozenset
    """At the end of a path, the cells that will not be read again."""
    handles_unbound: bool = False

    def around(self, inner: Scope) -> Scope:
        """That of a generator, together with that of the loop's body which it calls."""
        return Scope(
            [*self.roots, *inner.roots],
            [*self.code, *inner.code],
            self.names | inner.names,
            {*self.private, *inner.private},
            lambda: {*self.dead(), *inner.dead()},
            self.handles_unbound or inner.handles_unbound,
        )


class _Region:
    """The state in which a region is entered."""

    @unwatched
    def __init__(self, session: Session, span: Span, scope: Scope, kind: str, *operands: Any) -> None:
        self.session, self.span, self.scope = session, span, scope
        self.snapshot = Snapshot.with_context(scope.roots, scope.code)
        session.tape.forget_contents(self.snapshot.tensors)
        self.symbols = session.facts.symbols()
        self.begin = session.tape.mark(kind, session.number(span), *operands, trace=trace(here()))
        self._restore = session.save()
        self._undone, self._checks = len(session.undo), len(session.at_end)

    @contextlib.contextmanager
    def following(self, path: Path) -> Iterator[None]:
        with self.session.keeping(self.snapshot), self.session.following(path):
            yield

    @unwatched
    def outcome(self, value: Any, source: Source) -> Outcome:
        session = self.session
        outcome = Outcome(session, self.snapshot, value, self.scope.dead())
        session.plan.counters.note(session.snapshots[0], self.snapshot, outcome.changes, source)
        return outcome

    @unwatched
    def rewind(self, source: Source) -> None:
        session = self.session
        problem = self.snapshot.lasting_change()
        if any(id(each.tensor) in self.snapshot.objects for each in session.undo[self._undone :]):
            problem = "a tensor's own sizes or attributes are changed"
        if problem and self.span != MODEL:
            session.widen(self.span, f"{problem} on only some paths", source)
        for check in session.at_end[self._checks :]:
            check()
        session.tape.hoist_sizes(self.begin)
        self._restore()
        self.snapshot.restore()

    @unwatched
    def join(self, outcomes: Sequence[Outcome]) -> Join:
        for key in self.scope.names if self.scope.handles_unbound else ():
            found = (each.changes.get(key, self.snapshot.saved[key][1]) for each in outcomes if key not in each.dead)
            if len(set(map(bool, found))) > 1:
                raise Unjoinable(f"`{self.scope.names[key]}` is assigned on only some paths")
        variables = self.scope.names, self.scope.private
        return Join(self.session, self.span, self.snapshot, outcomes, self.begin, self.symbols, *variables)


def explore(session: Session, span: Span, scope: Scope, run: Callable[[], Any]) -> Any:
    """Run the code down every path that its decisions open, leave the joined state and return the joined value."""
    tape = session.tape
    region = _Region(session, span, scope, "branch")
    waiting: list[tuple[bool, ...]] = [()]
    survivors: list[tuple[Path, Outcome, Any]] = []
    errors: list[Exception] = []
    size = len(tape.graph.nodes)
    while waiting:
        path, start = Path(span, waiting.pop()), tape.mark("path")
        try:
            with region.following(path):
                value = run()
        except Exception as error:
            if not path.answers:
                _unmark(session, region.begin, start)
                raise
            _check_is_dead_end(session, path, error)
            errors.append(error)
            region.rewind(path.source)
            tape.erase(start)
        else:
            if not path.answers and not path.forced:
                _unmark(session, region.begin, start)
                return value
            outcome = region.outcome(value, path.source)
            outcome.tests = path.tests
            survivors.append((path, outcome, tape.mark("yield", [])))
            region.rewind(path.source)
        if tuple(path.answers[: len(path.forced)]) != path.forced:
            session.refuse_path("this code does something else each time that it is run", path.source)
        depths = range(len(path.forced), len(path.answers))
        waiting += [(*path.answers[:depth], not path.answers[depth]) for depth in depths]
        count = len(survivors) + len(errors)
        if count > _MOST_PATHS or (count > 16 and len(tape.graph.nodes) - size > _MOST_NODES):
            session.refuse_many_paths(path.source)
    if len(survivors) < 2:
        tape.erase(region.begin)
        if not survivors:
            raise errors[0]
        with session.following(Path(span, tuple(survivors[0][0].answers), is_marked=False)):
            return run()
    tape.mark("end")
    try:
        joined = region.join([outcome for _, outcome, _ in survivors])
    except Unjoinable as error:
        session.widen(span, str(error), path.source)
    for index, (_, _, mark) in enumerate(survivors):
        mark.args = ("yield", [column.operands[index] for column in joined.columns])
    return joined.apply()


def _unmark(session: Session, *marks: Any) -> None:
    for mark in marks:
        session.tape.graph.erase_node(mark)


def _check_is_dead_end(session: Session, path: Path, error: Exception) -> None:
    """A path on which the model raises is left out of the file. One that only the capture fails on is not."""
    if not raising.is_models_own(session, error):
        raising.refuse(session, error, path.source)
    if raising.is_handled(session, type(error)):
        session.widen(path.span, "an exception is raised on only some paths, and handled", path.source)


def repeat(
    session: Session, span: Span, scope: Scope, trips: Any, go: Any, body: Callable[[Any], Any], source: Source
) -> None:
    """Trace a loop's body once, on a state that stands for that of every iteration, and leave the state after the last.

    That state is found in rounds: each joins the outcomes so far and runs the body on the result, until that adds
    nothing.

    Args:
        session: The capture.
        span: The loop.
        scope: Its variables.
        trips: The largest number of iterations, or `None`.
        go: Whether there is a first one.
        body: Takes the iteration's number, and returns whether to go on.
        source: The loop's line.

    Raises:
        Unjoinable: No one state stands for all. Nothing has been changed.
    """
    tape = session.tape
    operands = [None if trips is None else tape.operand(trips), tape.operand(go)]
    region = _Region(session, span, scope, "loop", *operands)
    outcomes = [region.outcome(None, source)]
    with _erased_on_failure(region, source):
        for _ in range(_MOST_ROUNDS):
            index = session.facts.new_number(int, 0)
            first = tape.mark("index")
            tape.bind(first, index)
            before = region.join(outcomes)
            before.apply()
            session.assumptions.off_example = True  # it may need no iteration
            count = None if trips is None else unclamped(expression(trips))
            for fact in (expression(go), *(() if count is None else (count > 0, expression(index) < count))):
                if session.assumptions.known(fact) is None:
                    session.assumptions.assume(fact)
            with region.following(Path(span)):
                again = tape.operand(body(index))
            outcomes.append(region.outcome(None, source))
            last = tape.mark("yield", [])
            region.rewind(source)
            tape.mark("end")
            after = region.join(outcomes)
            if after.fits(before):
                last.args = ("yield", [again, *(column.operands[-1] for column in after.columns)])
                region.begin.args += ([column.operands[0] for column in after.columns],)
                after.apply()
                return
            tape.erase(first)
        raise Unjoinable("the types of a loop's variables keep changing")


@contextlib.contextmanager
def _erased_on_failure(region: _Region, source: Source) -> Iterator[None]:
    session = region.session
    try:
        yield
    except Unjoinable:
        region.rewind(source)
        session.tape.erase(region.begin)
        raise
    except Exception as error:
        if raising.is_models_own(session, error) and raising.is_handled(session, type(error)):
            session.refuse_path("an exception leaves a loop whose number of iterations is not known", source)
        raising.refuse(session, error, source)
