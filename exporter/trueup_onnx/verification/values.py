"""Makes up other values for inputs. They are the same in every run."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

_MASK_VALUE = 1e4
_CHUNK = 1 << 16
_MOST_NUMBERS = 4
_MOST_ROWS = 256
_LARGEST_COUNT = 4096


def fresh_then_given(values: Sequence[Any], seed: int = 0) -> Iterator[list[Any]]:
    """New values like the given ones, and for a model that rejects those, fewer and fewer new ones."""
    generator = torch.Generator().manual_seed(seed)
    floats = [
        _with_indices_of(x, _fresh_floats(x, generator)) if _is_plain(x) and x.is_floating_point() else x
        for x in values
    ]
    everything = [_fresh_integers(x, generator) if _is_plain(x) and not x.is_floating_point() else x for x in floats]
    yield everything
    for tried, following in ((everything, floats), (floats, list(values))):
        if any(a is not b for a, b in zip(tried, following, strict=True)):
            yield following


def of_other_sign(values: Sequence[Any]) -> list[Any] | None:
    """The values with the floats negated that are mostly of one sign, or `None` if there are none."""

    def is_one_sided(x: Any) -> bool:
        if not _is_plain(x) or not x.is_floating_point():
            return False
        some = x.reshape(-1)[:_CHUNK].float()
        is_mask = torch.equal(some, some.round()) or not some.abs().max() < _MASK_VALUE
        return not is_mask and bool(some.sign().mean().abs() > 0.5)

    chosen = list(map(is_one_sided, values))
    return (
        [_with_indices_of(x, -x) if negate else x for x, negate in zip(values, chosen, strict=True)]
        if any(chosen)
        else None
    )


def _is_plain(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and not (x.is_quantized or x.is_complex() or x.is_meta) and x.numel() > 0


def _with_indices_of(old: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
    """Columns of whole numbers among others stay as they are. They are indices, as is the image's beside a box."""
    if new is old or old.ndim < 2 or not old.is_floating_point() or old.element_size() < 2:
        return new
    rows = old.flatten(0, -2)[:_MOST_ROWS]
    whole = (rows == rows.round()).all(0)
    return torch.where(whole, old, new) if whole.any() and not whole.all() else new


def _fresh_floats(x: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Each value moves part of the way to a random one in the tensor's range. Masks and counts stay as they are."""
    wide = x.detach().to("cpu", torch.promote_types(torch.float32, x.dtype) if x.element_size() > 1 else torch.float32)
    low, high = map(float, wide.aminmax())
    if not -_MASK_VALUE < low <= high < _MASK_VALUE:  # only the entries that hide nothing
        ordinary = wide.abs() < _MASK_VALUE
        rest = wide[ordinary]
        return wide.masked_scatter(ordinary, _fresh_floats(rest, generator)).to(x) if rest.any() else x
    if low < high and all(torch.equal(part, part.round()) for part in torch.split(wide.reshape(-1), _CHUNK)):
        return x
    noise = torch.empty(x.shape, dtype=wide.dtype)
    if low == high:  # `torch.zeros` or `torch.ones` as an example
        return noise.uniform_(*sorted([low / 2, low or 1]), generator=generator).to(x)
    return noise.uniform_(low, high, generator=generator).lerp_(wide, 0.75).to(x)


def _fresh_integers(x: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Such as tokens. Masks stay as they are, and so do positions, offsets and lengths, which are in order."""
    wide = x.to("cpu", torch.int64)
    low, high = int(wide.min()), int(wide.max())
    if not 1 < high - low < 2**62 or (wide.diff() >= 0).all() or (wide.diff() <= 0).all():
        return x
    return torch.randint(low, high + 1, x.shape, generator=generator).to(x)


def variations(values: Sequence[Any], numbers: Sequence[float]) -> Iterator[list[Any]]:
    """Values that are likely to change the outcome of a test, such as one against any of the numbers."""
    fresh = next(fresh_then_given(values))
    changed = [list(_changes(x, numbers[:_MOST_NUMBERS])) for x in fresh]
    varying = [index for index, changes in enumerate(changed) if changes]
    for step in range(max(map(len, changed), default=0)):
        having = [index for index in varying if step < len(changed[index])]
        for indices in [having] + [[index] for index in having if len(having) > 1]:
            yield [changed[index][step]() if index in indices else x for index, x in enumerate(fresh)]


def _changes(x: Any, numbers: Sequence[float]) -> Iterator[Callable[[], Any]]:
    if isinstance(x, bool | int | float):
        others = [0, 1, -1, -x, 2 * x + 1, *(each for n in numbers for each in (n, 2 * n + 1, n / 2))]
        for number in dict.fromkeys(type(x)(each) for each in others if abs(each) <= _LARGEST_COUNT):
            yield functools.partial(type(x), number)
    elif _is_plain(x):
        changes = _float_changes(numbers) if x.is_floating_point() else _integer_changes(numbers)
        for change in changes:
            yield functools.partial(_changed, x, change)


def _changed(x: torch.Tensor, change: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    return _with_indices_of(x, change(x.to(torch.float64 if x.is_floating_point() else torch.int64)).to(x.dtype))


def _float_changes(numbers: Sequence[float]) -> Iterator[Callable[[torch.Tensor], torch.Tensor]]:
    def around(centre: float, spread: float) -> Callable[[torch.Tensor], torch.Tensor]:
        return lambda x: centre + spread * (x / x.abs().max()).nan_to_num()

    def times(factor: float) -> Callable[[torch.Tensor], torch.Tensor]:
        return lambda x: x * factor

    yield from (times(-1), times(10), times(0.1), around(3, 1), around(-3, 1), torch.zeros_like)
    for number in numbers:
        yield from (around(number * factor, abs(number) / 10) for factor in (2, 0.5, -2) if number)
    yield from (times(-10), times(100), times(1e-3), around(30, 10), around(-30, 10), torch.ones_like, times(1e4))
    yield from (around(number, 0) for number in numbers)
    for special in (torch.inf, torch.nan):
        yield functools.partial(_with_first, value=special)


def _integer_changes(numbers: Sequence[float]) -> Iterator[Callable[[torch.Tensor], torch.Tensor]]:
    yield from (torch.ones_like, torch.zeros_like, lambda x: x.max() + x.min() - x, lambda x: x + 1)
    yield lambda x: _with_first(x.flip(list(range(x.ndim))), 0).flip(list(range(x.ndim)))  # padding at the end
    for number in numbers:
        if abs(number) <= _LARGEST_COUNT:
            yield functools.partial(_with_first, value=int(number))
            yield from (functools.partial(torch.full_like, fill_value=int(x)) for x in (number, 2 * number + 1))
    yield from (lambda x: x // 2, lambda x: x * 3, lambda x: -x - 1, functools.partial(_with_first, value=0))


def _with_first(x: torch.Tensor, value: float) -> torch.Tensor:
    flat = x.flatten().clone()
    flat[0] = value
    return flat.view(x.shape)
