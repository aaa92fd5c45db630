"""Records a call for the interpreter in the eager graph, and translates it later.

Each tensor or number that comes out of the call is a node of its own, so one that is not needed is not refused.
Whatever else the call does is recorded as eager code would do it: a write to an operand is a `copy_`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import onnx_ir as ir
import torch

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.aten import autocast
from trueup_onnx.aten.fx import type_of
from trueup_onnx.aten.graph import Dim, Type
from trueup_onnx.capture import control_flow
from trueup_onnx.capture.control_flow import raising, session
from trueup_onnx.capture.grids import Grid, grid_of, on_grid
from trueup_onnx.errors import Source, Unsupported, diagnose
from trueup_onnx.torch_internals import shapes, tensors, tracing
from trueup_onnx.torch_internals import torchscript as jit
from trueup_onnx.torch_internals.calls import unwatched
from trueup_onnx.torch_internals.embedded import with_real_kernels
from trueup_onnx.torch_internals.tensors import version
from trueup_onnx.torchscript.data import Datum, Packed, Refusal, Tensor, stored_dtype
from trueup_onnx.torchscript.dependence import shape_follows_from_sizes
from trueup_onnx.torchscript.embedded import arguments
from trueup_onnx.torchscript.embedded.interpreting import Call, Operand, Optional, Outcome, Place
from trueup_onnx.torchscript.embedded.state import State, assigned
from trueup_onnx.translate import opsets
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.translator import AlreadyReported, Translator
from trueup_onnx.translate.values import Value

RESULT = "trueup_onnx::interpreted"
_FROM_DATA = -1
_ERRORS: Any = (torch.jit.Error, RuntimeError)

_library = torch.library.Library("trueup_onnx", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define(  # type: ignore[no-untyped-call]
    "interpreted(int call, int place, Tensor[] tensors, Scalar[] numbers, SymInt[] sizes, int[] new, ScalarType dtype)"
    " -> Tensor"
)
_library.define("sharing(Tensor x, Tensor[] others) -> Tensor")  # type: ignore[no-untyped-call]


def _fake_result(call: int, place: int, _: Any, numbers: Any, sizes: list[Any], new: list[int], dtype: Any) -> Any:
    """The axes in `new` get symbols of their own. For those, `sizes` has the example's values, if there are any."""
    environment, sizes = tracing.current_fake_mode().shape_env, list(sizes)
    for axis in new:
        if sizes[axis] == _FROM_DATA:
            sizes[axis] = torch.library.get_ctx().new_dynamic_size()
        else:
            shapes.declare(environment, symbol := shapes.new_symbol(from_data=False), sizes[axis])
            sizes[axis] = shapes.as_symint(environment, symbol, sizes[axis])
    return torch.empty(sizes, dtype=dtype)


torch.library.register_fake(RESULT, _fake_result, lib=_library)
torch.library.register_fake("trueup_onnx::sharing", lambda x, others: x.new_empty(x.shape), lib=_library)


@symbolic("trueup_onnx::sharing")
def sharing(g: Builder, x: Any, others: Any) -> Any:
    """It only tells `aten/aliases` that a write to the result may change the others, and the other way round."""
    return x


@symbolic(RESULT)
def interpreted(g: Builder, call: Call, place: int, operands: list[Value], numbers: list[Any], *_: Any) -> Any:
    if call.translated is None or call.translated[0] is not g:
        given = {"tensor": iter(operands), "scalar": iter(numbers)}
        values = [next(given[operand.type.kind]) for operand in call.operands]
        values = [x if isinstance(x, Value) else g.number(x) for x in values]
        weights = _Weights(lambda name: g.translator.read(g, call.state.variables[name]))
        call.translated = g, call.interpret(g, values, weights, Outcome.has_values)
    outcome = call.translated[1]
    leaf = outcome.at(call.places[place])
    if findings := outcome.findings(leaf):
        g.translator.findings += [each for each in findings if each not in g.translator.findings]
        raise AlreadyReported
    return outcome.value(leaf) if isinstance(leaf, Tensor | Datum) else leaf


class _Weights(dict[str, Value]):
    """A call needs few of the model's weights, so they are looked up on demand."""

    def __init__(self, find: Callable[[str], Value]) -> None:
        self._find = find

    def __missing__(self, name: str) -> Value:
        value = self._find(name)
        return self.setdefault(name, Value(value.ir, value.type._replace(example=None)))


@unwatched
def record(state: State, name: str, run: Callable[..., Any], *args: Any, uses_modules: bool = False) -> Any:
    """What `run(machine, *args)` returns, with fake tensors and symbolic numbers."""
    if autocast.active_devices():
        control_flow.refuse("autocast is on in a scripted or quantized layer", "call it outside the autocast block")
    return _Recording(Call(name, run, state), args, uses_modules).results()


class _Sketcher(Translator):
    """A decomposition is a trace, which cannot be made inside a capture. The samples then give the result's type."""

    def _by_decomposition(self, g: Builder, operator: str, args: Any, kwargs: Any, refusal: Unsupported) -> Any:
        raise refusal


class _Recording:
    def __init__(self, call: Call, args: Sequence[Any], uses_modules: bool) -> None:
        self._call, self._key = call, len(call.state.calls)
        call.state.calls.append(call)
        self._fakes: dict[Operand, Any] = {}
        self._operands: dict[int, Operand] = {}
        self._constants: list[Any] = []
        self._sizes: dict[Dim, Any] = {}
        self._made: dict[Any, Any] = {}
        """The fake for each of the interpreter's tensors and numbers."""
        call.arguments = arguments.mapped(args, self._operand, objects=True)
        if uses_modules:
            call.context = arguments.mapped(
                (call.state.changing_weights(), assigned.get()), self._operand, objects=True
            )
        self._outcome = self._interpret()
        if self._outcome.machine.has_squeezed and self._decide_ones():
            self._outcome = self._interpret()

    def _operand(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            value = self._call.state.constant(value)
        if isinstance(value, arguments.Hidden):
            return value.packed
        if not isinstance(value, tensors.FakeTensor | shapes.Symbolic):
            self._constants += [value] if type(value) in (int, float, bool) else []
            return jit.compiled(value) if isinstance(value, torch.jit.ScriptModule) else value
        if id(value) not in self._operands:
            self._operands[id(value)] = operand = Operand(Type(), None)
            self._fakes[operand] = value
            self._call.operands.append(operand)
        return self._operands[id(value)]

    def _given(self, operand: Operand) -> Any:
        fake = self._fakes[operand]
        return torch.view_as_real(fake) if operand.is_complex else fake

    def _interpret(self) -> Outcome:
        """The nodes that this makes are thrown away."""

        def declared(type: Type) -> Value:
            return Value(ir.Value(), Type()).typed(type)

        call, g = self._call, Builder(_Sketcher(opsets.DEFAULT))
        g.translator.source = control_flow.here()
        with with_real_kernels():
            for operand, fake in self._fakes.items():
                if operand.sample is None:
                    self._describe(operand, fake)
            values = [declared(operand.type) for operand in call.operands]
            for value in values:
                g.measure(value)
            weights = _Weights(lambda name: declared(Datum.of(call.state.weights.tensors[name]).type))
            outcome = call.interpret(g, values, weights, Outcome.has_types)
        call.concrete = outcome.machine.concrete
        call.state.changed |= outcome.machine.heap.changed
        return outcome

    def _describe(self, operand: Operand, fake: Any) -> None:
        type = type_of(fake)
        assert isinstance(type, Type) and type.dtype and type.shape is not None
        operand.type, operand.sample = type._replace(example=None), arguments.sample(fake)
        self._sizes.update(zip(type.shape, getattr(fake, "shape", ()), strict=True))
        if type.dtype.is_complex:
            operand.type = Type(type.dtype.to_real(), (*type.shape, 2))
            operand.sample, operand.is_complex = torch.view_as_real(operand.sample), True

    def _decide_ones(self) -> bool:
        """A concrete attempt squeezes what is 1 in the samples. So each dynamic size that may be 1 gets a path."""
        names = [name for name in self._sizes if isinstance(name, str)]
        ones = {name for name in names if control_flow.decide(self._sizes[name] == 1)}
        with with_real_kernels():
            for operand, fake in self._fakes.items():
                self._describe(operand, fake)
                operand.type = operand.type._replace(
                    shape=tuple(1 if x in ones else x for x in operand.type.shape or ())
                )
        return bool(names)

    def results(self) -> Any:
        outcome = self._outcome
        if outcome.machine.may_raise and any(raising.is_handled(session.current(), kind) for kind in _ERRORS):
            reason = f"the model handles the error that {self._call.name} raises for some data, and ONNX cannot"
            session.current().refuse_path(reason)
        if isinstance(refusal := outcome.parts["written"], Refusal):
            _refuse(refusal)
        written = {operand: self._written(operand) for operand in outcome.parts["written"]}
        self._made.update((outcome.operands[operand], fake) for operand, fake in self._fakes.items())
        result = self._fake(("result",))
        for attribute in outcome.parts["assigned"]:
            assigned.get()[attribute] = self._fake(("assigned", attribute), may_be_refused=True)
        for operand, contents in written.items():  # last, since every result is computed from the old contents
            self._fakes[operand].copy_(contents)
        return result

    def _written(self, operand: Operand) -> torch.Tensor:
        if isinstance(leaf := self._outcome.parts["written"][operand], Refusal):
            _refuse(leaf)
        target, contents = self._fakes[operand], self._result(("written", operand))
        others = (x for x in self._fakes.values() if x is not target and isinstance(x, torch.Tensor))
        if any(tensors.storage_id(x) == tensors.storage_id(target) for x in others):
            _refuse_write(f"{self._call.name} writes to an argument that shares memory with another")
        if contents.ndim != target.ndim or grid_of(contents) != grid_of(target) or leaf.views:
            _refuse_write(f"{self._call.name} changes the shape or the scale of an argument")
        return contents

    def _fake(self, place: Place, may_be_refused: bool = False) -> Any:
        leaf = self._outcome.at(place)

        def part(key: Any) -> Any:
            return self._fake((*place, key), may_be_refused)

        if isinstance(leaf, Refusal) and not may_be_refused:
            _refuse(leaf)
        if isinstance(leaf, Optional):
            return part(1) if part(0) else None
        if isinstance(leaf, dict):
            return {key: part(key) for key in leaf}
        if isinstance(leaf, list | tuple):
            return type(leaf)(map(part, range(len(leaf))))
        if not isinstance(leaf, Tensor | Datum):
            return arguments.Hidden(leaf.handle) if isinstance(leaf, Packed) else leaf
        if leaf not in self._made:
            result = self._result(place)
            self._made[leaf] = self._shared(leaf, result) if isinstance(leaf, Tensor) else result.item()
        return self._made[leaf]

    def _shared(self, leaf: Tensor, result: torch.Tensor) -> torch.Tensor:
        """Tell the graph of the operands and earlier results that a result may be a view of."""
        tensors = ((other, fake) for other, fake in self._made.items() if isinstance(other, Tensor))
        owners = (cell.owner for cell in leaf.cell.aliases if cell.owner is not None)
        others = [fake for other, fake in tensors if not leaf.cell.aliases.isdisjoint(other.cell.aliases)]
        result = on_grid(torch.ops.trueup_onnx.sharing(result, others), grid_of(result)) if others else result
        self._call.state.lent += [(result, version(result), owner) for owner in owners]
        return result

    def _result(self, place: Place) -> torch.Tensor:
        call = self._call
        with with_real_kernels():
            datum = self._outcome.datum(self._outcome.at(place))
            sample, type = datum.sample, datum.type
            dtype = stored_dtype(sample) if isinstance(sample, torch.Tensor) else type.dtype
            grid = grid_of_sample(sample)
            shape = type.shape or ()
            new = [axis for axis, size in enumerate(shape) if not isinstance(size, int) and size not in self._sizes]
            sizes = [self._sizes.get(size, size) for size in shape]
            has_example = bool(new) and self._has_example_sizes(datum)
            for axis in new:
                sizes[axis] = sample.shape[axis] if has_example else _FROM_DATA
        given = {kind: [self._given(x) for x in call.operands if x.type.kind == kind] for kind in ("tensor", "scalar")}
        # The constants are listed so that two captures differ if they do, as after a draw from `random`.
        numbers = given["scalar"] + self._constants
        result = torch.ops.trueup_onnx.interpreted(
            self._key, len(call.places), given["tensor"], numbers, sizes, new, dtype
        )
        call.places.append(place)
        self._sizes.update((shape[axis], result.shape[axis]) for axis in new if shape[axis] is not None)
        return on_grid(result, grid)

    def _has_example_sizes(self, datum: Datum) -> bool:
        """Whether the sample has the sizes that the result has in the example, although its contents are made up."""
        evaluator = self._outcome.machine.evaluator
        return (
            not datum.rough
            and all(shapes.hint(size) is not None for size in self._sizes.values())
            and shape_follows_from_sizes(evaluator.value(datum).ir, evaluator.refused)
        )


def grid_of_sample(sample: Any) -> Grid | None:
    if not isinstance(sample, torch.Tensor) or not sample.is_quantized:
        return None
    if sample.qscheme() != torch.per_tensor_affine:
        control_flow.refuse("an activation is quantized per channel", "quantize it per tensor")
    return Grid(sample.q_scale(), sample.q_zero_point(), sample.dtype)


def _refuse(refusal: Refusal) -> NoReturn:
    finding = refusal.findings[0]
    session.current().refuse(finding, Source() if finding.path else None)


def _refuse_write(reason: str) -> NoReturn:
    session.current().refuse(diagnose(rules.unsupported_mutation, reason=reason))
