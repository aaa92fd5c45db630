"""Keeps the model from telling a stand-in from the value that it stands for.

`type(n) is int` is false for a symbolic size, and `y is x` for a joined tensor that is `x` on one path. No method can
answer these questions, so a function that asks one, and that gets hold of such a stand-in, is rewritten.
"""

from __future__ import annotations

import contextlib
import dis
import enum
import functools
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

import torch

from trueup_onnx.capture.control_flow.heap import Snapshot
from trueup_onnx.capture.control_flow.leaves import NUMBER_KINDS
from trueup_onnx.capture.control_flow.lists import DynamicList
from trueup_onnx.capture.control_flow.session import Session
from trueup_onnx.model_code import is_model_code
from trueup_onnx.torch_internals import frames
from trueup_onnx.torch_internals.calls import unwatched
from trueup_onnx.torch_internals.patches import overriding_class, patched
from trueup_onnx.torch_internals.shapes import Symbolic


class Question(enum.Flag):
    NONE = 0
    TYPE = enum.auto()  # type(x)
    INSTANCE = enum.auto()  # isinstance(x, tuple)
    IS_TRUE = enum.auto()  # x is True
    IS_SAME = enum.auto()  # x is y, id(x)


_BY_NAME = {"type": Question.TYPE, "isinstance": Question.INSTANCE, "id": Question.IS_SAME}


@functools.lru_cache(4096)
def _asked_by(code: CodeType) -> Question:
    """The questions in a function's code, and in that of the functions inside it."""
    found = Question.NONE
    for inner in code.co_consts:
        found |= _asked_by(inner) if isinstance(inner, CodeType) else Question.NONE
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for position, step in enumerate(steps):
        if step.opname == "LOAD_GLOBAL" and steps[position + 1].argval != "self":
            found |= _BY_NAME.get(step.argval, Question.NONE)
        elif step.opname == "IS_OP":
            left, right = steps[position - 2 : position]
            if any(each.opname == "LOAD_CONST" and isinstance(each.argval, bool) for each in (left, right)):
                found |= Question.IS_TRUE
            elif right.opname != "LOAD_CONST":
                found |= Question.IS_SAME
    return found


class Identities:
    def __init__(self, session: Session) -> None:
        self._session = session

    def on_call(self, frame: FrameType) -> None:
        if questions := self._open_questions(frame):
            self._check(frame, questions, [*frames.variables(frame).values()])

    def on_return(self, frame: FrameType, result: Any) -> None:
        self.on_call(frame)  # what its variables lead to may have changed meanwhile
        self.on_result(frames.caller_of(frame), result)

    @unwatched
    def on_result(self, caller: FrameType | None, result: Any) -> None:
        """For a value that is about to reach the innermost function of the model, from this frame outwards."""
        if result is None or (isinstance(result, torch.Tensor) and id(result) not in self._session.joined_from):
            return
        own = (x for x in frames.stack(caller) if is_model_code(x) and x.f_code.co_name not in frames.COMPREHENSIONS)
        if (frame := next(own, None)) and (questions := self._open_questions(frame)):
            self._check(frame, questions, [result])

    def _open_questions(self, frame: FrameType) -> Question:
        session, code = self._session, frame.f_code
        if session.stop or session.plan.is_generated(code) or code.co_name in frames.COMPREHENSIONS:
            return Question.NONE
        questions = _asked_by(code)
        return questions if session.has_dynamic_lists else questions & ~Question.INSTANCE

    def _misleading(self, value: Any) -> Question:
        """The questions that get a wrong answer for a value."""
        found = Question.IS_SAME if id(value) in self._session.joined_from else Question.NONE
        if isinstance(value, DynamicList):
            return found | Question.TYPE | (Question.NONE if value.is_mutable else Question.INSTANCE)
        if isinstance(value, Symbolic):
            return Question.TYPE | Question.IS_TRUE  # a comparison makes a `SymBool` of any number
        return found

    def _check(self, frame: FrameType, questions: Question, values: list[Any]) -> None:
        session = self._session
        found = [x for x in Snapshot(values).objects.values() if questions & self._misleading(x)]
        if not found:
            return
        session.rewrite(frame, decides=False)
        reason = "code that cannot be rewritten tests the type or the identity of a value that differs between inputs"
        for each in found:
            if id(each) in session.joined_from:
                session.widen(session.joined_from[id(each)].span, reason)
            if any(each is value for value in values):
                session.refuse_path(reason)

    @contextlib.contextmanager
    def patching(self) -> Iterator[None]:
        """For the questions that a method does get to answer."""
        session = self._session

        def apparent_class(number: Any) -> type:
            """`isinstance` and `match` also ask an object's `__class__`."""
            asker = frames.caller(2)
            if asker.f_code.co_name == "__instancecheck__":  # as for `numbers.Integral`
                asker = frames.caller(3)
            is_plain = is_model_code(asker) or asker.f_code.co_name == "isscalar"
            return NUMBER_KINDS[type(number)] if is_plain else type(number)

        def hash_of(tensor: torch.Tensor) -> int:
            if id(tensor) in session.joined_from and is_model_code(frames.caller()):
                return session.identity_of(tensor)
            return id(tensor)

        def assign(tensor: torch.Tensor, name: str, value: Any) -> None:
            if not hasattr(type(tensor), name) and is_model_code(frames.caller()):
                session.note_attribute(tensor, name)
            object.__setattr__(tensor, name, value)

        with contextlib.ExitStack() as undo:
            for kind in (torch.SymInt, torch.SymFloat, torch.SymBool):
                undo.enter_context(overriding_class(kind, apparent_class))
            undo.enter_context(patched(torch.Tensor, "__hash__", hash_of))
            undo.enter_context(patched(torch.Tensor, "__setattr__", assign))
            yield
