"""The check that keeps a Python `int` from wrapping round."""

from __future__ import annotations

import torch

from trueup_onnx.aten.overflow import CHECKED
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Operand, Value


@symbolic(CHECKED)
def within_limit(g: Builder, number: Operand, estimate: Operand, limit: float) -> Value:
    """ONNX has no assertion, but an index that is out of range is an error."""
    fits = g.op("Less", g.op("Abs", g.cast(estimate, torch.float64)), limit)
    index = g.cast(g.op("Not", fits), torch.int64)
    return g.op("Gather", portable.reshape(g, g.cast(number, torch.int64), [1]), index)
