"""Catches the places where the model's code asks for the value of a tensor or a symbolic number."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any

import sympy
import torch
from torch.overrides import TorchFunctionMode

from trueup_onnx.capture import checks
from trueup_onnx.capture.control_flow import arithmetic, iterables, lists, raising, unsettled
from trueup_onnx.capture.control_flow.identity import Identities
from trueup_onnx.capture.control_flow.lists import DynamicList, Moved, iterate
from trueup_onnx.capture.control_flow.session import Session, Undo
from trueup_onnx.capture.control_flow.statements import truth
from trueup_onnx.capture.sizes.formulas import Point, formulas_of
from trueup_onnx.errors import brief
from trueup_onnx.model_code import is_model_code
from trueup_onnx.torch_internals import frames, patches, pytree, shapes, tape, tensors
from trueup_onnx.torch_internals.calls import unwatched, watching
from trueup_onnx.torch_internals.shapes import Expression, GuardOnDataDependentSymNode, Symbolic

_CONCATENATIONS = {torch.cat: False, torch.concat: False, torch.concatenate: False, torch.stack: True}
_RESHAPING_IN_PLACE = frozenset({"squeeze_", "unsqueeze_", "t_", "transpose_", "swapaxes_", "swapdims_", "resize_"})
# Whether these raise depends on what their operands hold.
FALLIBLE = frozenset(
    {
        "bincount",
        "binary_cross_entropy",
        "cholesky",
        "cross_entropy",
        "embedding",
        "embedding_bag",
        "gather",
        "index_add",
        "index_copy",
        "index_fill",
        "index_put",
        "index_select",
        "inverse",
        "linalg_cholesky",
        "linalg_inv",
        "linalg_lu_factor",
        "linalg_solve",
        "masked_scatter",
        "multinomial",
        "nll_loss",
        "one_hot",
        "scatter",
        "scatter_add",
        "scatter_reduce",
        "take",
        "take_along_dim",
        "__getitem__",
        "__setitem__",
    }
)
_INDEXING = ("__getitem__", "__setitem__")
_NEED_AN_ELEMENT = frozenset({"max", "min", "amax", "amin", "argmax", "argmin", "aminmax"})
_COMPILING = frozenset({"is_compiling", "is_exporting"})
_LARGEST_TRIAL = 1 << 24
_MOST_MOVES = 4


class _Undecided(BaseException):
    """Leaves an operator that may fail, to decide a test on its sizes and call it again."""

    def __init__(self, test: Expression) -> None:
        self.test = test


class Interceptor(TorchFunctionMode):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self._identities = Identities(session)
        self._called = ""
        """The name of the function of PyTorch's that is running."""
        self._guesses: list[Expression] = []
        """The tests of the present call, as the hints have answered them. It may fail only because of these."""
        self._is_handled: bool | None = None
        """Whether the model would handle a failure of the present call. It is found out when needed."""

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        scripted: Any = getattr(torch.jit, "ScriptFunction", None)
        with (
            self.session.facts.intercepting(self._answer),
            patches.patched(scripted, "__call__", _calling_original(scripted.__call__))
            if scripted
            else contextlib.nullcontext(),
            patches.patched(tensors.FakeTensor, "__iter__", lambda x: self._iter(x)),
            patches.patched(tensors.FakeTensor, "tolist", lambda x: self._tolist(x)),
            patches.patched(torch.nn.Module, "__getattribute__", unsettled.read_attribute)
            if self.session.plan.has_unsettled
            else contextlib.nullcontext(),
            self.session.tape.calling_modules(self._call_module),
            arithmetic.following_python(self.session),
            self._identities.patching(),
            self,
            watching(is_model_code, self._on_call, self._identities.on_return),
        ):
            yield

    def _on_call(self, frame: FrameType) -> None:
        self.session.plan.asks_if_compiling |= not _COMPILING.isdisjoint(frame.f_code.co_names)
        self.session.on_call(frame)
        self._identities.on_call(frame)

    def _call_module(self, call: Callable[[], Any], module: torch.nn.Module, *arguments: Any) -> Any:
        if type(module).__module__.startswith("torch.nn.") or not self.session.tape.is_recording():
            return call()
        return self.session.call_module(call, [module, arguments])

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return function(*args, **(kwargs or {}))
        result = self._handle(function, args, kwargs or {})
        self._identities.on_result(None, result)
        return result

    @unwatched
    def _handle(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        session, name = self.session, function.__name__
        if name == "__get__" or not session.tape.is_recording():
            return function(*args, **kwargs)
        if session.flattened and any(id(each) in session.flattened for each in lists.flattened(args)[0]):
            session.refuse_path("a list whose length is not known at export is mapped as a pytree")
        if name in _SPECIAL and isinstance(args[0], tensors.FakeTensor):
            return _SPECIAL[name](self, args[0])
        if session.has_dynamic_lists and args and (found := _on_dynamic_list(function, args, kwargs)) is not None:
            return found
        if name in ("equal", "allclose"):
            return _compared(name, *args, **kwargs)
        if name in _NEED_AN_ELEMENT and isinstance(args[0], tensors.FakeTensor) and self._handles_failure():
            self._require_elements(name, args, kwargs)
        if name in _RESHAPING_IN_PLACE:
            session.undo.append(Undo(_layout_restorer(args[0]), args[0]))
        self._called, self._is_handled = name, None
        try:
            if name.removesuffix("_") in FALLIBLE or name in FALLIBLE:
                self._check_not_handled(name, args)
            if name in _INDEXING:
                args = (*_with_rows_selected(*args[:2]), *args[2:])
            return self._call(function, args, kwargs)
        finally:
            self._called = ""

    def _call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        session = self.session
        moves = 0
        while True:
            before, self._guesses = session.tape.last(), []
            try:
                return function(*args, **kwargs)
            except _Undecided as undecided:
                session.tape.erase_unfinished(before)
                session.decide(tape.symbolic_number(session.tape.environment, undecided.test))
            except GuardOnDataDependentSymNode as error:
                session.cause = error
                session.refuse_path(f"{function.__name__} needs a value that is known only at run time")
            except Exception as error:
                session.tape.erase_unfinished(before)
                if (moves := moves + 1) <= _MOST_MOVES and self._move_to_other_sizes():
                    continue
                if session.paths or raising.is_handled(session, type(error)):
                    if not self._guesses and _fails_on_real_tensors(session, error, function, args, kwargs):
                        session.models_own.append(error)
                    elif raising.is_handled(session, type(error)) and not raising.is_models_own(session, error):
                        session.cause = error
                        session.refuse_path(f"the model would handle an error of the capture: {brief(error)}")
                raise

    def _move_to_other_sizes(self) -> bool:
        """An operator has failed on a path that may be meant for other sizes. Make its last test go the other way."""
        assumptions = self.session.assumptions
        return assumptions.off_example and any(assumptions.move_hints(~test) for test in self._guesses[-1:])

    def _require_elements(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        """The fake operator takes an empty tensor, where the real one raises an error that the model handles."""
        x, dims = args[0], args[1] if len(args) > 1 else kwargs.get("dim")
        if isinstance(dims, torch.Tensor) or "other" in kwargs:
            return
        sizes = x.shape if dims is None else [x.shape[dim] for dim in pytree.tree_leaves(dims) if x.ndim]
        if any(self.session.decide(size == 0) for size in sizes):
            error = (RuntimeError if dims is None else IndexError)(f"{name}(): there is no element to reduce")
            self.session.models_own.append(error)
            raise error

    def _handles_failure(self) -> bool:
        if self._is_handled is None or not self._called:
            self._is_handled = any(raising.is_handled(self.session, kind) for kind in (RuntimeError, IndexError))
        return self._is_handled

    def _check_not_handled(self, name: str, args: Sequence[Any]) -> None:
        if name.startswith("__"):
            indices = pytree.tree_leaves(args[1])
            if not any(isinstance(x, torch.Tensor) and x.dtype != torch.bool for x in indices):
                return
        if self._handles_failure() or raising.is_handled(self.session, torch.linalg.LinAlgError):  # type: ignore[attr-defined]
            what = "indexing" if name.startswith("__") else name
            self.session.refuse_path(f"the model handles the error that {what} raises for some data, and ONNX cannot")

    @unwatched
    def _answer(self, question: str, number: Any, usual: Callable[[], Any]) -> Any:
        session = self.session
        if torch.compiler.is_dynamo_compiling():
            return usual()
        if question in ("guard_int", "guard_float"):
            return self._plain_number(number, usual)
        test, is_check = shapes.expression(number), question == "expect_true"
        is_about_joined = is_check and not session.maybe_one.isdisjoint(test.free_symbols)
        if is_about_joined and session.known(number) is None and frames.is_broadcasting(frames.asker()):
            session.widen_origin(test, "a size is 1 on only some paths, and is broadcast")
        is_outside_operator = session.tape.is_recording()
        if is_outside_operator and not is_check:
            if self._called in _INDEXING and _is_test_for_zero(test) and not self._handles_failure():
                return not isinstance(test, sympy.Eq)  # indexing only checks that there is something to index
            return self._decide(number)
        if (self._called or is_outside_operator) and self._handles_failure() and session.known(number) is None:
            if is_outside_operator:
                return session.decide(number)
            raise _Undecided(test if (way := self._way_to_broadcast(test)) is None else way)
        # PyTorch itself finds no facts about floats.
        if session.assumptions.off_example or self._is_handled or not all(x.is_integer for x in test.free_symbols):
            known = session.known(number)
            fails = is_check and not known and (known is False or session.assumptions.hinted(test) is False)
            if fails and self._called and (way := self._way_to_broadcast(test)) is not None:
                raise _Undecided(way)
            if known is not None:
                return known
            if fails:
                session.assumptions.assume(test)
                return True
        answer = usual()
        if not is_check:
            self._guesses.append(test if answer else ~test)
        return answer

    def _way_to_broadcast(self, test: Expression) -> Expression | None:
        """If an operator checks that two sizes are equal, having supposed that neither is 1: that one may be."""
        sides = test.args if isinstance(test, sympy.Eq) and frames.is_broadcasting(frames.asker()) else ()
        return next((one for x in sides if self.session.assumptions.known(one := sympy.Eq(x, 1)) is None), None)

    def _decide(self, test: Any) -> bool:
        session = self.session
        if (known := session.known(test)) is not None:
            return known
        frame = frames.asker()
        if frames.is_causal_mask_detection(frame):
            return False  # a hint for a faster kernel; without it the mask itself is applied
        place, relation = (frame.f_code.co_filename, frame.f_lineno), shapes.expression(test)
        if checks.is_check_at(*place) and not any(checks.may_handle(each) for each in frames.stack()):
            # The example passes the check. Where it has nothing to say, the check's own form may.
            answer = None if session.assumptions.off_example else session.assumptions.hinted(relation)
            if answer is not None and checks.is_one_comparison(frame):
                session.assumptions.assume(relation, answer)
            elif answer is None and not (isinstance(relation, sympy.Eq) and relation.rhs != 1):
                answer = checks.passing_answer(*place)
            if answer is not None:
                return answer
        return session.decide(test)

    def _plain_number(self, number: Any, usual: Callable[[], Any]) -> Any:
        """Code that cannot do with a symbolic number wants its value."""
        session, formula = self.session, shapes.expression(number)
        is_int = isinstance(number, torch.SymInt)
        if (known := session.facts.value(formula)) is not None:
            return int(known) if is_int else float(known)
        is_outside_operator = session.tape.is_recording()
        hint = shapes.hint(number)
        if is_outside_operator and not self._called:
            for frame in itertools.islice(filter(is_model_code, frames.stack()), 1):
                session.rewrite(frame)
        if is_int and is_outside_operator and hint is None and iterables.has_few_values(number):
            return iterables.choose(number, *session.facts.bounds(formula))
        session.widen_origin(formula, "a number that differs between paths must be a constant")
        if hint is None and is_outside_operator:
            session.refuse_path("a number that is read from a tensor's contents must be a constant here")
        if is_outside_operator and session.is_conditional():
            session.refuse_path("a dynamic size must be a constant here")
        if is_outside_operator:
            session.fixed.append(sympy.Eq(formula, hint))
        return usual()

    def _bool(self, x: torch.Tensor) -> bool:
        return self._decide(truth(x))

    def _index(self, x: torch.Tensor) -> int:
        if x.is_floating_point() or self.session.known(x.numel() == 1) is not True:
            raise TypeError("only an integer tensor of one element can be an index")
        return x.item().__index__()  # type: ignore[union-attr]

    def _int(self, x: torch.Tensor) -> int:
        return int(x.item())

    def _float(self, x: torch.Tensor) -> float:
        return float(x.item())

    def _iter(self, x: torch.Tensor) -> Iterator[torch.Tensor]:
        if self.session.tape.is_recording() and iterables.is_dynamic(x):
            return iterate(x.shape[0], functools.partial(x.select, 0))
        return torch.Tensor.__iter__(x)  # type: ignore[no-untyped-call, no-any-return]

    def _tolist(self, x: torch.Tensor) -> Any:
        if not x.ndim:
            return x.item()
        x = x.clone()  # the items are read later, and the tensor may have been written to by then
        items = iterables.computed_list(x.shape[0], lambda index: self._tolist(x.select(0, index)), is_mutable=True)
        self._identities.on_result(None, items)
        return items


_SPECIAL: dict[str, Callable[[Interceptor, torch.Tensor], Any]] = {
    "__bool__": Interceptor._bool,
    "is_nonzero": Interceptor._bool,
    "__index__": Interceptor._index,
    "__int__": Interceptor._int,
    "__float__": Interceptor._float,
}


def _with_rows_selected(x: torch.Tensor, index: Any) -> tuple[torch.Tensor, Any]:
    """`x[i, j]` as `x.select(1, j).select(0, i)[()]`, since PyTorch's indexing makes constants of symbolic indices."""

    def is_symbolic(part: Any) -> bool:
        is_number = isinstance(part, tensors.FakeTensor) and not part.ndim and part.dtype in (torch.int32, torch.int64)
        return is_number or isinstance(part, torch.SymInt)

    def width(part: Any) -> int:
        if isinstance(part, torch.Tensor) and part.dtype in (torch.bool, torch.uint8):
            return part.ndim
        return int(part is not None and part is not Ellipsis and not isinstance(part, bool))

    parts = list(index) if isinstance(index, tuple) else [index]
    if not any(map(is_symbolic, parts)):
        return x, index
    for position in reversed(range(len(parts))):
        if is_symbolic(parts[position]):
            is_from_end = any(part is Ellipsis for part in parts[:position])
            dim = -sum(map(width, parts[position:])) if is_from_end else sum(map(width, parts[:position]))
            x = x.select(dim, iterables.as_number(parts.pop(position)))
    return x, tuple(parts) or ...


def _compared(name: str, input: torch.Tensor, other: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """`torch.equal` and `torch.allclose`, as symbolic truth values."""
    if name == "allclose":
        return torch.isclose(input, other, *args, **kwargs).all().item()
    return input.shape == other.shape and (input == other).all().item()


def _is_test_for_zero(test: Expression) -> bool:
    return isinstance(test, sympy.Eq | sympy.Ne | sympy.Gt) and test.rhs == 0


def _on_dynamic_list(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> torch.Tensor | None:
    items = args[0]
    if type(items) is list and items and type(items[0]) is Moved:
        items = items[0].to
    if function in (torch.tensor, torch.as_tensor) and lists.holds_dynamic_list(items):
        return lists.as_tensor(items, kwargs.get("dtype"))
    if function is torch.Tensor.new_tensor and lists.holds_dynamic_list(args[1:2]):
        return lists.as_tensor(args[1], kwargs.get("dtype") or items.dtype)
    if not isinstance(items, DynamicList):
        return None
    if function in _CONCATENATIONS:
        dim = args[1] if len(args) > 1 else kwargs.get("dim", kwargs.get("axis", 0))
        return items.items.stored().joined(dim, new_axis=_CONCATENATIONS[function])
    if function in (torch.vstack, torch.hstack):
        stored = items.items.stored()
        rank = len(stored.sequences[0].quantities)
        if function is torch.hstack and rank:
            return stored.joined(min(1, rank - 1), new_axis=False)
        if function is torch.vstack and rank:
            return stored.joined(0, new_axis=rank == 1)
    return None


def _layout_restorer(x: torch.Tensor) -> Callable[[], None]:
    layout = x.shape, x.stride(), x.storage_offset()

    def restore() -> None:
        with tape.untraced():
            x.as_strided_(*layout)

    return restore


def _fails_on_real_tensors(
    session: Session, error: Exception, function: Callable[..., Any], args: Any, kwargs: Any
) -> bool:
    """Whether a call raises this kind of error outside the capture too."""
    point = Point(formulas_of(session.tape.environment), {})

    def number(value: Any) -> Any:
        return point.value(shapes.expression(value)) if isinstance(value, Symbolic) else value

    def real(value: Any) -> Any:
        if not isinstance(value, tensors.FakeTensor):
            return number(value)
        sizes, strides = ([number(each) for each in part] for part in (value.shape, value.stride()))
        if any(size * stride > _LARGEST_TRIAL for size, stride in zip(sizes, strides, strict=True)):
            raise MemoryError
        return torch.empty_strided(sizes, strides, dtype=value.dtype).zero_()

    if any(isinstance(each, DynamicList) for each in args):
        return False
    with tensors.outside_capture():
        try:
            args, kwargs = pytree.tree_map(real, (args, kwargs))
        except Exception:
            return False
        try:
            function(*args, **kwargs)
        except Exception as real_error:
            return isinstance(error, type(real_error)) and not raising.is_about_stand_ins(real_error)
    return False


def _calling_original(call: Callable[..., Any]) -> Callable[..., Any]:
    """TorchScript's interpreter would fix the sizes, so a scripted function runs as the Python it was made from."""

    def calling(function: Any, *args: Any, **kwargs: Any) -> Any:
        original = tape.python_original(function)
        if original is None:
            return call(function, *args, **kwargs)
        with patches.patched(torch.jit, "is_scripting", lambda: is_model_code(frames.asker())):
            return original(*args, **kwargs)

    return calling
