"""Fake tensors, which have sizes and strides but no data, and the identity of a storage."""

from __future__ import annotations

import torch
from torch._prims_common import is_contiguous_or_false as is_known_contiguous
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode

__all__ = ["FakeTensor", "FakeTensorMode", "is_known_contiguous", "storage_id"]


def storage_id(tensor: torch.Tensor) -> int:
    """The same for a tensor and all its views. Unlike `data_ptr`, it also tells fake and empty tensors apart."""
    return tensor.untyped_storage()._cdata
