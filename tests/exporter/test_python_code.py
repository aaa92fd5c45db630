"""The Python that people write around their operators: objects, hooks, checks, and arithmetic and branches on sizes."""

import dataclasses
import math
import types

import pytest
import torch
from torch import nn, randn
from torch.nn import functional as F

import trueup_onnx
from tests.exporter.helpers import Function, check, export, refused, run

pytestmark = pytest.mark.filterwarnings("error::trueup_onnx.ExportWarning")


@dataclasses.dataclass(frozen=True, slots=True)
class Batch:
    values: torch.Tensor
    scale: int


class Cache:
    def __init__(self, keys):
        self.layers = [types.SimpleNamespace(keys=keys, kind="full")]


def test_dataclasses_go_in_and_out():
    proto = export(
        lambda batch: Batch(batch.values * batch.scale, batch.values.shape[0]),
        Batch(randn(3), 2),
        dynamic=[[0]],
        verify=True,
    )
    assert [output.name for output in proto.graph.output] == ["values", "scale"]
    torch.testing.assert_close(run(proto, (torch.ones(4),)), [torch.full([4], 2.0), torch.tensor(4)])


def test_a_cache_object_goes_in_and_out_and_is_left_unchanged():
    class Step(nn.Module):
        def forward(self, x, cache):
            cache.layers[0].keys = torch.cat([cache.layers[0].keys, x])
            return cache

    cache = Cache(randn(3))
    proto = export(Step(), (randn(2), cache), dynamic_axes={"cache_layers_0_keys": [0]}, verify=True)
    assert cache.layers[0].keys.shape == (3,)
    assert run(proto, (torch.ones(2), torch.zeros(1)))[0].tolist() == [0, 1, 1]


def test_an_object_that_counts_or_holds_itself_is_refused():
    def step(cache):
        cache.seen += 1
        return cache.layers[0].keys * cache.seen

    cache = Cache(randn(3))
    cache.seen = 3
    refused(step, cache, "invalid-argument", "Cache.seen")
    cache.layers.append(cache)
    refused(step, cache, "invalid-argument", "also itself")


def test_hooks_that_a_first_call_installs_are_not_left_behind():
    class Collecting(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.hooked = nn.Tanh(), False

        def forward(self, x):
            if not self.hooked:
                self.layer.register_forward_hook(lambda module, args, result: result * 2)
                self.hooked = True
            return self.layer(x)

    model, x = Collecting(), randn(3)
    check(model, x, verify=True)
    torch.testing.assert_close(model(x), x.tanh() * 2)


@pytest.mark.parametrize("start", [0, torch.zeros(3), None])
def test_state_in_a_plain_attribute_is_refused_without_verification_too(start):
    class Summing(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = start

        def forward(self, x):
            self.total = x if self.total is None else self.total + 1
            return x * self.total

    refused(Summing(), randn(3), "unsupported-mutation", "total")


def test_checks_on_contents_are_taken_to_pass():
    def checked(x):
        assert not x.isnan().any(), "NaN"
        if (x > 100).any() or (x < -100).any():
            raise ValueError("out of range")
        return torch.distributions.Normal(x, x.exp()).log_prob(x.data * 2)

    check(checked, randn(3), randn(1), dynamic=[[0]], verify=True)


def test_a_check_whose_error_is_handled_is_a_branch():
    def positive(x):
        assert (x > 0).all()
        return x

    def handling(x):
        try:
            return positive(x)
        except AssertionError:
            return -x

    class Halving:
        def __init__(self, x):
            self.x = x

        def __next__(self):
            if self.x.max() < 1:
                raise StopIteration
            return self.x / 2

    check(handling, torch.ones(3), -torch.ones(3))
    check(lambda x: next(Halving(x), x), torch.ones(3), torch.full([3], 0.5))


def test_builtins_keep_a_size_dynamic():
    def scaled(x):
        count = int(x.shape[1] * 0.5)
        assert isinstance(count, int)
        return x.view(len(x), -1)[:, :count] / math.sqrt(x.shape[1]) + float(len(x)) * math.log(x.shape[1], 3)

    check(scaled, randn(2, 6), randn(1, 9), randn(5, 2), dynamic=[[0, 1]], verify=True)
    assert not {"len", "int", "float"} & globals().keys()
    assert isinstance(math, types.ModuleType)


def test_an_example_that_takes_a_shortcut_gives_the_general_file():
    def positioned(x):
        table = torch.arange(16.0).view(1, 1, 4, 4)
        patches = F.avg_pool2d(x, 8)
        if patches.shape[2] * patches.shape[3] != 16 or x.shape[2] != x.shape[3]:
            table = F.interpolate(table, patches.shape[2:], mode="bilinear")
        return patches.flatten(2) + table.flatten(2)

    check(positioned, randn(1, 1, 32, 32), randn(1, 1, 48, 24), randn(1, 1, 16, 64), dynamic=[[2, 3]], verify=True)


def test_a_branch_on_two_sizes_being_equal_is_noticed():
    def square(x):
        return x * 2 if x.shape[0] == x.shape[1] else x

    check(square, randn(3, 3), randn(2, 4), randn(4, 4), dynamic=[[0, 1]])
    check(square, randn(3, 3), randn(4, 4), dynamic=[{0: "n", 1: "n"}], verify=True)


def test_the_other_side_is_tried_at_a_size_that_the_model_takes():
    def pooled(x):
        y = F.avg_pool1d(x, 8)
        return y if x.shape[1] > 20 else -y

    check(pooled, randn(1, 32), randn(1, 9), dynamic=[[1]], verify=True)


def test_a_check_in_one_of_pytorchs_layers_is_no_restriction():
    check(nn.GroupNorm(2, 2), randn(2, 2, 5), randn(1, 2, 3), dynamic=[[0, 2]])


def test_vmap():
    check(lambda x: torch.vmap(torch.dot)(x, x), randn(3, 4), randn(1, 4), dynamic=[[0]])


def test_a_numpy_argument_is_named():
    refused(Function(torch.sin), randn(2).numpy(), "invalid-argument", "from_numpy")


def test_a_registered_function_may_combine_a_tensor_with_a_dynamic_size():
    with pytest.warns(trueup_onnx.ExportWarning, match="overrides"):
        trueup_onnx.register_symbolic("aten::mul", lambda g, x, other: g.op("Mul", x, other))
    try:
        check(lambda x: x * x.shape[0], randn(3), randn(5), dynamic=[[0]])
    finally:
        trueup_onnx.unregister_symbolic("aten::mul")


def test_a_size_from_a_tensors_contents():
    def leading(x):
        torch._assert(x.max() < 100, "too large")
        return x[: int((x > 0).sum())] * float(x.max())

    check(leading, torch.tensor([1.0, -1, 2]), torch.tensor([-1.0, -1, 3]), verify=True)


def test_a_transformer_with_a_causal_mask():
    class Seq2Seq(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Transformer(4, 2, 1, 1, 8, batch_first=True)

        def forward(self, x, mask):
            return self.layers(x, x, tgt_mask=mask)

    example = randn(2, 3, 4), nn.Transformer.generate_square_subsequent_mask(3)
    check(Seq2Seq().eval(), example, (randn(2, 3, 4), randn(3, 3)))


def test_sizes_that_were_named_apart_may_broadcast():
    example, names = (randn(3), randn(3)), [{0: "n"}, {0: "m"}]
    check(lambda x, y: (x + y).mean(0), example, (randn(1), randn(4)), (randn(4), randn(1)), dynamic=names)


def test_a_modules_own_train_method_decides_what_evaluation_is():
    class Switching(nn.Linear):
        factor, merges = 1, False

        def train(self, mode=True):
            self.factor = 1 if mode else 2
            self.weight.data += self.merges
            return super().train(mode)

        def forward(self, x):
            return super().forward(x) * self.factor

    model, x = Switching(2, 2), randn(2)
    torch.testing.assert_close(run(export(model, x), (x,))[0], model(x) * 2)
    assert (model.training, model.factor) == (True, 1)
    model.merges, weight = True, model.weight.detach().clone()
    refused(model, x, "invalid-argument", "model.eval")
    torch.testing.assert_close(model.weight, weight, rtol=0, atol=0)


def test_what_double_star_kwargs_takes_may_be_dynamic():
    class Open(nn.Module):
        def forward(self, x, **extra):
            return x + extra["y"] * extra["scale"]

    model = Open()
    proto = export(model, randn(3), kwargs={"y": randn(3), "scale": 2}, dynamic_axes={"x": [0], "y": [0]}, verify=True)
    assert run(proto, (torch.ones(2), torch.ones(2)))[0].tolist() == [3, 3]
    assert "forward" not in vars(model)
