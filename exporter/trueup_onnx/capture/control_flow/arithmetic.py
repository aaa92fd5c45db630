"""Python's arithmetic raises errors where ONNX's gives inf or NaN. That matters if the model handles them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, cast

import torch

from trueup_onnx.capture.control_flow import raising
from trueup_onnx.capture.control_flow.session import Session, current
from trueup_onnx.torch_internals.patches import patched
from trueup_onnx.torch_internals.shapes import Symbolic


@contextlib.contextmanager
def checked_division(session: Session) -> Iterator[None]:
    """Under a handler, whether a symbolic divisor is 0 is a decision."""

    def checked(divide: Callable[[Any, Any], Any], *, is_reflected: bool) -> Callable[[Any, Any], Any]:
        def dividing(number: Any, other: Any) -> Any:
            divisor = number if is_reflected else other
            is_open = isinstance(divisor, Symbolic) and not isinstance(other, torch.Tensor)
            is_handled = is_open and session.tape.is_recording() and raising.is_handled(session, ZeroDivisionError)
            if is_handled and session.decide(divisor == 0):
                session.models_own.append(error := ZeroDivisionError("division by zero"))
                raise error
            return divide(number, other)

        return dividing

    with contextlib.ExitStack() as stack:
        for kind in (torch.SymInt, torch.SymFloat):
            for name in (f"__{side}{each}__" for side in ("", "r") for each in ("truediv", "floordiv", "mod")):
                if name in vars(kind):
                    stack.enter_context(patched(kind, name, checked(vars(kind)[name], is_reflected=name[2] == "r")))
        yield


def with_domain(function: Callable[..., Any]) -> Callable[..., Any]:
    """For `math.sqrt` and its like."""

    def checked(*args: Any) -> Any:
        session = current()
        is_symbolic = any(isinstance(each, Symbolic | torch.Tensor) for each in args)
        if is_symbolic and any(raising.is_handled(session, kind) for kind in (ValueError, OverflowError)):
            session.refuse_path("the model handles the error that `math` raises for some numbers, and ONNX cannot")
        return function(*args)

    return checked


def classification(name: str) -> Callable[[Any], Any]:
    """`math.isnan` and its like."""

    def classify(number: Any) -> Any:
        if isinstance(number, Symbolic):
            number = torch.scalar_tensor(cast(float, number), dtype=torch.float64)
        return getattr(torch, name)(number).item() if isinstance(number, torch.Tensor) else getattr(math, name)(number)

    return classify
