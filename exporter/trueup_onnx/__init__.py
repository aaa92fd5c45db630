"""Exports PyTorch models to ONNX: the file computes what PyTorch computes, or the export is refused."""

from trueup_onnx.errors import ExportError
from trueup_onnx.exporting import export

__all__ = ["ExportError", "export"]
