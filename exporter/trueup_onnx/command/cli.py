"""The `trueup-onnx` command."""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from trueup.diagnostics import Finding, sarif, text
from trueup.diagnostics import exporter_rules as rules
from trueup_onnx import errors
from trueup_onnx.command import loading, summary
from trueup_onnx.exporting import export
from trueup_onnx.translate import opsets
from trueup_onnx.verification import Verification, verify
from trueup_onnx.verification.verifying import load

_WARNING = "Loading a model runs its code, from a file as much as from a module. Use only models that you trust."
_MODEL = "a .pt2 file, a TorchScript file, or module:factory (or file.py:factory) returning model or (model, args)"
_EXITS = "Exit status: 0 done, 1 refused or different, 2 a wrong argument or an unreadable file."


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", errors.ExportWarning)
            findings, status = options.run(options), 0
    except errors.ExportError as error:
        findings = error.diagnostics
        status = 2 if any(finding.rule in (rules.invalid_argument, rules.file_error) for finding in findings) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    sys.stderr.write(text.render(findings, Path.cwd(), text.wants_colour(sys.stderr)))
    if getattr(options, "sarif", None):
        try:
            sarif.save(findings, Path(options.sarif), origin=(loading.model_file(options.model), 1))
        except OSError as error:
            print(text.printable(f"trueup-onnx: {options.sarif}: {error.strerror}"), file=sys.stderr)
            return 2
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="trueup-onnx", description=f"Export PyTorch models to ONNX. {_WARNING}", epilog=_EXITS
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("model", metavar="MODEL", help=_MODEL)
    example = shared.add_mutually_exclusive_group()
    example.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="SHAPE[:DTYPE]",
        help="a random example input, such as 1x3x224x224 or 2x8:int64; once for each argument",
    )
    example.add_argument("--example", metavar="FILE", help="example inputs from torch.save: a tensor, tuple or dict")
    shared.add_argument("--rtol", type=float, help="the relative tolerance (default: by precision)")
    shared.add_argument("--atol", type=float, help="the absolute tolerance (default: by precision and size of values)")
    shared.add_argument("--sarif", metavar="FILE", help="also write the diagnostics as SARIF")

    command = commands.add_parser(
        "export", parents=[shared], help="write a verified ONNX file", description=_WARNING, epilog=_EXITS
    )
    command.set_defaults(run=_export)
    command.add_argument("file", nargs="?", metavar="FILE", help="the ONNX file (default: named after the model)")
    command.add_argument("-o", "--output", metavar="FILE", help="the same, as an option")
    command.add_argument("--opset", type=int, default=opsets.DEFAULT, help="default: %(default)s")
    command.add_argument("--input-names", type=_names, metavar="A,B")
    command.add_argument("--output-names", type=_names, metavar="A,B")
    command.add_argument(
        "--dynamic",
        action="append",
        type=_dynamic_axis,
        default=[],
        metavar="INPUT:AXIS[=NAME]",
        help="a dynamic dimension, such as x:0=batch; may be repeated",
    )
    command.add_argument(
        "--external-data", action="store_true", default=None, help="weights in FILE.data (default: only over 2 GB)"
    )
    command.add_argument("--keep-initializers-as-inputs", action="store_true", help="list the weights as inputs too")
    command.add_argument("--aten-fallback", action="store_true", help="write untranslatable operators as ATen nodes")
    command.add_argument("--no-verify", action="store_true", help="skip the checker and the comparison with PyTorch")
    command.add_argument("-q", "--quiet", action="store_true", help="print only diagnostics")

    command = commands.add_parser(
        "verify", parents=[shared], help="compare an ONNX file with its model", description=_WARNING, epilog=_EXITS
    )
    command.set_defaults(run=_verify)
    command.add_argument("file", metavar="FILE", help="the ONNX file")

    command = commands.add_parser("show", help="print an ONNX file's inputs, outputs, operators and size")
    command.set_defaults(run=_show)
    command.add_argument("file", metavar="FILE", help="the ONNX file")
    command.add_argument("--mermaid", action="store_true", help="draw the graph as a Mermaid flowchart instead")
    return parser


def _names(argument: str) -> list[str]:
    return [name.strip() for name in argument.split(",")]


def _dynamic_axis(argument: str) -> tuple[str, int, str]:
    place, _, label = argument.partition("=")
    name, _, axis = place.rpartition(":")
    if not name or not axis.removeprefix("-").isdecimal():
        raise argparse.ArgumentTypeError(f"expected INPUT:AXIS or INPUT:AXIS=NAME, not {argument!r}")
    return name, int(axis), label or f"{name}_dim{axis}"


def _export(options: argparse.Namespace) -> Sequence[Finding]:
    if options.file and options.output:
        raise errors.invalid("--output", "the ONNX file is named twice")
    is_file = os.path.exists(options.model)
    default = os.path.splitext(options.model)[0] if is_file else options.model.rpartition(":")[2]
    path = options.file or options.output or f"{default}.onnx"
    if is_file and os.path.exists(path) and os.path.samefile(path, options.model):
        raise errors.invalid(path, "the ONNX file would replace the model itself")
    loaded = loading.with_example(loading.load_model(options.model), options.input, options.example)
    axes: dict[str, dict[int, str]] = {}
    for name, axis, label in options.dynamic:
        axes.setdefault(name, {})[axis] = label
    result = export(
        loaded.model,
        loaded.args,
        path,
        kwargs=loaded.kwargs,
        opset_version=options.opset,
        input_names=options.input_names,
        output_names=options.output_names,
        dynamic_axes=axes,
        keep_initializers_as_inputs=options.keep_initializers_as_inputs,
        external_data=options.external_data,
        aten_fallback=options.aten_fallback,
        verify=not options.no_verify,
        rtol=options.rtol,
        atol=options.atol,
        verbose=False if options.quiet else None,
    )
    if not options.quiet:
        print(text.printable(f"wrote {path} (opset {options.opset}): {_verdict(result.verification)}"))
    return result.diagnostics


def _verify(options: argparse.Namespace) -> Sequence[Finding]:
    loaded = loading.with_example(loading.load_model(options.model), options.input, options.example)
    result = verify(loaded.model, loaded.args, options.file, kwargs=loaded.kwargs, rtol=options.rtol, atol=options.atol)
    print(text.printable(f"{options.file}: {_verdict(result)}"))
    if not result.verified:  # being asked to verify and not having done so is no success
        raise errors.ExportError(*result.diagnostics)
    return result.diagnostics


def _verdict(verification: Verification | None) -> str:
    if verification is None or not verification.verified:
        return "not verified"
    runs = text.plural(len(verification.shapes), "input size")
    verdict = f"agrees with PyTorch on {runs}, largest error {verification.largest_error:.2g}"
    if decisions := verification.decisions:
        verdict += f"; {sum(x.covered for x in decisions)} of {len(decisions)} branches and loops went both ways"
    return verdict


def _show(options: argparse.Namespace) -> Sequence[Finding]:
    model = load(options.file)
    sys.stdout.write(
        summary.mermaid(model) if options.mermaid else summary.describe(model, os.path.getsize(options.file))
    )
    sys.stdout.flush()
    return ()
