"""The key-value caches of `transformers`: the names of their tensors, and the lengths that they count in Python.

They are known by the name of their base class, so the library is never imported.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

_SIDES = {"self_attention_cache": "decoder", "cross_attention_cache": "encoder"}
_TENSORS = {"keys": "key", "values": "value"}
SETTINGS = frozenset({"_sliding_window_tensor"})
"""Attributes that are tensors, but the same in every call."""


def is_cache(value: Any) -> bool:
    return any(x.__name__ == "Cache" and x.__module__.startswith("transformers.") for x in type(value).__mro__)


def tensor_name(prefix: str, path: Sequence[Any]) -> str:
    """As in `past_key_values.0.key`, or `present.0.encoder.value` for the cross-attention of an encoder-decoder."""
    sides = [_SIDES[step] for step in path if step in _SIDES]
    *place, last = (_TENSORS.get(step, str(step)) for step in path if step not in _SIDES and step != "layers")
    return ".".join([prefix, *place, *sides, last])


def has_fixed_size(name: str) -> bool:
    """Whether a tensor is the state of a convolution or of a recurrence, which does not grow with the text."""
    return not {"conv_states", "recurrent_states"}.isdisjoint(name.split("."))


def _growing_layers(cache: Any) -> list[Any]:
    """Those of the self-attention that hold keys, and get longer with each call."""
    layers = getattr(getattr(cache, "self_attention_cache", cache), "layers", ())
    return [x for x in layers if type(x).__name__ in ("DynamicLayer", "DynamicSlidingWindowLayer") and _has_keys(x)]


def _has_keys(layer: Any) -> bool:
    return isinstance(layer.keys, torch.Tensor) and layer.keys.ndim > 1


def sliding_layers(cache: Any) -> list[Any]:
    """Those that keep only the last keys, and count in `cumulative_length` how many they have seen."""
    return [x for x in _growing_layers(cache) if hasattr(x, "cumulative_length") and not getattr(x, "record_past", 0)]


def _lengths_seen(cache: Any, arguments: Mapping[str, Any]) -> Iterator[Any]:
    """The ways to tell from the file's inputs how many tokens came before, the best first."""
    if hasattr(cache, "length"):
        yield cache.length.item()
    yield from (x.keys.shape[-2] for x in _growing_layers(cache) if not hasattr(x, "cumulative_length"))
    side = "decoder_" if hasattr(cache, "self_attention_cache") else ""
    mask, tokens = arguments.get(f"{side}attention_mask"), arguments.get(f"{side}input_ids")
    tokens = arguments.get(f"{side}inputs_embeds") if tokens is None else tokens
    if isinstance(mask, torch.Tensor) and mask.ndim == 2 and isinstance(tokens, torch.Tensor):
        yield mask.shape[1] - tokens.shape[1]


def with_length(cache: Any, arguments: Mapping[str, Any]) -> Any:
    """The cache with its count as one more tensor, if it has a sliding window and no other input tells the count."""
    layers = sliding_layers(cache)
    if not layers or next(_lengths_seen(cache, arguments), None) == layers[0].cumulative_length:
        return cache
    cache = copy.copy(cache)
    cache.length = torch.tensor(layers[0].cumulative_length)
    return cache


def before_call(cache: Any, arguments: Mapping[str, Any]) -> None:
    """Make a copy of the example's cache take its lengths from its tensors."""
    for layer in sliding_layers(cache):
        layer.cumulative_length = next(_lengths_seen(cache, arguments))
        layer.get_mask_sizes = functools.partial(_mask_sizes, layer)
    for layer in _growing_layers(cache):
        if not hasattr(layer, "cumulative_length"):  # its own method gives the same, after a test for being empty
            layer.get_seq_length = functools.partial(lambda layer: layer.keys.shape[-2], layer)


def _mask_sizes(layer: Any, query: Any) -> tuple[Any, Any]:
    """The number of keys and the position of the first. The layer's own method branches on whether it is full."""
    held = layer.keys.shape[-2]
    return held + (query.shape[0] if isinstance(query, torch.Tensor) else query), layer.cumulative_length - held


def follows_its_tensors(layer: Any) -> bool:
    """Whether `before_call` has set this layer's count, so that it is no constant of the file."""
    return "get_mask_sizes" in getattr(layer, "__dict__", ())


def after_call(cache: Any) -> None:
    if hasattr(cache, "length") and sliding_layers(cache):
        cache.length = torch.scalar_tensor(sliding_layers(cache)[0].cumulative_length, dtype=torch.int64)
