"""Turns ATen operators into an ONNX model."""
