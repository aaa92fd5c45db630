"""Eager-mode quantization, as `QuantizeLinear` and `DequantizeLinear` around float operators.

The TorchScript front end dequantizes every quantized operand, and quantizes a result to the scale and zero point that
PyTorch gives it. So the symbolic functions here, and those of ordinary operators, see and return floats.
"""

from trueup_onnx.symbolics.quantized import dynamic, static  # noqa: F401
from trueup_onnx.symbolics.quantized.grids import Layer, dequantize, quantize, sets_grid, unpack

__all__ = ["Layer", "dequantize", "quantize", "sets_grid", "unpack"]
