"""Checks an ONNX model against the PyTorch model that it came from."""

from trueup_onnx.verification.verifying import Verification, verify

__all__ = ["Verification", "verify"]
