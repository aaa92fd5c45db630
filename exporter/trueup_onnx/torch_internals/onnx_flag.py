"""The flag behind `torch.onnx.is_in_onnx_export()`."""

from __future__ import annotations

import contextlib

from trueup_onnx.torch_internals.patches import patched


def in_onnx_export(answer: bool = True) -> contextlib.AbstractContextManager[None]:
    """Have the function give this answer, also for code that has imported it by name."""
    from torch.onnx._internal.exporter import _flags

    return patched(_flags, "_is_onnx_exporting", answer)
