"""Autocast, training mode, writes that carry no state, `out=`, and the advice for models that cannot be captured."""

import copy

import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import trueup_onnx
from tests.exporter.helpers import check, export, op_types, refused, run

HALF = {"rtol": 1e-2, "atol": 1e-2}
X, LONGER = torch.linspace(-1, 2, 12).reshape(3, 4), torch.linspace(1, -3, 20).reshape(5, 4)


class Net(nn.Module):
    def __init__(self, function):
        super().__init__()
        torch.manual_seed(0)
        self.function, self.layer, self.norm, self.gru = function, nn.Linear(4, 4), nn.BatchNorm1d(4), nn.GRU(4, 4)
        self.register_buffer("mask", torch.tensor([1.0, 0, 1, 0]))
        self.table = torch.arange(4.0).double()
        self.eval()

    def forward(self, x):
        return self.function(self, x)


def half():
    return torch.autocast("cpu", dtype=torch.float16)


def full_precision_inside(m, x):
    with torch.autocast("cpu", enabled=False):
        exact = m.layer(x)
    return exact, m.layer(exact)


def branching(m, x):
    return m.layer(x * 2) if x.sum() > 0 else m.layer(x)


UNDER_AUTOCAST = {
    "lowered": lambda m, x: (m.layer(x) @ x.T, F.scaled_dot_product_attention(x[None], m.layer(x)[None], x[None])),
    "raised": lambda m, x: (F.mse_loss(m.layer(x), x), m.layer(x).prod(1)),
    "promoted": lambda m, x: torch.cat([m.layer(x), x]),
    "inside a composite": lambda m, x: torch.einsum("ab,cb->ac", x, x),
    "left alone": lambda m, x: (m.norm(m.layer(x)), m.layer(x) + x, x.double() @ m.table),
    "recurrent": lambda m, x: m.gru(x),
    "cell": lambda m, x: torch.gru_cell(x, x, *m.gru.all_weights[0]),
    "turned off": full_precision_inside,
    "branch": branching,
}


@pytest.mark.parametrize("function", UNDER_AUTOCAST.values(), ids=UNDER_AUTOCAST)
def test_autocast(function):
    check(Net(half()(function)), X, LONGER, dynamic=[[0]], **HALF)
    with half():
        check(Net(function), X, LONGER, dynamic=[[0]], verify=True, **HALF)
        assert torch.is_autocast_enabled("cpu")


def test_autocast_in_an_exported_program():
    model = Net(half()(full_precision_inside))
    torch.testing.assert_close(run(export(torch.export.export(model, (X,)), X), X), list(model(X)), **HALF)


def test_autocast_around_a_recorded_model_is_refused():
    program = torch.export.export(nn.Linear(4, 4), (X,))
    with half():
        refused(program, X, "invalid-argument", "export the eager model")


@pytest.mark.parametrize("momentum", [0.1, None])
def test_training_mode_uses_the_batch_and_leaves_the_model_alone(momentum):
    model = Net(lambda m, x: m.norm(m.layer(x)))
    model.norm.momentum = momentum
    before = copy.deepcopy(model)
    proto = export(model, X, dynamic=[[0]], training=torch.onnx.TrainingMode.TRAINING, verify=True)
    assert not model.norm.training and model.norm.momentum == momentum
    torch.testing.assert_close(model.state_dict(), before.state_dict())
    torch.testing.assert_close(run(proto, LONGER), [before.train()(LONGER)], rtol=1e-4, atol=1e-4)


def test_training_mode_draws_slopes():
    x = torch.tensor([-1.0, 2]).repeat(200, 1)
    (result,) = run(export(nn.RReLU(0.2, 0.4), x, training="TRAINING", verify=True), x)
    assert (result[:, 1] == 2).all()
    assert -0.4001 < result[:, 0].min() < -0.35 and -0.25 < result[:, 0].max() < -0.1999


def test_training_mode_drops_elements_and_channels():
    assert "Dropout" in op_types(export(nn.Dropout().eval(), X, training="TRAINING"))
    ones = torch.ones(8, 16, 2, 2)
    (dropped,) = run(export(nn.Dropout2d().eval(), ones, training="TRAINING"), ones)
    assert set(dropped.sum((2, 3)).flatten().tolist()) == {0, 8}


@pytest.mark.parametrize("dynamic", [None, [[0]]])
@pytest.mark.parametrize("dropout", [F.dropout, F.dropout2d])
def test_dropout_survives_the_runtimes_optimizer(dropout, dynamic):
    ones = torch.ones(8, 16, 1, 1)
    proto = export(lambda x: dropout(x + 1) - dropout(x + 1), ones, dynamic=dynamic, training="TRAINING")
    session = onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"])
    first, second = (session.run(None, {proto.graph.input[0].name: ones.numpy()})[0] for _ in range(2))
    assert set(first.flat) == {-4, 0, 4} and (first != second).any()


def recast(m, x):
    m.table, m.mask = m.table.to(x.dtype), m.mask.to(x.device)
    return x * m.table + m.mask


def recast_data(m, x):
    m.table.data, m.mask.data = m.table.data.double(), m.mask.data.double()
    return x * m.table + m.mask


def masked_in_place(m, x):
    m.layer.weight.data *= m.mask
    return m.layer(x)


def masked_by_assignment(m, x):
    m.layer.weight.data = m.layer.weight.data * m.mask
    return m.layer(x)


def swapped_and_put_back(m, x):
    old = m.layer.weight.data
    m.layer.weight.data = old * 2
    doubled = m.layer(x)
    m.layer.weight.data = old
    return doubled, m.layer(x)


STATELESS = {
    "to": lambda m, x: m.to(x.dtype).to(x.device).gru(m.layer(x)),
    "double": lambda m, x: m.layer.double()(x.double()),
    "recast": recast,
    "recast data": recast_data,
    "freeze": lambda m, x: m.requires_grad_(False).layer(x),
    "copy": lambda m, x: x + m.mask.copy_(m.mask),
    "clamp": lambda m, x: x @ m.layer.weight.data.clamp_(-0.1, 0.1),
    "mask": masked_in_place,
    "assign": masked_by_assignment,
    "swap": swapped_and_put_back,
}


@pytest.mark.parametrize("function", STATELESS.values(), ids=STATELESS)
def test_write_that_carries_no_state(function):
    model = Net(function)
    proto = export(model, X, dynamic=[[0]], verify=True)
    torch.testing.assert_close(model.state_dict(), Net(function).state_dict())
    assert model.layer.weight.requires_grad
    assert proto == check(model, X, LONGER, dynamic=[[0]])


def doubled_by_assignment(m, x):
    m.layer.weight.data = m.layer.weight.data * 2
    return m.layer(x)


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: x + m.mask.mul_(2),
        lambda m, x: (x + m.mask, m.mask.zero_())[0],
        lambda m, x: x + m.mask.add_(x[0] - X[0]),  # changes nothing for the example only
        lambda m, x: x + m.mask.add_(m.norm.running_mean) + 0 * m.norm.running_mean.add_(1),
        doubled_by_assignment,
    ],
)
def test_write_that_carries_state_is_refused(function):
    refused(Net(function), X, "unsupported-mutation", "each call changes")


def into_a_view(x):
    wide = x.new_zeros(x.shape[0], 8)
    torch.sigmoid(x, out=wide[:, :4])
    return wide


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.add(x, 1, out=torch.empty_like(x)),
        lambda x: torch.matmul(x, x.T, out=torch.empty(0)),
        lambda x: torch.cat([x, x], out=torch.empty(0)),
        lambda x: tuple(torch.max(x, 1, out=(torch.empty(0), torch.empty(0, dtype=torch.int64)))),
        lambda x: torch.mul(x, x, out=torch.empty_like(x, dtype=torch.float64)),
        lambda x: torch.gt(x, 0, out=torch.empty_like(x)),
        lambda x: torch.sum(x, 0, out=torch.empty(0, dtype=torch.float64)),
        into_a_view,
    ],
)
def test_out(function):
    check(function, X, LONGER, dynamic=[[0]])


def by_grad(m, x):
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        return torch.autograd.grad(m.layer(x).tanh().sum(), x)[0]


def by_backward(m, x):
    x = x.detach().requires_grad_()
    m.layer(x).tanh().sum().backward()
    return x.grad


@pytest.mark.parametrize(("function", "line"), [(by_grad, "autograd.grad("), (by_backward, ".backward()")])
def test_gradients_are_refused_with_advice_that_works(function, line):
    model = Net(function)
    finding = refused(model, X, "capture-failed", "computes gradients")
    assert line in finding.source_line and "make_fx(model)(*args)" in finding.help
    assert model.layer.weight.grad is None
    proto = export(make_fx(model)(X), X, verify=True)
    torch.testing.assert_close(run(proto, -X), [model(-X)])


def test_offloaded_weights_are_named():
    model = Net(lambda m, x: m.layer(x))
    stored = {name: x.numpy() for name, x in model.layer.state_dict().items()}

    def load(layer, args):
        layer.load_state_dict({name: torch.from_numpy(x) for name, x in stored.items()}, assign=True)
        assert layer.weight.detach().numpy().any()

    model.layer.to("meta").register_forward_pre_hook(load)
    finding = refused(model, X, "capture-failed", "layer.weight is offloaded")
    assert finding.path == __file__ and "load the whole model" in finding.help
    assert model.layer.weight.is_meta


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda m, x: torch.from_numpy(x.numpy() * 2), "the model runs, but a capture"),
        (lambda m, x: x.view(5) if torch.onnx.is_in_onnx_export() else x, "the model runs, but fails where"),
        (lambda m, x: m.layer(x[:, :2]), "check that model(*args, **kwargs) runs"),
    ],
)
def test_only_a_model_that_fails_is_said_to(function, advice):
    with pytest.raises(trueup_onnx.ExportError) as caught:
        export(Net(function), X)
    assert caught.value.diagnostics[0].help.startswith(advice) and caught.value.__cause__
