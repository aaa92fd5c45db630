"""Inputs of uneven lengths and signals: packed batches, bags, groups of rows and spectra."""

import pytest
import torch
from torch import nn, randn, tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from tests.exporter.helpers import Function, check, refused

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")


class Packed(nn.Module):
    def __init__(self, layer, ordered):
        super().__init__()
        self.layer, self.ordered = layer, ordered

    def forward(self, x, lengths):
        output, state = self.layer(pack_padded_sequence(x, lengths, True, self.ordered))
        return (
            pad_packed_sequence(output, True),
            pad_packed_sequence(output, False, -1.0, x.size(1)),
            output.data,
            state,
        )


CAPTURES = {"eager": lambda model, _: model, "traced": torch.jit.trace, "scripted": lambda m, _: torch.jit.script(m)}


@pytest.mark.parametrize("capture", CAPTURES)
@pytest.mark.parametrize(("kind", "ordered"), [(nn.LSTM, False), (nn.GRU, True), (nn.RNN, False)])
def test_packed_batches(kind, ordered, capture):
    def batch(steps, *lengths):
        return randn(len(lengths), steps, 4), tensor(sorted(lengths, reverse=True) if ordered else lengths)

    example = batch(6, 4, 6, 2)
    model = CAPTURES[capture](Packed(kind(4, 3, 2, bidirectional=True), ordered).eval(), example)
    check(model, example, batch(9, 7), batch(3, 1, 2), batch(1, 1), dynamic=[[0, 1], [0]], verify=True)


def test_a_packed_batch_of_static_size():
    model, x = Packed(nn.LSTM(4, 3), False).eval(), randn(3, 6, 4)
    check(model, (x, tensor([4, 6, 2])), (x, tensor([1, 2, 3])), opset_version=11, verify=True)
    refused(Packed(nn.LSTM(4, 3, proj_size=2), False), (x, tensor([4, 6, 2])), "unsupported-variant", "projection")


@pytest.mark.parametrize(("batch_first", "side"), [(True, "left"), (False, "right")])
def test_pad_sequence(batch_first, side):
    example, other = (randn(2, 3), randn(4, 3)), (randn(5, 3), randn(1, 3))
    check(lambda *parts: pad_sequence(parts, batch_first, 7, side), example, other, dynamic=[[0], [0]])


@pytest.mark.parametrize("last", [False, True])
def test_verification_keeps_offsets_in_order(last):
    model = nn.EmbeddingBag(9, 3, include_last_offset=last)
    example, other = (tensor([1, 2, 3, 4, 5]), tensor([0, 2, 5])), (tensor([2, 7]), tensor([0, 2]))
    check(model, example, other, dynamic=[[0], [0]], verify=True)


def test_one_hot_counts_its_classes():
    check(F.one_hot, tensor([0, 2]), tensor([5, 1]))


def test_rows_in_groups():
    example, other = ((randn(6, 8), randn(3, 8, 8), tensor(ends).int()) for ends in ([1, 4, 6], [0, 6, 6]))
    check(torch.jit.trace(Function(torch._grouped_mm), example), example, other)


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(
    "settings", [{}, {"win_length": 12, "normalized": True}, {"center": False}, {"onesided": False}]
)
def test_a_spectrum_and_its_inverse(settings, traced):
    def filtered(x):
        window = torch.hamming_window(settings.get("win_length", 16))
        z = torch.stft(x, 16, 4, window=window, return_complex=True, **settings)
        z = z * z.abs().sigmoid() / z.shape[-1]
        return [torch.istft(z, 16, 4, window=window, length=length, **settings) for length in (None, x.shape[1], 30)]

    model = torch.jit.trace(Function(filtered), randn(2, 40)) if traced else filtered
    check(model, randn(2, 40), randn(1, 75), dynamic=[[0, 1]])


def test_complex_weights_and_arithmetic():
    class Spectral(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.Parameter(randn(4, 4, dtype=torch.cfloat))
            self.turns = torch.polar(torch.ones(16, 4), randn(16, 4))

        def forward(self, x):
            z = torch.fft.fft(x) * self.turns[: x.shape[0]]
            z = torch.einsum("lx,xy->ly", z, self.mix) + z @ self.mix.mT
            z = F.pad(torch.stack([z, z**2]).sum(0), (1, 1), value=2.0).mean(1, keepdim=True)
            low = torch.zeros(x.shape[0], 3, dtype=torch.cfloat)
            low[:, :1], low[:, 2] = z, x[:, 0]
            return torch.view_as_real(low.to(torch.complex128))

    proto = check(Spectral(), randn(3, 4), randn(1, 4), dynamic=[[0]], verify=True, atol=1e-3)
    assert list(proto.graph.initializer[0].dims) == [4, 4, 2]


def test_a_traced_rotation():
    def rotated(x):
        turns = torch.polar(torch.ones_like(x[:, :2]), x[:, :2])
        return torch.view_as_real(torch.view_as_complex(x.reshape(-1, 2, 2)) * turns).flatten(1)

    check(torch.jit.trace(Function(rotated), randn(3, 4)), randn(3, 4), randn(1, 4), dynamic=[[0]])
