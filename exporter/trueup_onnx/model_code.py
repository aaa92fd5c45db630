"""Tells the model's code from the code that runs it, and from the code that it calls."""

from __future__ import annotations

import os
import sys
from types import FrameType

import torch

_FRAMEWORK = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(__file__) + os.sep, "<eval_with_key", "<frozen")
_TOOLS = {*sys.stdlib_module_names, "numpy", "scipy", "sympy", "mpmath", "onnx", "onnx_ir"}


def is_library(path: str) -> bool:
    """Whether a source file is PyTorch's, ours or generated, and so not the place to send a user to."""
    return path.startswith(_FRAMEWORK)


def is_model_code(frame: FrameType) -> bool:
    """Whether a frame is neither PyTorch's nor ours, nor that of Python's own library or a numerical one.

    The code of a library of models, such as `transformers`, counts like the user's own.
    """
    path = frame.f_code.co_filename
    if path == "<string>":  # from `exec`, which PyTorch's tracer, dataclasses and named tuples use too
        is_record = frame.f_code.co_name in ("<lambda>", "__init__")
        return not is_record and package_of(frame) not in _TOOLS | {"", "torch", "trueup_onnx"}
    return not is_library(path) and package_of(frame) not in _TOOLS


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]
