"""What is assumed of dispatch modes."""

import pytest
import torch

from trueup_onnx.torch_internals.dispatch import Intercepting

pytestmark = pytest.mark.filterwarnings("ignore")


def operators(function, *args):
    seen = []
    with torch.no_grad(), Intercepting(lambda op, args, kwargs: seen.append(str(op)) or op(*args, **kwargs)):
        function(*args)
    return seen


def best(x: torch.Tensor):
    return x.argsort()[0].item()


@pytest.mark.parametrize("prepare", [lambda function: function, torch.jit.script])
def test_eager_and_scripted_operators_are_seen(prepare):
    seen = operators(prepare(best), torch.ones(2))
    assert (seen[0].startswith("aten.sort."), seen[-1]) == (True, "aten._local_scalar_dense.default")


def test_the_fast_path_stays_on():
    layer = torch.nn.TransformerEncoderLayer(4, 2, 4, batch_first=True).eval()
    assert operators(layer, torch.ones(1, 2, 4)) == ["aten._transformer_encoder_layer_fwd.default"]


def test_torch_cond_runs():
    assert "cond" in operators(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), torch.ones(2))
