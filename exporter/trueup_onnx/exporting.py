"""`export`: from a PyTorch model to a checked ONNX file."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
import onnx_ir as ir
import torch

from trueup.diagnostics import Finding
from trueup_onnx import errors, passes, saving
from trueup_onnx.aten import autocast
from trueup_onnx.errors import invalid
from trueup_onnx.front_ends import capture
from trueup_onnx.inputs import arguments, isolation
from trueup_onnx.passes.weight_layout import lay_out_weights
from trueup_onnx.progress import reporting
from trueup_onnx.translate import custom, opsets
from trueup_onnx.translate.assembly import Assembly, check_names, check_weights
from trueup_onnx.translate.translator import Translator
from trueup_onnx.verification.comparison import Tolerance
from trueup_onnx.verification.first_difference import first_difference
from trueup_onnx.verification.verifier import Verification, Verifier
from trueup_onnx.verification.verifying import read_tolerance

_MODES = {"EVAL": False, "TRAINING": True, "PRESERVE": None}
_EXPORT_TYPES = ("ONNX", "ONNX_ATEN_FALLBACK", "ONNX_FALLTHROUGH")


@dataclass
class ExportResult:
    """An exported model. Its weights are the PyTorch model's own tensors, not copies."""

    model: ir.Model
    diagnostics: tuple[Finding, ...]
    """The warnings of the export."""
    verification: Verification | None
    """`None` if verification was turned off."""

    @functools.cached_property
    def model_proto(self) -> onnx.ModelProto:
        return ir.serde.serialize_model(self.model)

    def save(self, destination: saving.Destination, *, external_data: bool | None = None) -> None:
        """Write the model to a path or a binary file, as `export` does."""
        saving.save(self.model, destination, external_data)

    def optimize(self) -> None:
        """For code written for `torch.onnx`. It changes nothing, since `export` optimizes before it verifies."""

    def save_sarif(self, path: str | os.PathLike[str]) -> None:
        """Write the diagnostics as a SARIF 2.1.0 log."""
        errors.save_sarif(self.diagnostics, path)

    def __repr__(self) -> str:
        return f"<ExportResult: opset {self.model.opset_imports['']}, {len(self.model.graph)} nodes>"


def export(
    model: Any,
    args: Any = (),
    f: saving.Destination | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    opset_version: int | None = opsets.DEFAULT,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
    dynamic_shapes: Any = None,
    keep_initializers_as_inputs: bool | None = False,
    external_data: bool | None = None,
    aten_fallback: bool = False,
    assume_finite: bool = False,
    verify: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    verbose: bool | None = None,
    export_params: bool = True,
    optimize: bool = True,
    do_constant_folding: bool = True,
    training: Any = None,
    operator_export_type: Any = None,
    custom_opsets: Mapping[str, int] | None = None,
    custom_translation_table: Mapping[Any, Any] | None = None,
    dynamo: bool | None = None,
    report: bool = False,
    profile: bool = False,
    dump_exported_program: bool = False,
    artifacts_dir: str | os.PathLike[str] = ".",
    export_modules_as_functions: Any = False,
    autograd_inlining: bool = True,
) -> ExportResult:
    """Export a model to ONNX. The arguments have the names and meanings of `torch.onnx.export`.

    Args:
        model: An `nn.Module`, an `ExportedProgram`, or a scripted or traced module. It is left unchanged.
        args: Example positional inputs, which may be nested. An `ExportedProgram` brings its own.
        f: A path or a binary file to write to. A file that is there is replaced only by a good one.
        kwargs: Example keyword inputs.
        opset_version: From 9 to the newest that ONNX Runtime loads.
        input_names: Names for the flattened inputs, in order. The default is the names of the parameters.
        output_names: Names for the flattened outputs, in order.
        dynamic_axes: For the name of an input or output, its dynamic axes: a list, or a dict from axis to name.
        dynamic_shapes: The same in the form that `torch.export.export` takes. A string may stand for a `Dim`.
        keep_initializers_as_inputs: List the weights among the graph's inputs too.
        external_data: Store the weights in `<f>.data`. By default that is done only for a model over 2 GB.
        aten_fallback: Write an operator that has no translation as an `ATen` node, instead of refusing it.
        assume_finite: Leave out the nodes that give PyTorch's results for NaN and the infinities.
        verify: Run the ONNX checker, and compare ONNX Runtime with PyTorch on the example and on made-up inputs.
        rtol: The relative tolerance of the verification. The default depends on the model's precision.
        atol: The absolute tolerance. The default also follows the typical size of each output's values.
        verbose: Show the stages. By default they are shown on a terminal only.
        export_params: If false, the weights become inputs and are not stored.
        optimize: Merge repeated nodes, remove needless ones and fold constants.
        do_constant_folding: If false, `optimize` folds no constants, and the weights stay as in the `state_dict`.
        training: `TrainingMode.EVAL`, the default, `TRAINING`, or `PRESERVE` for the mode that each module has.
        operator_export_type: `ONNX_ATEN_FALLBACK` is `aten_fallback=True`. `ONNX_FALLTHROUGH` is the same as `ONNX`.
        custom_opsets: The version to state for each custom domain. The default is 1.
        custom_translation_table: For operators from `torch.ops`, functions of onnx-script's operators to use.
        dynamo: Has no effect: the kind of model decides how it is captured.
        report: Has no effect but a warning.
        profile: Has no effect but a warning.
        dump_exported_program: Has no effect but a warning.
        artifacts_dir: Has no effect, since no report or profile is written.
        export_modules_as_functions: Refused if true.
        autograd_inlining: Refused if false.

    Raises:
        ExportError: The model cannot be exported faithfully. It lists every reason that was found.
    """
    _refuse_unsupported(export_modules_as_functions, autograd_inlining)
    ignored = _debugging_aids(report, profile, dump_exported_program)
    opset = _read_opset(opset_version)
    mode = _MODES[_read_choice("training", training, *_MODES)]
    export_type = _read_choice("operator_export_type", operator_export_type, *_EXPORT_TYPES)
    fallback = aten_fallback or export_type == "ONNX_ATEN_FALLBACK"
    overrides = custom.translation_table(custom_translation_table or {})
    domains = _read_domains(custom_opsets or {})
    tolerance = read_tolerance(rtol, atol)
    saving.check_destination(f, external_data)
    if dynamic_axes and dynamic_shapes is not None:
        ignored.append(errors.ignored("dynamic_axes", "dynamic_shapes is given too, and decides"))
        dynamic_axes = None
    given_inputs = arguments.read_names("input_names", input_names)
    given_outputs = arguments.read_names("output_names", output_names)
    example = arguments.read_example(model, args, kwargs, given_inputs, dynamic_shapes)
    output_axes = arguments.read_dynamic_axes(example, dynamic_axes or {})
    if spare := [name for name in given_inputs if all(name != slot.name for slot in example.slots)]:
        reason = f"no input is left for {spare}: Python numbers are constants, and weights keep their own names"
        ignored.append(errors.ignored("input_names", reason))
        output_axes = {name: axes for name, axes in output_axes.items() if name not in spare}

    translator = functools.partial(
        Translator, opset, aten_fallback=fallback, assume_finite=assume_finite, overrides=overrides, domains=domains
    )

    with reporting(verbose) as progress, isolation.inference(model, training=mode):
        progress.stage("capturing")
        program = capture(model, example)
        check_names(program, example, [name for name in given_inputs if name not in spare])

        with autocast.suspended():
            progress.stage("translating", program.steps)
            as_inputs = bool(keep_initializers_as_inputs) or not export_params
            assembly = Assembly(program, example, translator(), progress.advance, frozen=not as_inputs)
            onnx_model = assembly.named_model(given_outputs, output_axes)

            progress.stage("optimizing")
            passes.clean_up(onnx_model, optimize=optimize, fold=do_constant_folding)
            check_weights(onnx_model, program, needs_data=export_params)
            if optimize and do_constant_folding and not as_inputs:
                lay_out_weights(onnx_model)
            passes.finish(onnx_model, weights_as_inputs=as_inputs)
            fed = {} if export_params else _take_weights(onnx_model.graph)

        @autocast.suspended()
        def explain(values: Sequence[Any], tolerance: Tolerance) -> Finding | None:
            progress.stage("finding the first difference")
            return first_difference(Assembly(program, example, translator(), frozen=True), values, tolerance)

        written = [program.weights[var] for var in program.written]
        verifier = Verifier(model, example, onnx_model, tolerance, written=written, weights=fed, explain=explain)
        if program.may_keep_state and not verify:
            verifier.check_stateless()

        def check(stored: saving.Stored) -> None:
            progress.stage("verifying")
            verifier.check(stored)

        progress.stage("saving")
        saving.save(onnx_model, f, external_data, check if verify else None)

    findings = (*ignored, *assembly.findings, *verifier.result.diagnostics)
    result = ExportResult(onnx_model, findings, verifier.result if verify else None)
    errors.warn(result.diagnostics)
    return result


def _take_weights(graph: ir.Graph) -> dict[str, torch.Tensor]:
    taken = {}
    for name in list(graph.initializers):
        weight = graph.initializers.pop(name)
        assert weight.const_value is not None
        taken[name], weight.const_value = weight.const_value.raw, None
    return taken


def _debugging_aids(report: bool, profile: bool, dump: bool) -> list[Finding]:
    aids = [
        ("report", report, "no report is written; call save_sarif on the result or on the ExportError"),
        ("profile", profile, "no profile is written; verbose=True shows the time of each stage"),
        ("dump_exported_program", dump, "call torch.export.export and torch.export.save yourself"),
    ]
    return [errors.ignored(name, reason) for name, asked, reason in aids if asked]


def _refuse_unsupported(as_functions: Any, inlining: bool) -> None:
    refusals = [
        ("export_modules_as_functions", as_functions, "modules are always inlined; node names hold their paths"),
        ("autograd_inlining", not inlining, "autograd functions are always inlined"),
    ]
    findings = [invalid(name, reason).diagnostics[0] for name, asked, reason in refusals if asked]
    if findings:
        raise errors.ExportError(*findings)


def _read_opset(opset: Any) -> int:
    if opset is None:
        return opsets.DEFAULT
    if type(opset) is not int or opset < opsets.LOWEST or (opset > opsets.DEFAULT and opset > opsets.highest()):
        raise invalid("opset_version", f"expected {opsets.LOWEST} to {opsets.highest()}, not {opset!r}")
    return opset


def _read_choice(argument: str, value: Any, *supported: str) -> str:
    """The name of one of `torch.onnx`'s enum members, which may be given by name. The first is the default."""
    name = supported[0] if value is None or value is False else getattr(value, "name", value)
    if name not in supported:
        raise invalid(argument, f"{name} is not supported; use {' or '.join(supported)}")
    return str(name)


def _read_domains(versions: Any) -> Mapping[str, int]:
    if not isinstance(versions, Mapping) or not all(
        isinstance(domain, str) and domain not in ("", "ai.onnx") and isinstance(version, int)
        for domain, version in versions.items()
    ):
        raise invalid("custom_opsets", "expected a dict from custom domains to their versions")
    return versions
