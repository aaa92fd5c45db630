"""Checks an ONNX model against the PyTorch model that it came from."""

from trueup_onnx.verification.decisions import Decision
from trueup_onnx.verification.verifier import Verification
from trueup_onnx.verification.verifying import verify

__all__ = ["Decision", "Verification", "verify"]
