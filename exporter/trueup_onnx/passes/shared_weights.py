"""Stores tied weights once, under the first of their names. Weights that only happen to be equal stay apart."""

from __future__ import annotations

from collections.abc import Hashable

import onnx_ir as ir
from onnx_ir import tensor_adapters

from trueup_onnx.passes.editing import redirect
from trueup_onnx.torch_internals.tensors import storage_id


def merge_shared_weights(graph: ir.Graph) -> None:
    seen: dict[Hashable, ir.Value] = {}
    for weight in graph.initializers.values():
        if isinstance(weight.const_value, tensor_adapters.TorchTensor):
            tensor = weight.const_value.raw
            key = storage_id(tensor), tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
            if seen.setdefault(key, weight) is not weight:
                redirect(weight, seen[key])
