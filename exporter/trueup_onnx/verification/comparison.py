"""Compares one result of ONNX Runtime with PyTorch's, and says how they differ."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import torch

# For each precision: the relative tolerance, and the least absolute one.
_TOLERANCES = {
    torch.bfloat16: (5e-2, 1e-2),
    torch.float16: (1e-2, 1e-3),
    torch.float32: (1e-3, 1e-5),
    torch.float64: (1e-7, 1e-10),
}
_MASK_VALUE = 1e30
_CHUNK = 1 << 16
"""Elements that are looked at in one step. Their temporaries stay in the processor's cache."""


class Quantization(NamedTuple):
    scale: torch.Tensor
    zero_point: torch.Tensor

    @classmethod
    def of(cls, tensor: torch.Tensor) -> Quantization | None:
        if not tensor.is_quantized:
            return None
        if tensor.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric):
            return cls(torch.tensor(tensor.q_scale()), torch.tensor(tensor.q_zero_point()))
        return cls(tensor.q_per_channel_scales().cpu(), tensor.q_per_channel_zero_points().cpu())

    def __str__(self) -> str:
        return f"scale {_numbers(self.scale)}, zero point {_numbers(self.zero_point)}"


class Tolerance(NamedTuple):
    rtol: float | None = None
    atol: float | None = None
    precision: torch.dtype = torch.float64
    """The coarsest float type that the model calculates in."""
    steps: int = 0
    """How many steps of quantization the two may be apart, since they round differently."""
    step: float = 0.0

    def bounds(self, want: torch.Tensor, quantized: bool) -> tuple[float, float]:
        if want.is_floating_point():
            rtol, least = max(_TOLERANCES[self.precision], _TOLERANCES.get(want.dtype, _TOLERANCES[torch.bfloat16]))
            # Rounding errors follow the size of the terms of a sum, not that of a result that is near zero.
            sizes = _sample(want).double().abs()
            sizes = sizes[(sizes > 0) & (sizes < min(_MASK_VALUE, torch.finfo(want.dtype).max / 2))]
            typical = float(sizes.median()) if sizes.numel() else 0.0
            atol = max(least, rtol * typical, self.steps * self.step * 1.001)
        else:
            rtol, atol = 0.0, max(self.steps, 1) if quantized else 0
        return rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol


class Outcome(NamedTuple):
    difference: str
    """Empty if the two agree."""
    largest_error: float = 0.0
    """Infinite if they differ in more than their values."""
    share: float = 0.0
    """The part of the values that differ."""


def compare(
    got: torch.Tensor,
    want: torch.Tensor,
    tolerance: Tolerance,
    quantization: Quantization | None = None,
    *,
    values: bool = True,
) -> Outcome:
    """Compare quantization, type, shape and values.

    Args:
        got: ONNX Runtime's result.
        want: PyTorch's result.
        tolerance: How far values may be apart.
        quantization: That of the ONNX output, which the graph says and the result does not.
        values: Whether to compare the values, which is pointless for random ones.
    """
    wanted = Quantization.of(want)
    want = (want.int_repr() if want.is_quantized else want).detach().cpu()
    faults = []
    # An integer result may well be the `int_repr` of a quantized tensor.
    if (wanted and not quantization) or (quantization and not wanted and want.dtype != got.dtype):
        sides = [f"quantized ({side})" if side else "not quantized" for side in (quantization, wanted)]
        faults.append(f"it is {sides[0]} in ONNX and {sides[1]} in PyTorch")
    elif wanted and quantization:
        for name, ours, theirs in zip(("scale", "zero point"), quantization, wanted, strict=True):
            ours, theirs = ours.flatten().double(), theirs.flatten().double()
            if ours.shape != theirs.shape or not torch.allclose(ours, theirs, rtol=1e-6, atol=0):
                faults.append(f"its {name} is {_numbers(ours)} in ONNX and {_numbers(theirs)} in PyTorch")
    if got.dtype != want.dtype:
        faults.append(f"its dtype is {got.dtype} in ONNX and {want.dtype} in PyTorch")
    if got.shape != want.shape:
        faults.append(f"its shape is {list(got.shape)} in ONNX and {list(want.shape)} in PyTorch")
    if faults or not values or not want.numel():
        return Outcome("; ".join(faults), math.inf if faults else 0.0)
    return _compare_values(got, want, *tolerance.bounds(want, wanted is not None or quantization is not None))


def _sample(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.numel() <= _CHUNK:
        return tensor
    return tensor.reshape(-1)[torch.randint(tensor.numel(), (_CHUNK,), generator=torch.Generator().manual_seed(0))]


def _compare_values(got: torch.Tensor, want: torch.Tensor, rtol: float, atol: float) -> Outcome:
    largest, count, worst = 0.0, 0, (-1.0, 0)
    chunks = zip(torch.split(got.reshape(-1), _CHUNK), torch.split(want.reshape(-1), _CHUNK), strict=True)
    for number, (ours, theirs) in enumerate(chunks):
        if ours.dtype in (torch.float32, torch.float64) and (error := float((ours - theirs).abs_().max())) <= atol:
            largest = max(largest, error)
        elif not torch.equal(ours, theirs):
            errors = _errors(ours, theirs)
            wrong = (errors > atol + rtol * theirs.double().abs()) | errors.isinf()
            largest, count = max(largest, float(errors.max())), count + int(wrong.sum())
            error, index = (x.item() for x in errors.masked_fill(~wrong, -1).max(0))
            if error > worst[0]:
                worst = error, number * _CHUNK + int(index)
    if not count:
        return Outcome("", largest)
    place = tuple(map(int, np.unravel_index(worst[1], tuple(want.shape))))
    return Outcome(
        f"{count:,} of {want.numel():,} values differ (rtol={rtol:.3g}, atol={atol:.3g}); "
        f"the largest error is {worst[0]:.6g} at index {list(place)}, "
        f"where ONNX gives {_numbers(got[place])} and PyTorch {_numbers(want[place])}",
        largest,
        count / want.numel(),
    )


def _errors(got: torch.Tensor, want: torch.Tensor) -> torch.Tensor:
    ours, theirs = got.double(), want.double()
    errors = (ours - theirs).abs().nan_to_num(nan=torch.inf, posinf=torch.inf)
    if not want.is_floating_point():
        errors = errors.clamp(min=1)  # float64 cannot tell large neighbouring integers apart
    return errors.masked_fill((got == want) | (ours.isnan() & theirs.isnan()), 0)


def _numbers(tensor: torch.Tensor) -> str:
    shown = [f"{x:.7g}" if isinstance(x, float) else str(x) for x in tensor.flatten()[:6].tolist()]
    return shown[0] if tensor.numel() == 1 else f"[{', '.join(shown)}{', ...' * (tensor.numel() > 6)}]"
