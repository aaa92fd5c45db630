"""Refuses a model whose graph depends on random numbers from NumPy or `random`. The file would repeat one draw.

Drawing alone is no fault: many models draw for LayerDrop and ignore the number outside training, or seed first. So a
model that draws is captured again with the smallest and with the largest numbers, and the graphs are compared.
"""

from __future__ import annotations

import contextlib
import random
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import torch

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.errors import ExportError, Source, diagnose, located
from trueup_onnx.model_code import is_library, is_model_code
from trueup_onnx.torch_internals import frames
from trueup_onnx.torch_internals.patches import patched
from trueup_onnx.translate.program import AtenProgram

Captured = TypeVar("Captured")
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
# The Mersenne Twister turns these words of its state into 32 zeros, 32 ones, and ones and zeros in turn. A draw from a
# small range rejects the ones, and may then agree with the zeros by chance.
_EXTREME_WORDS = (0, 0x12DD9BB3, 0x7FA574AE)
_EXTREME_DRAWS = 312  # half of the state, so that a loop which rejects extreme numbers still ends


def capture_without_draws(model: Any, capture: Callable[[], Captured]) -> Captured:
    """The result of `capture`, unless it rests on a draw. The generators are left as they were."""
    generators = [random, np.random, *_own_generators(model)]
    before = [_state(each) for each in generators]
    try:
        with _noting_fresh_generators() as fresh:
            captured = capture()
        if fresh:
            raise _refusal(fresh[0])
        for generator, state in zip(generators, before, strict=True):
            if _state(generator) != state:
                _check_unaffected(captured, capture, generator)
        return captured
    finally:
        for generator, state in zip(generators, before, strict=True):
            _restore(generator, state)


def _check_unaffected(captured: Any, capture: Callable[[], Any], generator: Any) -> None:
    for word in _EXTREME_WORDS:
        other: Any
        is_steered = _steer(generator, word)
        with _noting_draws(generator) as lines:
            try:
                other = capture()
            except ExportError:
                other = None
        can_compare = is_steered and isinstance(captured, AtenProgram) and isinstance(other, AtenProgram)
        if lines and not (can_compare and captured.is_same_as(other)):
            raise _refusal(lines[0])


def _refusal(source: Source) -> ExportError:
    finding = diagnose(rules.capture_failed, reason="it uses random numbers from outside PyTorch")
    return ExportError(located(finding._replace(help="draw them with torch.rand or its like, or pass them in"), source))


def _state(generator: Any) -> Any:
    """In a form that `==` can compare."""
    if hasattr(generator, "getstate"):
        return generator.getstate()
    if isinstance(generator, np.random.Generator):
        return _with_lists(generator.bit_generator.state)
    return _with_lists(generator.get_state(legacy=False))


def _with_lists(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _with_lists(part) for key, part in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state


def _restore(generator: Any, state: Any) -> None:
    if hasattr(generator, "setstate"):
        generator.setstate(state)
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        generator.set_state(state)


def _steer(generator: Any, word: int) -> bool:
    """Make the next draws extreme. That is possible for the Mersenne Twister only."""
    state, words = _state(generator), [word] * _EXTREME_DRAWS
    if isinstance(state, tuple):
        _restore(generator, (state[0], (*words, *state[1][_EXTREME_DRAWS:-1], 0), None))
    elif state["bit_generator"] == "MT19937":
        _restore(generator, {**state, "state": {"key": words + state["state"]["key"][_EXTREME_DRAWS:], "pos": 0}})
    else:
        return False
    return True


@contextlib.contextmanager
def _noting_draws(generator: Any) -> Iterator[list[Source]]:
    """Yields a list, which gets the first line of the model's code that changes a generator's state."""
    lines: list[Source] = []
    state, last = _state(generator), Source()

    def on_line(frame: types.FrameType, event: str, _: Any) -> Any:
        nonlocal last
        if lines or not is_model_code(frame):
            return None
        if last.line and _state(generator) != state:
            lines.append(last)
        running = frame
        if event == "return":  # the caller's line goes on, without an event of its own
            running = next((each for each in frames.stack() if each is not frame and is_model_code(each)), frame)
        last = Source(running.f_code.co_filename, running.f_lineno)
        return on_line

    debugger = sys.gettrace()
    sys.settrace(on_line)
    try:
        yield lines
    finally:
        sys.settrace(debugger)


@contextlib.contextmanager
def _noting_fresh_generators() -> Iterator[list[Source]]:
    """Yields a list, which gets the lines of the model's code that ask the system for a seed or a number."""
    lines: list[Source] = []
    seed, urandom = random.Random.seed, vars(random)["_urandom"]  # NumPy's seeds come through the second

    def note() -> None:
        passed = (__name__, "random", "secrets")
        frame = next(x for x in frames.stack() if x.f_globals.get("__name__") not in passed)
        if is_model_code(frame) and frame.f_code.co_name != "<module>":  # not an import, or `tempfile`
            lines.append(Source(frame.f_code.co_filename, frame.f_lineno))

    def seeding(generator: random.Random, a: Any = None, *args: Any, **kwargs: Any) -> None:
        if a is None:
            note()
        seed(generator, a, *args, **kwargs)

    def reading(count: int) -> Any:
        note()
        return urandom(count)

    with patched(random.Random, "seed", seeding), patched(random, "_urandom", reading):
        yield lines


def _own_generators(model: Any) -> Iterator[Any]:
    """Those that the model holds, and those that its functions see in their closures and modules."""
    pending, seen = [model], set()
    while pending:
        value = pending.pop()
        if isinstance(value, str | int | float | torch.Tensor) or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, _GENERATORS):
            yield from [] if isinstance(value, random.SystemRandom) else [value]
        elif isinstance(value, types.FunctionType):
            pending += _seen_by(value)
        elif isinstance(value, types.ModuleType):
            pending += [x for x in vars(value).values() if type(x) in _GENERATORS]
        elif isinstance(value, dict | list | tuple):
            pending += value.values() if isinstance(value, dict) else value
        elif isinstance(value, type):
            pending += [x for name, x in vars(value).items() if name == "forward" or type(x) in _GENERATORS]
        elif isinstance(value, types.MethodType | types.BuiltinMethodType):
            pending += [value.__self__, getattr(value, "__func__", None)]
        else:
            pending += [*type(value).__mro__, *getattr(value, "__dict__", {}).values()]


def _seen_by(function: types.FunctionType) -> list[Any]:
    if is_library(function.__code__.co_filename):
        return [vars(function).get("__wrapped__")]
    found = [sys.modules.get(function.__module__), *(function.__defaults__ or ())]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # a variable that is not yet assigned
            found.append(cell.cell_contents)
    return found + [function.__globals__.get(name) for name in function.__code__.co_names]
