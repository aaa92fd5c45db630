"""Runs both models on the example and on made-up inputs, and compares every output."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import onnx_ir as ir
import torch

from trueup.diagnostics import Finding
from trueup.diagnostics import exporter_rules as rules
from trueup_onnx import saving
from trueup_onnx.errors import ExportError, brief, diagnose
from trueup_onnx.inputs.example import Example
from trueup_onnx.inputs.objects import flat_results
from trueup_onnx.verification import decisions, provenance, runtime
from trueup_onnx.verification.budget import Budget, Meter
from trueup_onnx.verification.comparison import Outcome, Tolerance, compare
from trueup_onnx.verification.decisions import Decision
from trueup_onnx.verification.reference import Outputs, Reference
from trueup_onnx.verification.resizing import Axes, resized
from trueup_onnx.verification.search import Search, Trial
from trueup_onnx.verification.values import fresh_then_given, of_other_sign
from trueup_onnx.verification.widening import in_float32

_MARGIN_OVER_NOISE = 8
_FEW_VALUES = 0.001
_MOST_FRESH_TRIALS = 3
_OPTIMIZER_HELP = (
    "the file agrees with PyTorch when the session's graph_optimization_level is ORT_DISABLE_ALL; "
    "to use it that way, pass verify=False"
)


@dataclass
class Verification:
    """What a verification that found no mismatch did."""

    shapes: list[list[tuple[int, ...]]] = field(default_factory=list)
    """The inputs' shapes in the runs that were compared, without repeats."""
    largest_error: float = 0.0
    diagnostics: list[Finding] = field(default_factory=list)
    """Warnings about what could not be compared."""
    decisions: list[Decision] = field(default_factory=list)
    """The file's branches and loops, with the ways that they went in those runs."""

    @property
    def verified(self) -> bool:
        """Whether the values of all outputs were compared, at a second size too if any is dynamic."""
        return not any(finding.rule is rules.not_verified for finding in self.diagnostics)


@dataclass
class Verifier:
    """One comparison of a PyTorch model with an ONNX model."""

    model: Any
    example: Example
    onnx_model: ir.Model
    tolerance: Tolerance
    written: Sequence[torch.Tensor] = ()
    """Parameters that running the model changes."""
    weights: Mapping[str, torch.Tensor] = field(default_factory=dict)
    """Those that the ONNX model takes as inputs."""
    explain: Callable[[Sequence[Any], Tolerance], Finding | None] | None = None
    result: Verification = field(default_factory=Verification)
    is_widened: bool = False
    """Whether the ONNX model is the float32 copy of one in bfloat16."""

    def check(self, stored: saving.Stored) -> None:
        """Compare in a session that runs the file as it is written, then in a default one. One is open at a time."""
        runtime.check(stored)
        try:
            trials = self._compare_as_written(stored)
            session = runtime.Session(self.onnx_model, stored, optimized=True)
            trials = [trial for trial in trials if self._compare(session, trial, optimized=True)]
        except runtime.CannotRun as error:
            self._not_verified(f"{error}{self._check_in_float32()}")
            trials = []
        self.result.decisions = decisions.report(self.onnx_model.graph, (way for x in trials for way in x.ways))

    def _compare_as_written(self, stored: saving.Stored) -> list[Trial]:
        """Returns the trials that could be judged."""
        session = runtime.Session(self.onnx_model, stored)
        trials = [trial for trial in self._trials() if self._compare(session, trial, optimized=False)]
        if any(self._axes.second_sizes()) and all(trial.shapes == self._first.shapes for trial in trials):
            others = itertools.islice(self._fresh_trials(), 1, _MOST_FRESH_TRIALS)
            trials += itertools.islice((x for x in others if self._compare(session, x, optimized=False)), 1)
            if all(trial.shapes == self._first.shapes for trial in trials):
                self._not_verified("at a second size, because PyTorch has no stable result at any that was tried")
        for trial in trials:
            self._check_stateless(trial)
        self.result.shapes = list(map(list, dict.fromkeys(trial.shapes for trial in trials)))
        return trials

    def _check_in_float32(self) -> str:
        """A mismatch of the widened copy is the file's too. Returns what to add to the warning."""
        if self._tolerance.precision != torch.bfloat16 or not self.onnx_model.graph.num_nodes():
            return ""
        copy = replace(self, onnx_model=in_float32(self.onnx_model), result=Verification(), is_widened=True)
        try:
            with saving.stored(copy.onnx_model) as stored:
                agrees = copy._compare_as_written(stored) and copy.result.verified
        except runtime.CannotRun:
            return ""
        except ExportError as error:
            if error.diagnostics[0].rule is rules.invalid_model:  # as for a node that reads the bits of a bfloat16
                return ""
            raise
        return "; a copy that computes in float32, and rounds to bfloat16, agrees with PyTorch" if agrees else ""

    def check_stateless(self) -> None:
        """The one check that is made even without verification. A model without weights can be captured but not run."""
        if self._reference.try_run(self._given):
            for trial in self._trials() if self._has_decisions else [self._first]:
                self._check_stateless(trial)

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self.model, self.example, self.written)

    @cached_property
    def _given(self) -> list[Any]:
        return [slot.value for slot in self.example.slots]

    @cached_property
    def _random(self) -> set[ir.Value]:
        return provenance.random_outputs(self.onnx_model)

    @cached_property
    def _uncompared(self) -> dict[ir.Value, str]:
        """The outputs whose values cannot be compared, and why."""
        placeholders = provenance.placeholder_outputs(self.onnx_model)
        return dict.fromkeys(self._random, "is random") | dict.fromkeys(
            placeholders, "rests on a torch.onnx.ops.symbolic"
        )

    @cached_property
    def _quantized(self) -> bool:
        return any("QuantizeLinear" in node.op_type for node in self.onnx_model.graph.all_nodes())

    @cached_property
    def _tolerance(self) -> Tolerance:
        return self.tolerance._replace(precision=provenance.precision(self.onnx_model.graph))

    @cached_property
    def _has_decisions(self) -> bool:
        return any(map(decisions.can_vary, decisions.deciding_nodes(self.onnx_model.graph)))

    @cached_property
    def _budget(self) -> Budget | None:
        """Counting takes time, so it is done only where made-up values can do harm."""
        allows_empty = runtime.survives_empty_tensors(self.onnx_model)
        if allows_empty and not self._has_decisions:
            return None
        meter = Meter()
        meter.count_inputs(self._given)
        self._reference.try_run(self._given, meter)
        return Budget(meter, allows_empty=allows_empty, has_loops=runtime.has_loops(self.onnx_model))

    def _meter(self) -> Meter | None:
        return self._budget.meter() if self._budget else None

    def _feed(self, values: list[Any]) -> dict[str, Any]:
        return {**self.weights, **{slot.name: x for slot, x in zip(self.example.slots, values, strict=True)}}

    def _trials(self) -> list[Trial]:
        """The example, fresh values at a second size, and inputs for the other sides of the file's decisions."""
        trials = [self._first, *itertools.islice(self._fresh_trials(), 1)]
        if (values := of_other_sign(trials[-1].values)) and (want := self._reference.try_run(values, self._meter())):
            trials.append(Trial(values, want, trials[-1].meter))
        if self._has_decisions and self._budget:
            self._first.meter = self._budget.example
            with contextlib.suppress(ExportError, runtime.CannotRun):  # the same is about to be said of the file
                probe = decisions.Probe(self.onnx_model)
                trials = Search(self._reference, probe, self._budget, self._axes, self._feed).extend(trials)
        return trials

    @cached_property
    def _axes(self) -> Axes:
        inputs = {value.name: value for value in self.onnx_model.graph.inputs}
        return Axes(self.example, [inputs[slot.name] for slot in self.example.slots])

    @cached_property
    def _first(self) -> Trial:
        try:
            return Trial(self._given, self._reference.run(self._given))
        except ExportError:
            raise
        except Exception as error:
            reason = f"it fails on the example: {brief(error)}"
            raise ExportError(diagnose(rules.capture_failed, reason=reason)) from error

    def _fresh_trials(self) -> Iterator[Trial]:
        for sizes in list(self._axes.second_sizes()) or [{}]:
            for values in fresh_then_given(resized(self._given, sizes)):
                meter = self._meter()
                is_new = any(new is not old for new, old in zip(values, self._given, strict=True))
                if is_new and (want := self._reference.try_run(values, meter)) and not self._has_new_nan(want):
                    yield Trial(values, want, meter or Meter())

    def _has_new_nan(self, want: Outputs) -> bool:
        """A sign that made-up values are outside the model's domain, where kernels differ."""
        return _has_nan(want.tensors) and not _has_nan(self._first.want.tensors)

    def _check_stateless(self, trial: Trial) -> None:
        """A model that changes its own attributes may be filling a cache, or carrying state that the file lacks."""
        first, changed = trial.want
        if not changed or self._random:
            return
        # What a model keeps of its input, such as the previous frame, shows only after a call with other values.
        others = (x for x in fresh_then_given(trial.values, seed=1) if self._reference.try_run(x, self._meter()))
        for earlier in (trial.values, *itertools.islice(others, 1)):
            second = self._reference.second_call(earlier, trial.values)
            if second is None or any(x.difference for x in self._outcomes_among(second, first)):
                reason = f"each call changes {', '.join(changed[:3])}, and a second call gives other results"
                raise ExportError(diagnose(rules.unsupported_mutation, reason=reason))

    def _compare(self, session: runtime.Session, trial: Trial, *, optimized: bool) -> bool:
        """Refuse a mismatch. Returns whether the trial could be judged."""
        where = self._describe(trial)
        is_made_up = trial.values is not self._given
        try:
            results = session.run(self._feed(trial.values))
        except ExportError as error:
            if is_made_up and trial.is_empty:  # several of its kernels reject what the standard allows
                self._not_verified(f"ONNX Runtime fails{where}")
                return False
            raise ExportError(*(x._replace(message=x.message + where) for x in error.diagnostics)) from error.__cause__
        pairs = zip(self.onnx_model.graph.outputs, results, strict=True)
        got = [(output, x) for output, each in pairs for x in flat_results(each) if x is not None]

        outcomes = self._outcomes(got, trial.want)
        if _differ(outcomes) and (stable := self._reference.with_stable_ties(trial.values)):
            trial.want, outcomes = stable, self._outcomes(got, stable)
        if not _differ(outcomes):
            self.result.largest_error = max([self.result.largest_error, *(x.largest_error for x in outcomes.values())])
            for index, (output, _) in enumerate(got):
                if reason := self._uncompared.get(output):
                    self._not_verified(f"{_label(index, output)} {reason}, so only its type and shape were compared")
            return True
        is_example = not (is_made_up or optimized or self.is_widened)
        may_be_unstable = not is_example or provenance.rests_on_an_order(self.onnx_model)
        if may_be_unstable and self._is_ill_conditioned(trial, list(outcomes.values()), strict=is_example):
            if is_example:
                self._not_verified(
                    "on the example, where rounding moves PyTorch's own result as far as the file is off"
                )
            return False

        where += " in a default ONNX Runtime session" if optimized else ""
        findings = [
            diagnose(rules.output_mismatch, output=label, inputs=where, difference=outcome.difference)
            for label, outcome in outcomes.items()
            if outcome.difference
        ]
        if optimized:
            raise ExportError(*(finding._replace(help=_OPTIMIZER_HELP) for finding in findings))
        differing = (output for (output, _), outcome in zip(got, outcomes.values(), strict=True) if outcome.difference)
        if method := next(filter(None, map(provenance.symbolic_method, differing)), None):
            advice = f"if the forward beside {method} is only a placeholder, pass verify=False"
            findings = [finding._replace(help=advice) for finding in findings]
        cause = self.explain(trial.values, self._tolerance) if self.explain else None
        raise ExportError(*findings, *([cause] if cause else []))

    def _outcomes(self, got: Sequence[tuple[ir.Value, torch.Tensor]], want: Outputs) -> dict[str, Outcome]:
        if len(got) != len(want.tensors):
            difference = f"it is {len(got)} in ONNX and {len(want.tensors)} in PyTorch"
            return {"the number of outputs": Outcome(difference, torch.inf)}
        outcomes = {}
        for index, ((output, ours), theirs) in enumerate(zip(got, want.tensors, strict=True)):
            own = provenance.allowing_for_rounding(self._tolerance, output) if self._quantized else self._tolerance
            quantization = provenance.quantization(output)
            outcomes[_label(index, output)] = compare(
                ours, theirs, own, quantization, values=output not in self._uncompared
            )
        return outcomes

    def _outcomes_among(self, these: list[torch.Tensor], those: list[torch.Tensor]) -> list[Outcome]:
        """Compare two of PyTorch's own results."""
        if len(these) != len(those):
            return [Outcome("their number differs", torch.inf)] * len(those)
        return [compare(_plain(a), _plain(b), self._tolerance) for a, b in zip(these, those, strict=True)]

    def _is_ill_conditioned(self, trial: Trial, outcomes: list[Outcome], *, strict: bool) -> bool:
        """Whether rounding alone can explain a mismatch, as it can for the sine of a large number or for a near tie.

        If `strict`, it must also explain how many values differ.
        """
        if self._has_new_nan(trial.want) or (_has_nan(trial.values) and not _has_nan(self._given)):
            return True
        for nudged in self._reference.nudged(trial.values, self._meter):
            noise = self._outcomes_among(nudged.tensors, trial.want.tensors) if nudged else []
            if noise and all(
                ours.largest_error <= _MARGIN_OVER_NOISE * theirs.largest_error
                and (not strict or ours.share <= _MARGIN_OVER_NOISE * max(theirs.share, _FEW_VALUES))
                for ours, theirs in zip(outcomes, noise, strict=False)
                if ours.difference
            ):
                return True
        return False

    def _describe(self, trial: Trial) -> str:
        if trial.values is self._given:
            return ""
        if trial.shapes == self._first.shapes:
            return " on other values than the example's"
        sizes = ", ".join(f"{slot.name}: {list(x)}" for slot, x in zip(self.example.slots, trial.shapes, strict=True))
        return f" on inputs of other sizes ({sizes})"

    def _not_verified(self, reason: str) -> None:
        finding = diagnose(rules.not_verified, reason=reason)
        if finding not in self.result.diagnostics:
            self.result.diagnostics.append(finding)


def _differ(outcomes: Mapping[str, Outcome]) -> bool:
    return any(outcome.difference for outcome in outcomes.values())


def _has_nan(values: Iterable[Any]) -> bool:
    return any(isinstance(x, torch.Tensor) and x.is_floating_point() and x.isnan().any() for x in values)


def _label(index: int, output: ir.Value) -> str:
    return f"output {index} ({output.name})"


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    return (tensor.int_repr() if tensor.is_quantized else tensor).cpu()
