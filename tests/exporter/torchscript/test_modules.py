"""Scripted and traced modules: weights, attributes, files, real architectures and refusals."""

import enum
from typing import Optional

import pytest
import torch
from torch import Tensor, nn
from torch.nn import functional

import trueup_onnx
from tests.exporter.helpers import Function, check, export, op_types, refused
from tests.exporter.torchscript.inputs import rows, signs


def saved_and_loaded(model, folder):
    model.save(folder / "model.pt")
    return torch.jit.load(folder / "model.pt")


class Unsorted(nn.Module):
    def __init__(self):
        super().__init__()
        self.zeta = nn.Parameter(torch.randn(4))
        self.register_buffer("mid", torch.randn(4))
        self.blocks = nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4, bias=False)])
        self.blocks[1].weight = self.blocks[0].weight
        self.unused = nn.Parameter(torch.randn(4))

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x * self.mid + self.zeta


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("loaded", [False, True])
def test_initializers_have_the_models_names_and_the_inputs_order(traced, loaded, tmp_path):
    model = torch.jit.trace(Unsorted(), torch.randn(2, 4)) if traced else torch.jit.script(Unsorted())
    model = saved_and_loaded(model, tmp_path) if loaded else model
    graph = check(model, *rows(), dynamic=[[0]], keep_initializers_as_inputs=True).graph
    assert [x.name for x in graph.initializer] == ["zeta", "mid", "blocks.0.weight", "blocks.0.bias"]
    assert [x.name for x in graph.input[1:]] == [x.name for x in graph.initializer]


def test_python_numbers_keep_their_promotion_in_a_loaded_trace(tmp_path):
    x = torch.arange(4, dtype=torch.int32)
    traced = torch.jit.trace(Function(lambda x: (x * 2.5, x + 1, x // 2, 1 - x, x.half() / 3, x.sum() * 2)), x)
    check(traced, x, x - 7)
    check(saved_and_loaded(traced, tmp_path), x, x - 7)


class Mode(enum.Enum):
    SUM = 1
    MEAN = 2


class Accumulator:
    def __init__(self, total: Tensor):
        self.total = total
        self.count = 0

    def add(self, x: Tensor):
        self.total = self.total + x
        self.count += 1


class Configured(nn.Module):
    sizes: list[int]
    names: dict[str, float]
    missing: Optional[Tensor]  # noqa: UP045

    def __init__(self):
        super().__init__()
        self.sizes, self.names, self.missing, self.mode, self.kind = [2, 2], {"a": 0.5}, None, Mode.MEAN, "relu"
        self.plain = torch.randn(4)
        self.heads = nn.ModuleDict({"first": nn.Linear(4, 4), "second": nn.Dropout()})
        self.register_buffer("enabled", torch.tensor(True))

    def forward(self, x):
        accumulator = Accumulator(self.plain)
        for row in x:
            accumulator.add(row)
        y = accumulator.total / accumulator.count if self.mode == Mode.MEAN else accumulator.total
        for name, head in self.heads.items():
            y = head(y) * self.names.get(name[:1], 2.0)
        with torch.no_grad():
            if self.kind.startswith("re") and self.missing is None and bool(self.enabled):
                y = torch.jit.wait(torch.jit.fork(functional.relu, y))
        return y.view(self.sizes)


def test_attributes_classes_and_enums(tmp_path):
    model = torch.jit.script(Configured().eval())
    assert "If" not in op_types(check(model, *rows(), dynamic=[[0]]))
    check(saved_and_loaded(model, tmp_path), *rows(), dynamic=[[0]])


class Stateful(nn.Module):
    def __init__(self, use: str):
        super().__init__()
        self.use, self.calls, self.last = use, 0, torch.zeros(4)
        self.register_buffer("total", torch.zeros(4))
        self.register_buffer("scratch", torch.zeros(4))

    def forward(self, x):
        before = self.last
        self.calls += 1
        self.total += x[0]
        self.scratch.copy_(x[-1])
        self.last = x[0] * 2
        if self.use == "calls":
            return x * self.calls
        if self.use == "total":
            return x * self.total
        return x + (before if self.use == "last" else self.last + self.scratch)


def test_state_that_is_set_before_it_is_read():
    model = torch.jit.script(Stateful(""))
    trueup_onnx.export(model, (torch.randn(3, 4),))
    assert model.calls == 0
    torch.testing.assert_close([model.last, model.total, model.scratch], [torch.zeros(4)] * 3)
    check(model, *signs())


@pytest.mark.parametrize("name", ["calls", "total", "last"])
def test_state_from_the_last_call_is_refused(name):
    refused(torch.jit.script(Stateful(name)), torch.randn(3, 4), "unsupported-mutation", match=f"changes {name}")


def test_a_module_in_training_mode_is_exported_for_evaluation():
    model = torch.jit.script(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout()))
    assert "Dropout" not in op_types(export(model, torch.randn(3, 4), verify=True))
    assert model.training


def test_scripted_hooks():
    def before(module, inputs: tuple[Tensor]) -> Tensor:
        return inputs[0] + 1

    def after(module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return output * inputs[0]

    model = nn.Sequential(nn.Linear(4, 4))
    model.register_forward_pre_hook(before)
    model.register_forward_hook(after)
    check(torch.jit.script(model), *signs())


class Failing(nn.Module):
    def forward(self, x):
        y = torch.linalg.eigvalsh(x)
        return y + torch.linalg.svdvals(x)


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("loaded", [False, True])
def test_refusals_name_every_operator_with_its_module_and_line(traced, loaded, tmp_path):
    model = nn.Sequential(nn.ReLU(), nn.Sequential(Failing()))
    model = torch.jit.trace(model, torch.eye(3)) if traced else torch.jit.script(model)
    with pytest.raises(trueup_onnx.ExportError) as caught:
        export(saved_and_loaded(model, tmp_path) if loaded else model, torch.eye(3))
    first, second = caught.value.diagnostics
    assert (first.name, first.symbol, first.path) == ("aten::linalg_eigvalsh", "1.0", __file__)
    assert "eigvalsh(x)" in first.source_line
    assert "svdvals(x)" in second.source_line


def test_an_operator_that_no_output_needs_is_not_refused():
    @torch.jit.script
    def model(x):
        assert bool(torch.linalg.eigvalsh(x).min() > -1e9)
        return x + 1

    check(model, torch.eye(3))


def test_arguments_that_do_not_fit_are_refused():
    model = torch.jit.script(Unsorted())
    refused(model, torch.randn(2, 5), "capture-failed", match="fails on the example")
    refused(model, ([torch.randn(2, 4)],), "capture-failed", match="does not fit its type")


def test_aten_fallback():
    with pytest.warns(trueup_onnx.ExportWarning):
        proto = export(
            torch.jit.trace(lambda x: torch.linalg.matrix_exp(x).relu(), torch.eye(3)), torch.eye(3), aten_fallback=True
        )
    assert op_types(proto) == ["ATen", "Relu"]


ARCHITECTURES = {
    "encoder": (lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2), (8,)),
    "lstm": (lambda: nn.Sequential(nn.LSTM(8, 4, 2, batch_first=True, bidirectional=True)), (8,)),
    "gru": (lambda: nn.Sequential(nn.GRU(8, 4)), (8,)),
}


@pytest.mark.parametrize("name", ARCHITECTURES)
@pytest.mark.parametrize("traced", [False, True])
def test_sequence_models(name, traced):
    build, shape = ARCHITECTURES[name]
    example, other = torch.randn(2, 5, *shape), torch.randn(3, 7, *shape)
    with torch.no_grad():
        model = torch.jit.trace(build().eval(), example) if traced else torch.jit.script(build().eval())
    check(model, example, other, dynamic=[[0, 1]])


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("opset", [11, 20])
def test_a_convolutional_model(traced, opset):
    layers = [
        nn.Conv2d(3, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Upsample(scale_factor=2.0),
    ]
    model = nn.Sequential(*layers, nn.GroupNorm(2, 4), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)).eval()
    example = torch.randn(2, 3, 8, 8)
    model = torch.jit.trace(model, example) if traced else torch.jit.script(model)
    check(model, example, torch.randn(1, 3, 11, 14), dynamic=[[0, 2, 3]], opset_version=opset)


class BeamSearch(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.cell, self.out = nn.Embedding(9, 6), nn.GRUCell(6, 6), nn.Linear(6, 9)

    def forward(self, memory, width: int, limit: int):
        hidden = memory.mean(0, keepdim=True)
        tokens = torch.ones(1, 1, dtype=torch.long)
        scores = torch.zeros(1)
        for _ in range(limit):
            hidden = self.cell(self.embed(tokens[:, -1]), hidden)
            hidden = hidden + torch.softmax(hidden @ memory.t(), -1) @ memory
            totals = scores.unsqueeze(1) + functional.log_softmax(self.out(hidden), dim=-1)
            scores, best = totals.view(-1).topk(width)
            beams = torch.div(best, 9, rounding_mode="floor")
            tokens = torch.cat([tokens[beams], (best % 9).unsqueeze(1)], dim=1)
            hidden = hidden.index_select(0, beams)
            if bool((tokens[:, -1] == 0).any()):
                break
        return tokens, scores


def test_beam_search():
    inputs = [(torch.randn(length, 6), width, limit) for length, width, limit in [(4, 2, 5), (7, 3, 9), (2, 1, 0)]]
    check(torch.jit.script(BeamSearch()), *inputs, dynamic=[[0], [], []])


def suppress(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    order = scores.argsort(descending=True)
    keep: list[int] = []
    while order.numel() > 0:
        best, rest = int(order[0]), order[1:]
        keep.append(best)
        sides = torch.min(boxes[best, 2:], boxes[rest, 2:]) - torch.max(boxes[best, :2], boxes[rest, :2])
        shared = sides.clamp(min=0).prod(1)
        order = rest[shared / (areas[best] + areas[rest] - shared) <= threshold]
    return torch.tensor(keep, dtype=torch.long)


def test_detection():
    @torch.jit.script
    def model(corners, logits):
        results: list[dict[str, Tensor]] = []
        for image in range(corners.size(0)):
            scores, labels = logits[image].softmax(-1).max(-1)
            chosen = torch.where(scores > 0.5)[0]
            boxes = corners[image][chosen]
            boxes[:, 2:] += boxes[:, :2]
            boxes[:, 0::2].clamp_(max=1.5)
            keep = suppress(boxes, scores[chosen], 0.2)
            results.append({"boxes": boxes[keep], "labels": labels[chosen][keep]})
        return results

    inputs = [(torch.rand(2, count, 4), torch.randn(2, count, 3) * gain) for count, gain in [(9, 2), (20, 3), (4, 0)]]
    check(model, *inputs, dynamic=[[1], [1]])


class Fused(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options)

    def forward(self, x, padding, causal):
        attended, weights = self.layer.self_attn(x, x, x, key_padding_mask=padding)
        both = self.layer(x, causal, padding)
        return attended, weights, both, self.layer(x, causal), self.layer(x, src_key_padding_mask=padding)


@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}], ids=["plain", "norm first"])
@pytest.mark.parametrize("traced", [False, True])
def test_fused_transformer_kernels_with_masks(options, traced):
    def inputs(batch, length):
        padding = torch.arange(length) > torch.arange(1, batch + 1)[:, None]
        return torch.randn(batch, length, 8), padding, torch.ones(length, length, dtype=torch.bool).triu(1)

    with torch.no_grad():
        model = Fused(**options).eval()
        model = torch.jit.trace(model, inputs(2, 5)) if traced else torch.jit.script(model)
    check(model, inputs(2, 5), inputs(3, 7), dynamic=[[0, 1], [0, 1], [0, 1]])


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="PyTorch has no MKLDNN here")
def test_a_module_in_mkldnns_layout_is_refused():
    with torch.jit.optimized_execution(True):
        model = torch.jit.optimize_for_inference(torch.jit.script(nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()).eval()))
    refused(model, torch.randn(1, 3, 8, 8), "unsupported-variant", "optimize_for_inference")


class Lazy(nn.Module):
    table: torch.Tensor | None

    def __init__(self, accumulates):
        super().__init__()
        self.table, self.anchors, self.accumulates = None, [torch.ones(4)], accumulates

    def forward(self, x):
        self.anchors = [anchor.to(x.dtype) for anchor in self.anchors]
        table = self.table
        if table is None:
            table = torch.arange(4.0)
        self.table = table + 1 if self.accumulates else table
        return x * table + self.anchors[0]


def test_a_cache_is_filled_on_each_call_but_state_is_refused():
    model = torch.jit.script(Lazy(accumulates=False))
    export(model, torch.randn(4), verify=True)
    assert model.table is None
    check(model, torch.randn(4))
    refused(torch.jit.script(Lazy(accumulates=True)), torch.randn(4), "unsupported-mutation", match="table")


def of_either_rank(x: torch.Tensor):
    if x.size(0) > 2:
        x = x.reshape(x.size(0), -1, 2)
    first, rest = x.split([1, x.size(0) - 1], 0)
    return torch.stack([rest[..., 0::2], -rest[..., 1::2]], x.dim())[:, 1:].reshape(-1), first.reshape(-1)


def test_a_tensor_whose_rank_depends_on_the_path_is_split_sliced_and_stacked():
    check(torch.jit.script(of_either_rank), *(torch.randn(n, 4) for n in (3, 2, 1, 5)), dynamic=[[0]])
