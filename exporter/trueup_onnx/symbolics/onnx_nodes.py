"""The operators of `torch.onnx.ops`, with which a model names the ONNX node that it wants."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from trueup_onnx.errors import Unsupported
from trueup_onnx.symbolics.helpers import portable
from trueup_onnx.translate.builder import Builder
from trueup_onnx.translate.registry import symbolic
from trueup_onnx.translate.values import Value

PLACEHOLDER = "trueup_onnx.placeholder"
"""In a node's `meta`: PyTorch has no implementation of it, and returns zeros."""


@symbolic("onnx_symbolic::_symbolic")
def node(g: Builder, inputs: Sequence[Value | None], op_type: str, dtype: int, **details: Any) -> Value:
    return node_with_outputs(g, inputs, op_type, [dtype], **details)[0]


@symbolic("onnx_symbolic::_symbolic_multi_out")
def node_with_outputs(
    g: Builder, inputs: Sequence[Value | None], op_type: str, dtypes: Sequence[int], **details: Any
) -> list[Value]:
    attributes = {}
    for name, kind, (start, end) in zip(details["attr_keys"], details["attr_types"], details["attr_pos"], strict=True):
        # The kinds are "i", "f" and "s", and "is", "fs" and "ss" for lists.
        values = details[{"i": "attr_ints", "f": "attr_floats", "s": "attr_strs"}[kind[0]]][start:end]
        attributes[name] = list(values) if len(kind) > 1 else values[0]
    domain, version = details["domain"], details["version"]
    if domain in ("", "ai.onnx"):
        outputs = g.multi(op_type, len(dtypes), *inputs, **attributes)
    else:
        if version is not None and g.translator.domains.setdefault(domain, version) != version:
            raise Unsupported(f"the file has version {g.translator.domains[domain]} of {domain}, not {version}")
        outputs = g.multi(f"{domain}::{op_type}", len(dtypes), *inputs, **attributes)
    made = next(each for each in reversed(g.nodes) if each.op_type == op_type)
    made.metadata_props.update(zip(details["metadata_props_keys"], details["metadata_props_values"], strict=True))
    made.meta[PLACEHOLDER] = True
    return outputs


@symbolic("onnx::RotaryEmbedding", since=23)
def rotary_embedding(g: Builder, x: Value, cos: Value, sin: Value, positions: Value | None, **options: Any) -> Value:
    return g.op("RotaryEmbedding", x, cos, sin, positions, **{name: x or None for name, x in options.items()})


@symbolic("onnx::Attention", since=23)
def attention(
    g: Builder,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    *,
    scale: float | None = None,
    **options: Any,
) -> tuple[Value, ...]:
    if options["is_causal"] and past_key is not None:
        # PyTorch's causal mask starts at the first of the past keys, and ONNX's after the last.
        rows, columns = g.size(query, -2), portable.add(g, g.size(past_key, -2), g.size(key, -2))
        mask, options["is_causal"] = g.call("aten::tril", portable.full(g, [rows, columns], True, torch.bool)), False
    attributes = {name: x or None for name, x in options.items()} | {"scale": scale}
    if mask is not None and mask.dtype != torch.bool:
        mask = g.cast(mask, query.dtype)
    operands = query, key, value, mask, past_key, past_value
    # A runtime computes every output that a node has, so the scores get a node of their own, which mostly goes unused.
    scores = g.multi("Attention", 4, *operands, **attributes)[3]
    return *g.multi("Attention", 3, *operands, **attributes), scores
