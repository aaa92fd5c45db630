"""What a value of the ONNX graph depends on: the inputs' contents, only their dynamic sizes, or neither."""

from __future__ import annotations

from typing import NamedTuple

import onnx_ir as ir

from trueup_onnx.torchscript.data import Datum
from trueup_onnx.torchscript.interpreter import Machine
from trueup_onnx.translate.reachability import is_random

# For each operator whose result's shape follows from the contents of some inputs, the first of those inputs.
_SHAPED_BY_CONTENTS = {
    **dict.fromkeys(("NonZero", "Unique", "NonMaxSuppression", "Range", "ConstantOfShape"), 0),
    **dict.fromkeys(("Reshape", "Expand", "Slice", "Tile", "TopK", "Pad", "Resize", "Upsample", "Split", "OneHot"), 1),
    **dict.fromkeys(("Compress", "SplitToSequence", "SequenceAt", "Col2Im", "MaxUnpool"), 1),
}


class Dependence(NamedTuple):
    on_data: bool
    dimension: tuple[str, int] | None = None
    """An input and one of its dynamic axes."""


def of(machine: Machine, datum: Datum) -> Dependence:
    if datum.fixed or datum.value is None:
        return Dependence(False)
    dimension = None
    seen = set()
    stack: list[tuple[ir.Value | None, bool]] = [(datum.value.ir, True)]
    while stack:
        value, contents = item = stack.pop()
        if value is None or item in seen or value.const_value is not None:
            continue
        seen.add(item)
        node = value.producer()
        if node is None:
            if contents or value in machine.evaluator.refused:
                return Dependence(True)
            names = [size.value for size in value.shape or () if isinstance(size, ir.SymbolicDim)]
            dimension = dimension or next((machine.dimensions[x] for x in names if x in machine.dimensions), None)
        elif node.domain or node.op_type in ("If", "Loop", "Scan") or (contents and is_random(node)):
            return Dependence(True)
        elif node.op_type in ("Shape", "Size"):
            stack.append((node.inputs[0], False))
        else:
            first = _SHAPED_BY_CONTENTS.get(node.op_type, len(node.inputs))
            stack += [(x, contents or index >= first) for index, x in enumerate(node.inputs)]
    return Dependence(False, dimension)
