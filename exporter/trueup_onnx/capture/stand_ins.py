"""Operators that take the place of PyTorch's own during a capture, and only state the sizes of their results.

To find those sizes PyTorch would run the operator's steps, which fixes a dynamic length or needs a tensor's contents.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.nn import functional

from trueup_onnx.aten.graph import find_overload
from trueup_onnx.capture import autocast
from trueup_onnx.capture.equivalents import EQUIVALENTS
from trueup_onnx.torch_internals import operators, shapes

ORIGINALS: dict[str, str] = {}
"""The operator to put back for each stand-in."""
_RECURRENT = {torch.lstm: "lstm", torch.gru: "gru", torch.rnn_tanh: "rnn_tanh", torch.rnn_relu: "rnn_relu"}
_library = torch.library.Library("trueup_onnx", "FRAGMENT")  # type: ignore[no-untyped-call]


def _define(original: Any, results: Callable[..., Any]) -> Any:
    name, schema = original.__name__.replace(".", "_").strip("_"), str(operators.schema(original))
    _library.define(name + schema[schema.index("(") :])  # type: ignore[no-untyped-call]
    torch.library.register_fake(f"trueup_onnx::{name}", results, lib=_library)
    ORIGINALS[f"trueup_onnx::{name}"] = original.name()
    return getattr(torch.ops.trueup_onnx, name)


def _new_size() -> Any:
    return torch.library.get_ctx().new_dynamic_size(min=1)


def _recurrent_results(x: torch.Tensor, state: Any, *settings: Any) -> tuple[torch.Tensor, ...]:
    parts = state if isinstance(state, Sequence) else [state]
    bidirectional = settings[-2]
    output = x.new_empty(*x.shape[:2], parts[0].shape[2] * (2 if bidirectional else 1))
    if settings[-1]:  # batch_first: PyTorch's result is a transposed view
        output = output.transpose(0, 1).contiguous().transpose(0, 1)
    return output, *(part.new_empty(part.shape) for part in parts)


def _packed_recurrent_results(x: torch.Tensor, _: Any, state: Any, *settings: Any) -> tuple[torch.Tensor, ...]:
    parts = state if isinstance(state, Sequence) else [state]
    output = x.new_empty(x.shape[0], parts[0].shape[2] * (2 if settings[-1] else 1))
    return output, *(part.new_empty(part.shape) for part in parts)


def _pack_results(x: torch.Tensor, lengths: torch.Tensor, batch_first: bool) -> tuple[torch.Tensor, torch.Tensor]:
    steps = _new_size()
    return x.new_empty(_new_size(), *x.shape[2:]), lengths.new_empty(steps)


def _unpack_results(x: torch.Tensor, counts: torch.Tensor, batch_first: bool, fill: Any, steps: Any, batch: Any) -> Any:
    padded = x.new_empty(steps, batch, *x.shape[1:])
    return padded.transpose(0, 1) if batch_first else padded, counts.new_empty(batch)


def _istft_results(
    x: torch.Tensor,
    size: int,
    hop: int | None,
    window_size: int | None,
    window: Any,
    center: bool,
    normalized: bool,
    onesided: bool | None,
    length: Any,
) -> torch.Tensor:
    if length is None:
        length = size + (hop or size // 4) * (x.shape[-1] - 1) - (size // 2 * 2 if center else 0)
    return x.new_empty(*x.shape[:-2], length, dtype=x.dtype.to_real())


def _pad_sequence_results(parts: list[torch.Tensor], batch_first: bool = False, *settings: Any) -> torch.Tensor:
    steps = functools.reduce(torch.sym_max, [part.shape[0] for part in parts])
    return parts[0].new_empty(*((len(parts), steps) if batch_first else (steps, len(parts))), *parts[0].shape[1:])


def _define_own(name: str, signature: str, results: Callable[..., Any]) -> Any:
    """A stand-in with a symbolic function of its own, since it takes dynamic sizes that the original cannot."""
    _library.define(name + signature)  # type: ignore[no-untyped-call]
    torch.library.register_fake(f"trueup_onnx::{name}", results, lib=_library)
    return getattr(torch.ops.trueup_onnx, name)


_aten = torch.ops.aten
_LAYERS = {function: _define(getattr(_aten, name).input, _recurrent_results) for function, name in _RECURRENT.items()}
_PACKED = {
    function: _define(getattr(_aten, name).data, _packed_recurrent_results) for function, name in _RECURRENT.items()
}
_pack = _define(find_overload("aten::_pack_padded_sequence"), _pack_results)
_pad_sequence = _define(_aten.pad_sequence.default, _pad_sequence_results)
_unpack = _define_own(
    "pad_packed_sequence",
    "(Tensor data, Tensor counts, bool batch_first, Scalar fill, SymInt steps, SymInt batch) -> (Tensor, Tensor)",
    _unpack_results,
)
_inverse_stft = _define_own(
    "istft",
    "(Tensor x, int size, int? hop, int? window_size, Tensor? window, bool center, bool normalized, bool? onesided, "
    "SymInt? length) -> Tensor",
    _istft_results,
)


_table = _define_own(
    "table",
    "(str name, SymInt length, Scalar[] options, ScalarType dtype) -> Tensor",
    lambda name, length, options, dtype: torch.empty(length // 2 + 1 if "rfft" in name else length, dtype=dtype),
)
_evenly_spaced = _define_own(
    "linspace",
    "(Tensor start, Tensor end, SymInt steps, *, ScalarType dtype) -> Tensor",
    lambda start, end, steps, dtype: start.new_empty(steps, dtype=dtype),
)


def _dynamic_length(length: Any) -> torch.SymInt | None:
    """A length that is given as a dynamic size or as a tensor. Some operators' schemas take only a constant."""
    length = length.item() if isinstance(length, torch.Tensor) else length
    if not isinstance(length, torch.SymInt):
        return None
    shapes.assume(length >= 0)
    return length


def _tabulating(function: Callable[..., Any], **defaults: Any) -> Callable[..., Any]:
    """For a window or a table of frequencies. `defaults` are those of the parameters after the length."""

    def tabulate(*args: Any, **kwargs: Any) -> Any:
        length = _dynamic_length(args[0] if args else kwargs.get("window_length", kwargs.get("n")))
        if length is None:
            return function(*args, **kwargs)
        options = [*args[1:], *(kwargs.get(name, x) for name, x in list(defaults.items())[len(args[1:]) :])]
        return _table(function.__name__, length, options, kwargs.get("dtype") or torch.get_default_dtype())

    return tabulate


def _linspace(start: Any, end: Any, steps: Any, *, dtype: torch.dtype | None = None, **options: Any) -> Any:
    if (length := _dynamic_length(steps)) is None:
        return torch.linspace(start, end, steps, dtype=dtype, **options)
    ends = (x if isinstance(x, torch.Tensor) else torch.scalar_tensor(x, dtype=torch.float64) for x in (start, end))
    return _evenly_spaced(*ends, length, dtype=dtype or torch.get_default_dtype())


def _logspace(start: Any, end: Any, steps: Any, base: float = 10.0, *, dtype: Any = None, **options: Any) -> Any:
    if _dynamic_length(steps) is None:
        return torch.logspace(start, end, steps, base, dtype=dtype, **options)
    return (base ** _linspace(start, end, steps, dtype=torch.float64)).to(dtype or torch.get_default_dtype())


def with_constant_scale(x: torch.Tensor, regions: Any, scale: Any, *options: Any) -> tuple[Any, ...]:
    """torchvision's operators take only a constant scale, and its detectors work theirs out from the image's size."""
    if isinstance(scale, torch.SymFloat):
        regions, scale = torch.cat([regions[:, :1], regions[:, 1:] * scale], 1), 1.0
    return x, regions, scale, *options


def _assign(x: torch.Tensor, index: Any, value: Any) -> None:
    """`x[a:b] = value`, whose bounds may be tensors. PyTorch would also test each dynamic size of the value for 1."""
    parts = index if type(index) is tuple else (index,)
    if not all(isinstance(part, slice) or part is Ellipsis for part in parts):
        x[index] = value
        return

    def bounds(part: slice) -> Iterator[Any]:
        return (each.item() if isinstance(each, torch.Tensor) else each for each in (part.start, part.stop, part.step))

    parts = tuple(part if part is Ellipsis else slice(*bounds(part)) for part in parts)
    if isinstance(value, torch.Tensor) and 0 < value.ndim <= x.ndim:
        x[parts].copy_(value)
    else:
        x[parts] = value


def with_boolean_masks(index: Any) -> Any:
    """Fake tensors do not take a mask of bytes as an index."""
    if isinstance(index, tuple | list):
        return type(index)(map(with_boolean_masks, index)) if type(index) in (tuple, list) else index
    return index.bool() if isinstance(index, torch.Tensor) and index.dtype == torch.uint8 else index


def _recurrent(function: Any, *args: Any) -> Any:
    return autocast.recurrent_layer(function, (_LAYERS if isinstance(args[3], bool) else _PACKED)[function], args)


def batch_size(counts: torch.Tensor) -> Any:
    """The number of sequences in a packed batch, given its `batch_sizes`."""
    known = vars(counts).get("batch_size")
    return counts.select(0, 0).item() if known is None else known


def _pack_padded_sequence(x: torch.Tensor, lengths: torch.Tensor, batch_first: bool) -> Any:
    data, counts = _pack(x, lengths, batch_first)
    shapes.assume(counts.shape[0] <= x.shape[1 if batch_first else 0])
    vars(counts)["batch_size"] = x.shape[0 if batch_first else 1]
    return data, counts


def _pad_packed_sequence(data: torch.Tensor, counts: torch.Tensor, *settings: Any) -> Any:
    return _unpack(data, counts, *settings, batch_size(counts))


def _istft(
    input: torch.Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: torch.Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: Any = None,
    return_complex: bool = False,
) -> Any:
    settings = n_fft, hop_length, win_length, window, center, normalized, onesided, length
    return torch.istft(input, *settings, True) if return_complex else _inverse_stft(input, *settings)


def _pool_results(x: torch.Tensor, kernel: list[Any], stride: list[Any], reduction: str) -> torch.Tensor:
    windows = zip(x.shape[-len(kernel) :], kernel, stride, strict=True)
    return x.new_empty(*x.shape[: -len(kernel)], *((length - size) // step + 1 for length, size, step in windows))


_pool = _define_own("pool", "(Tensor x, SymInt[] kernel, SymInt[] stride, str reduction) -> Tensor", _pool_results)
_PLAIN_POOLING = {"padding": 0, "dilation": 1, "ceil_mode": False, "return_indices": False}


def _pooling(function: Callable[..., Any], rank: int, reduction: str) -> Callable[..., Any]:
    """For a window of a dynamic size, as in `avg_pool2d(x, x.shape[2:])`."""

    def each_axis(sizes: Any) -> list[Any]:
        listed = list(sizes) if isinstance(sizes, list | tuple) else [sizes]
        return listed * rank if len(listed) == 1 else listed

    def pool(input: torch.Tensor, kernel_size: Any, stride: Any = None, *args: Any, **options: Any) -> Any:
        kernel, steps = each_axis(kernel_size), each_axis(() if stride is None else stride)
        is_plain = not args and all(x == _PLAIN_POOLING.get(name) for name, x in options.items())
        if is_plain and any(isinstance(x, torch.SymInt) for x in kernel + steps):
            return _pool(input, kernel, steps or kernel, reduction)
        return function(input, kernel_size, steps, *args, **options)

    return pool


def _max_pool1d(
    input: torch.Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> torch.Tensor:
    """The variant without indices fixes the length."""
    return torch.max_pool1d_with_indices(input, kernel_size, stride or (), padding, dilation, ceil_mode)[0]


def _assert(condition: Any, message: str) -> None:
    """A check on a tensor's contents is taken to pass."""
    if not isinstance(condition, torch.Tensor):
        operators.assertion(condition, message)


REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    **EQUIVALENTS,
    **{function: functools.partial(_recurrent, function) for function in _RECURRENT},
    operators.pack_padded_sequence: _pack_padded_sequence,
    operators.pad_packed_sequence: _pad_packed_sequence,
    operators.pad_sequence: _pad_sequence,
    operators.assertion: _assert,
    torch.hann_window: _tabulating(torch.hann_window, periodic=True),
    torch.bartlett_window: _tabulating(torch.bartlett_window, periodic=True),
    torch.blackman_window: _tabulating(torch.blackman_window, periodic=True),
    torch.hamming_window: _tabulating(torch.hamming_window, periodic=True, alpha=0.54, beta=0.46),
    torch.kaiser_window: _tabulating(torch.kaiser_window, periodic=True, beta=12.0),
    torch.fft.fftfreq: _tabulating(torch.fft.fftfreq, d=1.0),
    torch.fft.rfftfreq: _tabulating(torch.fft.rfftfreq, d=1.0),
    torch.linspace: _linspace,
    torch.logspace: _logspace,
    torch.Tensor.__setitem__: _assign,
    torch.istft: _istft,
    torch.Tensor.istft: _istft,
    torch.max_pool1d: _pooling(_max_pool1d, 1, "aten::amax"),
    functional.max_pool1d: _pooling(_max_pool1d, 1, "aten::amax"),
    functional.max_pool2d: _pooling(functional.max_pool2d, 2, "aten::amax"),
    functional.max_pool3d: _pooling(functional.max_pool3d, 3, "aten::amax"),
    functional.avg_pool1d: _pooling(functional.avg_pool1d, 1, "aten::mean.dim"),
    functional.avg_pool2d: _pooling(functional.avg_pool2d, 2, "aten::mean.dim"),
    functional.avg_pool3d: _pooling(functional.avg_pool3d, 3, "aten::mean.dim"),
    torch.Tensor.data.__get__: torch.Tensor.detach,  # type: ignore[attr-defined]
}


@contextlib.contextmanager
def packed_batches_unchecked(model: torch.nn.Module) -> Iterator[None]:
    """A recurrent layer checks its state against the contents of a packed batch, which a capture does not have."""

    def check(layer: Any, x: Any, hidden: Any, counts: Any) -> None:
        if counts is None:
            type(layer).check_forward_args(layer, x, hidden, counts)

    with contextlib.ExitStack() as undo:
        for layer in model.modules():
            if isinstance(layer, torch.nn.RNNBase):
                vars(layer)["check_forward_args"] = functools.partial(check, layer)
                undo.callback(vars(layer).pop, "check_forward_args", None)
        yield
