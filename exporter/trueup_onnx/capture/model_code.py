"""Tells the model's code from the code that it calls."""

from __future__ import annotations

import sys
from types import FrameType

from trueup_onnx.capture.fx import is_own

_TOOLS = {*sys.stdlib_module_names, "numpy", "scipy", "sympy", "mpmath"}


def is_model_code(frame: FrameType) -> bool:
    """Whether a frame is neither PyTorch's nor ours, nor that of Python's own library or a numerical one."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    is_generated = frame.f_code.co_filename == "<string>" and frame.f_code.co_name in (
        "<lambda>",
        "__init__",
    )  # of a record
    return is_own(frame) and not is_generated and package not in _TOOLS
