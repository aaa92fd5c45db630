"""Tells the errors that a model raises for some inputs from those that only the capture runs into."""

from __future__ import annotations

import dis
import re
import traceback
from typing import Any, NoReturn

from trueup_onnx.capture import checks
from trueup_onnx.capture.control_flow.session import Session
from trueup_onnx.errors import ExportError, Source, brief
from trueup_onnx.model_code import is_model_code
from trueup_onnx.torch_internals import frames

_ABOUT_STAND_INS = re.compile(r"Sym(Int|Float|Bool)|FakeTensor|DynamicList|Placeholder|Moved|Yielding")
_ABOUT_NONE = re.compile(r"(unsupported operand|'[<>=]+' not supported).*'NoneType'")  # as for `None + x`
_OF_PLAIN_PYTHON = (TypeError, AttributeError, NameError, LookupError, ZeroDivisionError, StopIteration, ValueError)


def is_models_own(session: Session, error: Exception) -> bool:
    """Whether the model raises on this path outside a capture too."""
    if any(error is each for each in session.models_own):
        return True
    if is_about_stand_ins(error) or isinstance(error, ExportError):
        return False
    last: Any = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    frame = last.tb_frame
    if not is_model_code(frame) and not frames.states_the_models_checks(frame):
        return False
    if dis.opname[frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS":
        return not checks.follows_test_of_type(frame.f_code.co_filename, last.tb_lineno)  # a `SymInt` is no `int`
    return isinstance(error, _OF_PLAIN_PYTHON)


def is_handled(session: Session, kind: type[BaseException]) -> bool:
    """Whether the model's code around this point goes on after such an exception."""
    return any(checks.handles(frame, kind) for frame in frames.stack())


def source_of(error: BaseException) -> Source | None:
    own = [Source(x.f_code.co_filename, line) for x, line in traceback.walk_tb(error.__traceback__) if is_model_code(x)]
    return own[-1] if own else None


def refuse(session: Session, error: Exception, decision: Source) -> NoReturn:
    """For an error of the capture on a path that the model may take."""
    retry_if_about_stand_ins(session, error)
    session.cause = error
    detail = f"a path from line {decision.line} cannot be captured: {brief(error)}"
    session.refuse_path(detail, source_of(error) or decision)


def is_about_stand_ins(error: Exception) -> bool:
    messages = (each for each in error.args if isinstance(each, str) and not _ABOUT_NONE.match(each))
    return any(map(_ABOUT_STAND_INS.search, messages))


def retry_if_about_stand_ins(session: Session, error: Exception) -> None:
    """A rewritten function takes stand-ins in more places, and a wider region may leave a joined number plain."""
    if not is_about_stand_ins(error):
        return
    own = [frame for frame, _ in traceback.walk_tb(error.__traceback__) if is_model_code(frame)]
    if own:
        session.rewrite(own[-1])
    if session.origins:
        session.widen_origin(next(reversed(session.origins)), brief(error))
