"""Exports PyTorch models to ONNX: the file computes what PyTorch computes, or the export is refused."""

import importlib.util
import pathlib
import sys

_missing = [name for name in ("torch", "onnx", "onnx_ir", "onnxruntime") if importlib.util.find_spec(name) is None]
if _missing:
    _advice = f"trueup_onnx needs {', '.join(_missing)}; install the exporter with: pip install 'trueup[exporter]'"
    if pathlib.Path(sys.argv[0]).stem == "trueup-onnx":  # its script imports this before it can catch anything
        print(f"error: {_advice}", file=sys.stderr)
        sys.exit(2)
    raise ModuleNotFoundError(_advice, name=_missing[0])

from trueup_onnx.errors import ExportError, ExportWarning, Unsupported  # noqa: E402
from trueup_onnx.exporting import ExportResult, export  # noqa: E402
from trueup_onnx.translate.builder import Builder  # noqa: E402
from trueup_onnx.translate.custom import register_symbolic, unregister_symbolic  # noqa: E402
from trueup_onnx.translate.values import Value  # noqa: E402
from trueup_onnx.verification import Decision, Verification, verify  # noqa: E402

__all__ = [
    "Builder",
    "Decision",
    "ExportError",
    "ExportResult",
    "ExportWarning",
    "Unsupported",
    "Value",
    "Verification",
    "export",
    "register_symbolic",
    "unregister_symbolic",
    "verify",
]
