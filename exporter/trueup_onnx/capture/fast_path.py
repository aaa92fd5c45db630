"""What PyTorch's transformer layers compute in inference, where fused kernels replace their Python code.

The Python code is captured, since it gives the better graph. The kernels differ from it in two ways, which are added:
`nn.TransformerEncoder` skips padded positions and returns zeros for them, and `nn.TransformerEncoderLayer` takes every
entry of a float mask that is not zero to hide its key.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

from trueup_onnx.torch_internals.torchscript import forward_hooks

_encoder_forward, _layer_forward = nn.TransformerEncoder.forward, nn.TransformerEncoderLayer.forward


@contextlib.contextmanager
def spelt_out() -> Iterator[None]:
    """Turn the fast path off, and add its effects to the layers' own code, unless the user has turned it off."""
    with contextlib.ExitStack() as stack:
        if torch.backends.mha.get_fastpath_enabled():
            stack.callback(torch.backends.mha.set_fastpath_enabled, True)
            torch.backends.mha.set_fastpath_enabled(False)
            stack.enter_context(mock.patch.object(nn.TransformerEncoder, "forward", _encoder))
            stack.enter_context(mock.patch.object(nn.TransformerEncoderLayer, "forward", _layer))
        yield


def _encoder(
    self: Any,
    src: Tensor,
    mask: Tensor | None = None,
    src_key_padding_mask: Tensor | None = None,
    is_causal: Any = None,
) -> Tensor:
    skips = getattr(self, "use_nested_tensor", False) and _is_inference(self.layers[0], src)
    if not skips or mask is not None or src_key_padding_mask is None:
        return _encoder_forward(self, src, mask, src_key_padding_mask, is_causal)
    padding = src_key_padding_mask.bool()
    skipped = torch.arange(padding.shape[1], device=padding.device) >= (~padding).sum(1, keepdim=True)
    if getattr(self, "mask_check", True):  # then nothing is skipped if any sequence has padding before its end
        skipped = skipped & (skipped == padding).all()
    else:
        src_key_padding_mask = skipped
    with self.layers[-1].register_forward_hook(lambda layer, args, output: output.masked_fill(skipped[..., None], 0)):
        return _encoder_forward(self, src, mask, src_key_padding_mask, is_causal)


def _layer(
    self: Any,
    src: Tensor,
    src_mask: Tensor | None = None,
    src_key_padding_mask: Tensor | None = None,
    is_causal: bool = False,
) -> Tensor:
    if _is_fused(self, src):
        src_mask, src_key_padding_mask = (None if x is None else x.bool() for x in (src_mask, src_key_padding_mask))
        is_causal = False  # the kernel reads the mask, not this hint
    return _layer_forward(self, src, src_mask, src_key_padding_mask, is_causal)


def _is_inference(layer: nn.Module, src: Tensor) -> bool:
    return src.dim() == 3 and not layer.training and not torch.is_autocast_enabled()


def _is_fused(layer: Any, src: Tensor) -> bool:
    attention = layer.self_attn
    hooks = (hook for module in layer.modules() for hooks in forward_hooks(module) for hook in hooks)
    return bool(
        _is_inference(layer, src)
        and attention.batch_first
        and attention.in_proj_bias is not None
        and attention.in_proj_weight is not None
        and attention.num_heads % 2 == 0
        and layer.activation_relu_or_gelu
        and layer.norm1.eps == layer.norm2.eps
        and all(getattr(hook, "__module__", "").startswith("trueup_onnx.") for hook in hooks)  # none is the user's
    )
