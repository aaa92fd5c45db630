"""`RMSNormalization`."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from trueup_onnx.passes.fusion.matching import AddNode, attribute, either_order, is_last, made_by, number_of, sizes_of


def rms_normalization(result: ir.Value, op: AddNode) -> ir.Value | None:
    """`x * rsqrt(x.pow(2).mean(-1, keepdim=True) + eps)`, and then its product with a weight."""
    for normalized, weight in either_order(result, "Mul"):
        x, ones = made_by(normalized, "RMSNormalization") or (None, None)
        if (
            ones is not None
            and (filled := made_by(ones, "Expand"))
            and number_of(filled[0]) == 1
            and sizes_of(weight) == sizes_of(ones)
        ):
            return op("RMSNormalization", x, weight, axis=-1, epsilon=attribute(normalized, "epsilon"))
    quotients = [(x, *made_by(factor, "Reciprocal")) for x, factor in either_order(result, "Mul")]
    for x, root in (pair for pair in (*quotients, made_by(result, "Div")) if len(pair) == 2):
        for mean, eps in (pair for total in made_by(root, "Sqrt") for pair in either_order(total, "Add")):
            squares, axes = (*made_by(mean, "ReduceMean"), None, None)[:2]
            base, exponent = made_by(squares, "Pow") or (None, None)
            is_square = (base is x and number_of(exponent) == 2) or tuple(made_by(squares, "Mul")) == (x, x)
            if not is_square or not is_last(number_of(axes), x) or attribute(mean, "keepdims") == 0:
                continue
            if (
                x.dtype == ir.DataType.FLOAT
                and isinstance(width := sizes_of(x)[-1], int)
                and number_of(eps) is not None
            ):
                ones = op("Expand", np.float32(1), [width])
                ones.type, ones.shape = x.type, ir.Shape([width])
                return op("RMSNormalization", x, ones, axis=-1, epsilon=number_of(eps))
    return None
