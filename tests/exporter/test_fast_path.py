"""Transformer layers are exported as they run in inference, where PyTorch takes its fast path."""

import pytest
import torch
from torch import nn

from tests.exporter.helpers import check

pytestmark = pytest.mark.filterwarnings("ignore:.*nested.tensor")


class Padded(nn.Module):
    def __init__(self, heads=2, **options):
        super().__init__()
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(6, heads, 8, batch_first=True), 2, **options)
        for weight in self.parameters():
            nn.init.normal_(weight, std=0.5)

    def forward(self, x, padding):
        return self.encoder(x, src_key_padding_mask=padding)


def batch(*rows):
    padding = torch.tensor([[mark == "-" for mark in row] for row in rows])
    return torch.randn(*padding.shape, 6), padding


BATCHES = batch("xx--", "xxxx"), batch("x--", "xx-", "x--"), batch("-xxx-", "xx---"), batch("x-x", "xxx")


@pytest.mark.parametrize("options", [{}, {"norm": nn.LayerNorm(6)}, {"enable_nested_tensor": False}, {"heads": 3}])
def test_a_padded_encoder(options):
    check(Padded(**options).eval(), *BATCHES, dynamic=[[0, 1], [0, 1]], verify=True, atol=1e-4)


def test_an_encoder_that_does_not_check_its_mask():
    check(Padded(mask_check=False).eval(), *BATCHES[:2], BATCHES[3], dynamic=[[0, 1], [0, 1]], atol=1e-4)


@pytest.mark.parametrize("heads", [2, 3])
def test_a_float_mask(heads):
    layer = nn.TransformerEncoderLayer(6, heads, 8, batch_first=True).eval()
    args = torch.randn(2, 4, 6), torch.randn(4, 4).triu(1)
    check(layer, args, verify=True)
    check(layer, args)
    check(nn.TransformerEncoder(layer, 2, enable_nested_tensor=False).eval(), args, verify=True)


def test_the_users_switch_is_followed_and_kept():
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        check(Padded().eval(), BATCHES[0], verify=True, atol=1e-4)
        assert not torch.backends.mha.get_fastpath_enabled()
    finally:
        torch.backends.mha.set_fastpath_enabled(True)
