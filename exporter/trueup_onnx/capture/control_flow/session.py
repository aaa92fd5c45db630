"""The state of one capture: which pieces of code are run once for each path, and where a decision belongs."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, NamedTuple, NoReturn

import torch

from trueup.diagnostics import Finding
from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.capture.control_flow.assumptions import Assumptions
from trueup_onnx.capture.control_flow.counters import Counters
from trueup_onnx.capture.control_flow.heap import Snapshot
from trueup_onnx.capture.sizes.formulas import formulas_of
from trueup_onnx.errors import Source, diagnose, located
from trueup_onnx.model_code import is_model_code
from trueup_onnx.torch_internals import calls, frames
from trueup_onnx.torch_internals.calls import unwatched
from trueup_onnx.torch_internals.facts import Facts
from trueup_onnx.torch_internals.shapes import Expression, expression
from trueup_onnx.torch_internals.tape import Tape

_MOST_DECISIONS = 24
"""On one path through one region. Each nests an `If`, and Protocol Buffers reads about 30 levels of those."""
MOST_PEELS = 2
"""So many first iterations of a loop may be unlike the others."""


class Span(NamedTuple):
    """A piece of the model's code that can be run once for each path through it, and is then called a region."""

    place: Hashable
    extent: str


MODEL = Span(None, "model")
LOOP = "loop"
"""The extent of a loop's body. A decision in there cannot belong to a region around the loop."""


class Stop(BaseException):
    """Leaves the model's code, to run it again or, given a finding, to refuse. `except Exception` lets it pass."""

    def __init__(self, finding: Finding | None = None, again: FrameType | None = None) -> None:
        self.finding = finding
        self.callers = set(frames.stack(again)) if again else set()
        """Running the call that one of these frames has made once more will do. By default, only the model's will."""


class Unjoinable(Exception):
    """Two paths leave values that no one ONNX value can stand for."""


@dataclass
class Plan:
    """What the runs so far have shown."""

    rewrite: Callable[[FrameType], bool]
    """Rewrites the function that a frame runs, and says whether later calls will run other code than the frame."""
    is_generated: Callable[[CodeType], bool]
    rewritten: Callable[[Callable[..., Any]], Callable[..., Any]]
    """Makes one of the `definitions` ready to be called."""
    pushing: Callable[[Any], Callable[..., None] | None]
    """For a generator function that was rewritten, the one that hands its items to a `Consumer`."""
    wanted: set[Span] = field(default_factory=set)
    lines: set[tuple[str, int]] = field(default_factory=set)
    """Where decisions were met in functions that were not yet rewritten."""
    failures: Counter[Span] = field(default_factory=Counter)
    """A region whose paths could not be joined gives way to a wider one. A loop has an iteration peeled off."""
    reason: str = ""
    """Why the last of them failed."""
    has_unsettled: bool = False
    """Whether an attribute of a module has been left unjoined, so that reads of attributes are watched."""
    assigns_attributes: bool = False
    """Whether a run left other tensors or numbers in the model."""
    asks_if_compiling: bool = False
    """Whether the model calls `torch.compiler.is_compiling()` or its like."""
    passes_for_eager: bool = False
    """Whether the answer is no."""
    counters: Counters = field(default_factory=Counters)
    regions: list[Span] = field(default_factory=list)
    """The spans by the numbers that their marks in the graph have."""

    def widen(self, span: Span, reason: str) -> bool:
        """Note a failure, and say whether there is something else to try."""
        self.failures[span] += 1
        self.reason = reason
        return span != MODEL and self.failures[span] <= (MOST_PEELS + 1 if span.extent == LOOP else 1)


@dataclass
class Path:
    """One run through a region."""

    span: Span
    forced: tuple[bool, ...] = ()
    answers: list[bool] = field(default_factory=list)
    tests: list[Expression] = field(default_factory=list)
    source: Source = field(default_factory=Source)
    is_marked: bool = True
    """False if all other paths raise, so that the decisions are only assumptions."""


class Joined(NamedTuple):
    """A tensor or an object that a region has made to stand for those of its paths."""

    value: Any
    span: Span
    sources: list[Any]


class Undo(NamedTuple):
    """Takes back a change that no `Snapshot` sees."""

    run: Callable[[], None]
    tensor: torch.Tensor | None = None
    """The tensor whose own sizes or attributes were changed, if that is what happened."""


class Session:
    """One run of the model."""

    def __init__(self, plan: Plan, tape: Tape) -> None:
        self.plan, self.tape = plan, tape
        self.facts = Facts(tape.environment)
        self.assumptions = Assumptions(self.facts)
        self.paths: list[Path] = []
        self.activations: dict[FrameType, Any] = {}
        """The calls of rewritten functions that are under way."""
        self.origins: dict[Expression, Span] = {}
        """The region that made each symbol for a joined number or size."""
        self.maybe_one: set[Expression] = set()
        """Joined sizes that are 1 on some path. An operator would broadcast them there, and only there."""
        self.fixed: list[Expression] = []
        """Equations of sizes that the model has made constants of. They hold on all paths."""
        self.has_either = False
        self.flattened: dict[int, tuple[torch.Tensor, Any, Source]] = {}
        """By their ids, the tensors that stand for dynamic lists among the leaves of a pytree."""
        self.iterated: list[tuple[Any, Any]] = []
        """What the running `for` loops go through: dynamic lists with their items at the start, and iterators."""
        self.at_end: list[Callable[[], None]] = []
        """Checks that can be made only when a path, or the whole run, has ended."""
        self.undo: list[Undo] = []
        self.snapshots: list[Snapshot] = []
        """Those that the run may yet be wound back to."""
        self.annotated: dict[int, torch.Tensor] = {}
        """By their ids, the tensors on which the model has set an attribute."""
        self.has_dynamic_lists = False
        self.models_own: list[BaseException] = []
        """Errors of operators that were found to occur outside a capture too."""
        self.stop: Stop | None = None
        self.cause: Exception | None = None
        self.joined_from: dict[int, Joined] = {}
        """By the ids of the joined values."""

    @unwatched
    def save(self) -> Callable[[], None]:
        """Returns a function that takes the tracer and the facts back to where they are now."""
        restores, changes = (self.tape.save(), self.assumptions.save()), len(self.undo)
        abbreviations = formulas_of(self.tape.environment).abbreviations
        known_abbreviations = dict(abbreviations)

        def restore() -> None:
            while len(self.undo) > changes:
                self.undo.pop().run()
            for each in restores:
                each()
            for fact in self.fixed:
                self.assumptions.assume(fact)
            abbreviations.clear()
            abbreviations.update(known_abbreviations)

        return restore

    @contextlib.contextmanager
    def keeping(self, snapshot: Snapshot) -> Iterator[None]:
        """Meanwhile, the snapshot is extended by `on_call`."""
        self.snapshots.append(snapshot)
        try:
            yield
        finally:
            self.snapshots.pop()

    def on_call(self, frame: FrameType) -> None:
        """Save the globals of a function that a region calls. Before the call, nothing says which one that will be."""
        for snapshot in self.snapshots if self.paths else ():
            snapshot.add_call(frame)

    def identity_of(self, value: Any) -> int:
        """`id(value)`, or a tensor's hash."""
        if id(value) in self.joined_from:
            self.widen(self.joined_from[id(value)].span, "a value is told by its identity, which depends on the path")
        return id(value)

    def note_attribute(self, tensor: torch.Tensor, name: str) -> None:
        """The model is about to set an attribute of its own on a tensor."""
        self.identity_of(tensor)
        self.annotated[id(tensor)] = tensor
        attributes = vars(tensor)
        before = {name: attributes[name]} if name in attributes else {}

        def undo() -> None:
            attributes.pop(name, None)
            attributes.update(before)

        self.undo.append(Undo(undo, tensor))

    @contextlib.contextmanager
    def following(self, path: Path) -> Iterator[None]:
        self.paths.append(path)
        try:
            yield
        finally:
            self.paths.pop()
        if self.stop:  # the model has swallowed it
            raise self.stop

    def number(self, span: Span) -> int:
        self.plan.regions.append(span)
        return len(self.plan.regions) - 1

    def restart(self, again: FrameType | None = None) -> NoReturn:
        self.stop = self.stop or Stop(again=again)
        raise self.stop

    def refuse(self, finding: Finding, source: Source | None = None) -> NoReturn:
        self.stop = self.stop or Stop(located(finding, source or here()))
        raise self.stop

    def call_module(self, call: Callable[[], Any], roots: Sequence[Any]) -> Any:
        """Make a submodule's call, and make it again if the plan changes for code inside it."""
        # What a region has decided so far must come out the same on its other paths, whatever the plan is by then.
        if any(path.answers or path.forced for path in self.paths):
            return call()
        snapshot = Snapshot.with_context(roots)
        if self.tape.follows_contents(snapshot.tensors):
            return call()
        frame, restore, checks = next(frames.stack()), self.save(), len(self.at_end)
        while True:
            begin = self.tape.mark("run")
            try:
                with self.keeping(snapshot):
                    result = call()
            except Stop as stop:
                if frame not in stop.callers or any(path.answers for path in self.paths) or snapshot.lasting_change():
                    raise
            except Exception:
                self.tape.graph.erase_node(begin)
                raise
            else:
                self.tape.graph.erase_node(begin)
                return result
            self.stop = None
            del self.at_end[checks:]
            restore()
            snapshot.restore()
            self.tape.erase(begin)
            calls.renew()

    def refuse_path(self, detail: str, source: Source | None = None) -> NoReturn:
        self.refuse(diagnose(rules.data_dependent_branch, detail=detail), source)

    def widen(self, span: Span, reason: str, source: Source | None = None) -> NoReturn:
        """Run the model again without this region, so that its decisions go to the next one around it."""
        if not self.stop and not self.plan.widen(span, reason):
            self.refuse_path(reason, source)
        if not self.stop and span.extent != LOOP and self._frame_of(span):
            # To find the wider region now spares a run that would only get as far as the decision.
            outwards = itertools.dropwhile(span.__ne__, self._spans_outwards())
            span = next(each for each in outwards if each.extent == LOOP or not self.plan.failures[each])
            self.plan.wanted.add(span)
        self.restart(self._frame_of(span))

    def _frame_of(self, span: Span) -> FrameType | None:
        return next((frame for frame, call in reversed(self.activations.items()) if span in call.spans), None)

    def widen_origin(self, number: Expression, reason: str) -> None:
        """If a number was joined by a region that can give way to a wider one, have it do so."""
        for symbol in sorted(number.free_symbols & self.origins.keys(), key=str):
            span = self.origins[symbol]
            if span.extent != LOOP or symbol in self.maybe_one or self.plan.failures[span] < MOST_PEELS:
                self.widen(span, reason)

    def is_conditional(self) -> bool:
        return any(path.answers or path.span.extent == LOOP for path in self.paths)

    @unwatched
    def known(self, test: Any) -> bool | None:
        return test if isinstance(test, bool) else self.assumptions.known(expression(test))

    @unwatched
    def decide(self, test: bool | torch.SymBool) -> bool:
        """The test's answer on this path. The other answer gets a path of its own."""
        if (known := self.known(test)) is not None:
            return known
        relation, path, source = expression(test), self._find_path(), here()
        depth = len(path.answers)
        if depth >= _MOST_DECISIONS:
            self.refuse_many_paths(path.source)
        answer = path.forced[depth] if depth < len(path.forced) else self.assumptions.hinted(relation) is not False
        path.answers.append(answer)
        path.tests.append(relation if answer else ~relation)
        path.source = path.source if depth else source
        if path.is_marked:
            self.tape.mark("decision", self.tape.operand(test), answer, trace=trace(source))
        # The region's own restore keeps what is known of newer symbols, but the answer holds only from here on.
        self.undo.append(Undo(self.assumptions.save()))
        self.assumptions.off_example |= path.is_marked and self.assumptions.hinted(relation) is not answer
        self.assumptions.assume(relation, answer)
        return answer

    def refuse_many_paths(self, source: Source) -> NoReturn:
        reason = self.plan.reason or (
            "only `for`, `while` and comprehensions become a Loop, in a function that has source"
        )
        self.refuse_path(f"there are too many paths from here on, since {reason}", source)

    def _find_path(self) -> Path:
        """That of the narrowest region around the decision. If this run has not made that a region, it ends."""
        for span in self._spans_outwards():
            if span.extent == LOOP:
                self.widen(span, self.plan.reason or "a decision in a loop has no place to be joined")
            if not self.plan.failures[span]:
                break
        if not self.paths or self.paths[-1].span != span:
            self.plan.wanted.add(span)
            self.restart(self._frame_of(span))
        return self.paths[-1]

    def _spans_outwards(self) -> Iterator[Span]:
        for frame in frames.stack():
            if frame in self.activations:
                yield from reversed(self.activations[frame].spans)
            else:
                self.rewrite(frame)
        yield MODEL

    def rewrite(self, frame: FrameType, *, decides: bool = True) -> None:
        """Run a frame's function again, rewritten. This returns only if it is rewritten already, or cannot be."""
        while frame.f_code.co_name in frames.COMPREHENSIONS and (outer := frames.caller_of(frame)):
            frame = outer
        if self.plan.rewrite(frame):
            if decides:
                self.plan.lines.add((frame.f_code.co_filename, frame.f_lineno))
            self.restart(frame if frame in set(frames.stack()) else None)
        if frame.f_code.co_flags & inspect.CO_GENERATOR and (outer := frames.caller_of(frame)):
            for consumer in itertools.islice(filter(is_model_code, frames.stack(outer)), 1):
                self.rewrite(consumer, decides=False)


running: list[Session] = []


def current() -> Session:
    return running[-1]


def call_definition(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return current().plan.rewritten(function)(*args, **kwargs)


def here() -> Source:
    """The innermost line of the user's code, or failing that of one of PyTorch's layers."""
    stack = list(frames.stack())
    frame = next(filter(is_model_code, stack), None) or next((x for x in stack if x.f_code.co_name == "forward"), None)
    if frame is None:
        return Source()
    activation = running[-1].activations.get(frame) if running else None
    return Source(frame.f_code.co_filename, activation.line if activation else frame.f_lineno)


def trace(source: Source) -> str:
    """A source line in the form in which FX nodes hold it."""
    return f'File "{source.path}", line {source.line}'
