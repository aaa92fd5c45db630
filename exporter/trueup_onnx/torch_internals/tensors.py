"""Fake tensors, which have sizes and strides but no data, and the identity of a storage."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch._prims_common import is_contiguous_or_false as is_known_contiguous
from torch._prims_common import make_contiguous_strides_for
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, in_kernel_invocation_manager
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.utils._python_dispatch import _disable_current_modes

__all__ = ["FakeTensor", "FakeTensorMode", "is_known_contiguous", "storage_id"]


def storage_id(tensor: torch.Tensor) -> int:
    """The same for a tensor and all its views. Unlike `data_ptr`, it also tells fake and empty tensors apart."""
    return int(tensor.untyped_storage()._cdata)


def version(tensor: torch.Tensor) -> int:
    """It grows with each write to a tensor or one of its views. Inference mode keeps no count."""
    return 0 if tensor.is_inference() else tensor._version


@contextlib.contextmanager
def outside_capture() -> Iterator[None]:
    """Run operators for real, unseen by the tracer and the fake mode."""
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


def with_sizes(fake: torch.Tensor, sizes: Sequence[Any]) -> torch.Tensor:
    """A fake tensor with other symbols for the same sizes. It shares the storage, and is contiguous if `fake` is."""
    assert isinstance(fake, FakeTensor) and fake.fake_mode.shape_env is not None
    with disable_proxy_modes_tracing(), torch._C.DisableTorchFunction(), fake.fake_mode.shape_env.suppress_guards():
        strides = make_contiguous_strides_for(tuple(sizes)) if fake.is_contiguous() else fake.stride()
        return fake.as_strided(sizes, strides, fake.storage_offset())


@contextlib.contextmanager
def without_guards(fake: torch.Tensor) -> Iterator[None]:
    """Run operators on the fake tensors of a finished capture, without adding to what it assumes of sizes."""
    assert isinstance(fake, FakeTensor) and fake.fake_mode.shape_env is not None
    sizes = fake.fake_mode.shape_env
    with fake.fake_mode, sizes.suppress_guards(), sizes.ignore_fresh_unbacked_symbols():
        yield


def is_plain(fake: Any) -> bool:
    """Whether a fake tensor is no more than its sizes, strides, type and device."""
    return fake.constant is None and fake.layout == torch.strided and not fake.is_conj() and not fake.is_neg()


class Layout(NamedTuple):
    sizes: tuple[Any, ...]
    strides: tuple[Any, ...]
    offset: Any
    dtype: torch.dtype
    device: torch.device

    @classmethod
    def of(cls, fake: Any) -> Layout:
        with torch._C.DisableTorchFunction():
            return cls(fake.shape, fake.stride(), fake.storage_offset(), fake.dtype, fake.fake_device)


def with_layout(mode: FakeTensorMode, layout: Layout, base: torch.Tensor | None) -> torch.Tensor:
    """A new fake tensor, or a view of one, made without dispatching to the fake mode."""
    with torch._C.DisableTorchFunction(), in_kernel_invocation_manager(mode):
        if base is None:
            made = torch.empty_strided(layout.sizes, layout.strides, dtype=layout.dtype, device="meta")
        else:
            made = base.as_strided(layout.sizes, layout.strides, layout.offset)
        return FakeTensor(mode, made, layout.device)
