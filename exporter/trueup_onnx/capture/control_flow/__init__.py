"""Captures every path of a model's Python code. `docs/exporter-internals.md` explains how."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.capture.control_flow import heap, lists, raising, regions, session
from trueup_onnx.capture.control_flow.interception import Interceptor
from trueup_onnx.capture.control_flow.iterables import computed_list
from trueup_onnx.capture.control_flow.lists import DynamicList
from trueup_onnx.capture.control_flow.rewriting import rewriter
from trueup_onnx.capture.control_flow.session import MODEL, Plan, Session, Stop, here
from trueup_onnx.errors import ExportError, diagnose, located
from trueup_onnx.torch_internals import pytree, tape, tracing

__all__ = ["computed_list", "decide", "following", "here", "is_conditional", "planning", "refuse"]

_MOST_RUNS = 200


@contextlib.contextmanager
def planning() -> Iterator[Plan]:
    """Surrounds all captures of one model. The functions that they rewrite get their own code back at its end."""
    with rewriter() as made:
        yield Plan(made.rewrite, made.is_generated, made.rewritten, made.pushing)


def following(model: torch.nn.Module, plan: Plan) -> contextlib.AbstractContextManager[None]:
    """Surrounds `torch.export`, whose graph then holds all paths one after another, between marks."""
    return tape.intercepting_calls(model, lambda call, arguments: _run(plan, call, regions.Scope([arguments])))


def _run(plan: Plan, call: Callable[[], Any], scope: regions.Scope) -> Any:
    """Run the model until a run meets no decision outside a region."""
    recording, start = tape.Tape(), heap.Snapshot.with_context(scope.roots)
    try:
        return _run_until_settled(plan, call, scope, recording, start)
    except BaseException:
        start.restore()
        raise


def _run_until_settled(
    plan: Plan, call: Callable[[], Any], scope: regions.Scope, recording: tape.Tape, start: heap.Snapshot
) -> Any:
    for _ in range(_MOST_RUNS):
        run = Session(plan, recording)
        begin, restore = recording.mark("run"), run.save()
        session.running.append(run)
        try:
            with run.keeping(start), tracing.compiling(not plan.passes_for_eager), Interceptor(run).active():
                result = _attempt(run, call, scope)
        except Stop as stop:
            if stop.finding:
                raise ExportError(stop.finding) from run.cause
        else:
            recording.graph.erase_node(begin)
            plan.assigns_attributes |= bool(start.changes())
            start.restore(but=heap.Snapshot([result]).objects)
            if plan.regions:
                recording.keep_as_recorded()
            return result
        finally:
            session.running.pop()
        run.fixed.clear()
        restore()
        start.restore()
        recording.erase(begin)
    raise RuntimeError("it makes new decisions each time that it is run")


def _attempt(run: Session, call: Callable[[], Any], scope: regions.Scope) -> Any:
    try:
        result = regions.explore(run, MODEL, scope, call) if MODEL in run.plan.wanted else call()
        for check in run.at_end:
            check()
        result = _with_lists_as_outputs(run, result)
    except Exception as error:
        if not run.stop:
            raising.retry_if_about_stand_ins(run, error)
            raise
    if run.stop:
        run.restart()
    return result


def _with_lists_as_outputs(run: Session, result: Any) -> Any:
    parts, structure = lists.flattened(result)
    for stand_in, items, source in run.flattened.values():
        if not any(part is stand_in or part is items for part in parts):
            run.refuse_path("a list whose length is not known at export is flattened, and not just returned", source)
    if not any(isinstance(part, DynamicList) for part in parts):
        return result
    return pytree.tree_unflatten([lists.as_output(x) if isinstance(x, DynamicList) else x for x in parts], structure)


def decide(test: bool | torch.SymBool) -> bool:
    """The answer to a test on this path. The other answer gets a path of its own."""
    return session.current().decide(test)


def is_conditional() -> bool:
    """Whether the model's present line runs for only some inputs."""
    return bool(session.running) and session.current().is_conditional()


def refuse(reason: str, help: str) -> NoReturn:
    """End the export at the model's present line, in a way that the model's own `except` cannot swallow."""
    finding = diagnose(rules.capture_failed, reason=reason)._replace(help=help)
    if session.running:
        session.current().refuse(finding)
    raise ExportError(located(finding, here()))
