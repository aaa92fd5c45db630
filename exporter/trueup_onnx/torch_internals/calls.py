"""Reports each call of the model's own Python functions, and what it returns, without slowing other code down much.

From Python 3.12 on, `sys.monitoring` does just that. Before, a profile function sees all code, so it is taken away for
the long stretches of ours and PyTorch's that are marked `unwatched`.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
IsWatched = Callable[[FrameType], bool]
OnCall = Callable[[FrameType], None]
OnReturn = Callable[[FrameType, Any], None]


@contextlib.contextmanager
def watching(is_watched: IsWatched, on_call: OnCall, on_return: OnReturn) -> Iterator[None]:
    """An exception from a callback is raised in the frame. Whoever catches it must call `renew`.

    What the garbage collector calls is not reported: a hook or a finalizer may run in the middle of any code.
    """
    is_collecting = False

    def first(phase: str, details: Any) -> None:
        nonlocal is_collecting
        is_collecting = True

    def last(phase: str, details: Any) -> None:
        nonlocal is_collecting
        is_collecting = phase == "start"

    def unless_collecting(callback: Callable[..., None]) -> Callable[..., None]:
        return lambda *args: None if is_collecting else callback(*args)

    gc.callbacks[:] = [first, *gc.callbacks, last]
    try:
        with _watching(is_watched, unless_collecting(on_call), unless_collecting(on_return)):
            yield
    finally:
        gc.callbacks[:] = [each for each in gc.callbacks if each not in (first, last)]


if sys.version_info >= (3, 12):
    _TOOL = 4  # Python reserves 0, 1, 2 and 5 for debuggers, coverage, profilers and optimizers

    @contextlib.contextmanager
    def _watching(is_watched: IsWatched, on_call: OnCall, on_return: OnReturn) -> Iterator[None]:
        monitoring, events, thread = sys.monitoring, sys.monitoring.events, threading.get_ident()

        def reporting(callback: Callable[..., None]) -> Callable[..., Any]:
            def report(code: CodeType, offset: int, *result: Any) -> Any:
                if not is_watched(frame := sys._getframe(1)):
                    return monitoring.DISABLE  # this code is not reported again
                return callback(frame, *result) if threading.get_ident() == thread else None

            return report

        callbacks = {events.PY_START: on_call, events.PY_RETURN: on_return, events.PY_YIELD: on_return}
        monitoring.use_tool_id(_TOOL, "trueup_onnx")
        try:
            for event, callback in callbacks.items():
                monitoring.register_callback(_TOOL, event, reporting(callback))
            monitoring.set_events(_TOOL, sum(callbacks))
            yield
        finally:
            monitoring.set_events(_TOOL, 0)
            for event in callbacks:
                monitoring.register_callback(_TOOL, event, None)
            monitoring.free_tool_id(_TOOL)

    def renew() -> None:
        pass

    def unwatched(function: Function) -> Function:
        return function

else:
    _reporters: list[Any] = []

    @contextlib.contextmanager
    def _watching(is_watched: IsWatched, on_call: OnCall, on_return: OnReturn) -> Iterator[None]:
        other_files: set[str] = set()

        def report(frame: FrameType, event: str, result: Any) -> None:
            if (path := frame.f_code.co_filename) in other_files or event not in ("call", "return"):
                return
            if is_watched(frame):
                on_call(frame) if event == "call" else on_return(frame, result)
            elif path != "<string>":
                other_files.add(path)

        profiler: Any = sys.getprofile()
        _reporters.append(report)
        renew()
        try:
            yield
        finally:
            sys.setprofile(None)
            _reporters.pop()
            if profiler is not None:  # that of cProfile is an object, not a function
                profiler.enable() if hasattr(profiler, "enable") else sys.setprofile(profiler)

    def renew() -> None:
        """Python drops a profile function that raises."""
        sys.setprofile(_reporters[-1])

    def unwatched(function: Function) -> Function:
        """For a function that calls none of the model's."""

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if sys.getprofile() not in _reporters:
                return function(*args, **kwargs)
            sys.setprofile(None)
            try:
                return function(*args, **kwargs)
            finally:
                renew()

        return cast(Function, call)
