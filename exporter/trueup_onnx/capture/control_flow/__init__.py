"""Captures every path of a model's Python code. `docs/exporter-internals.md` explains how."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.capture.control_flow import heap, leaves, raising, regions, session
from trueup_onnx.capture.control_flow.interception import Interceptor
from trueup_onnx.capture.control_flow.iterables import computed_list
from trueup_onnx.capture.control_flow.lists import DynamicList
from trueup_onnx.capture.control_flow.rewriting import rewriter
from trueup_onnx.capture.control_flow.session import MODEL, Plan, Session, Stop, here
from trueup_onnx.errors import ExportError, diagnose, located
from trueup_onnx.torch_internals import pytree, tape

_MOST_RUNS = 200


@contextlib.contextmanager
def planning() -> Iterator[Plan]:
    """Surrounds all captures of one model. The functions that they rewrite get their own code back at its end."""
    with rewriter() as made:
        yield Plan(made.rewrite, made.is_generated)


def following(model: torch.nn.Module, plan: Plan) -> contextlib.AbstractContextManager[None]:
    """Surrounds `torch.export`, whose graph then holds all paths one after another, between marks."""
    return tape.intercepting_calls(model, lambda call, arguments: _run(plan, call, regions.Scope([arguments])))


def _run(plan: Plan, call: Callable[[], Any], scope: regions.Scope) -> Any:
    """Run the model until a run meets no decision outside a region."""
    recording, start = tape.Tape(), heap.Snapshot.with_context(scope.roots)
    for _ in range(_MOST_RUNS):
        run = Session(plan, recording)
        begin, restore = recording.mark("run"), run.save()
        session.running.append(run)
        try:
            with Interceptor(run).active():
                result = _attempt(run, call, scope)
        except Stop as stop:
            if stop.finding:
                raise ExportError(stop.finding) from run.cause
        else:
            recording.graph.erase_node(begin)
            if plan.regions:
                recording.keep_as_recorded()
            return result
        finally:
            session.running.pop()
        start.restore()
        run.fixed.clear()
        restore()
        recording.erase(begin)
    raise RuntimeError("it makes new decisions each time that it is run")


def _attempt(run: Session, call: Callable[[], Any], scope: regions.Scope) -> Any:
    try:
        result = regions.explore(run, MODEL, scope, call) if MODEL in run.plan.wanted else call()
        for check in run.at_end:
            check()
        if run.plan.regions or any(isinstance(x, DynamicList) for x in pytree.tree_leaves(result)):
            result = pytree.tree_map_only(DynamicList, _as_output, result)
    except Exception as error:
        if not run.stop and not run.is_scouting:
            raising.retry_if_about_stand_ins(run, error)
            raise
    if run.stop or run.is_scouting:
        run.restart()
    return result


def _as_output(items: DynamicList) -> torch.Tensor:
    """A tensor for `torch.export` to take in the list's place. Its node is the sequence."""
    stored = items.items.stored()
    if not stored.structure.is_leaf():
        stored.give_up("holds more than a tensor in each item, and is returned")
    (sequence,) = stored.sequences
    recording, stand_in = session.current().tape, leaves.new_tensor([], sequence)
    recording.bind(recording.mark("call", "python::identity", sequence.dtype, sequence.operand), stand_in)
    return stand_in


__all__ = ["computed_list", "decide", "following", "here", "planning", "refuse"]


def decide(test: bool | torch.SymBool) -> bool:
    """The answer to a test on this path. The other answer gets a path of its own."""
    return session.current().decide(test)


def refuse(reason: str, help: str) -> NoReturn:
    """End the export at the model's present line, in a way that the model's own `except` cannot swallow."""
    finding = diagnose(rules.capture_failed, reason=reason)._replace(help=help)
    if session.running:
        session.current().refuse(finding)
    raise ExportError(located(finding, here()))
