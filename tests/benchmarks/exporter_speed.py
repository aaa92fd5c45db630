"""Time the exporter, and the files that it writes, beside torch.onnx.

Run `python tests/benchmarks/exporter_speed.py [export|run|traced|depth ...]`. Times are CPU seconds on one thread.
"""

import contextlib
import io
import logging
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import onnxruntime
import torch
import transformers
from torch import nn

import trueup_onnx

WIDTH = 128


class Backbone(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.model = transformers.AutoModel.from_config(config)

    def forward(self, x):
        return self.model(x).last_hidden_state


def language(config, layers=4, **options):
    sizes = {
        "hidden_size": WIDTH,
        "num_hidden_layers": layers,
        "num_attention_heads": 4,
        "intermediate_size": 4 * WIDTH,
    }
    return (
        Backbone(config(vocab_size=1000, use_cache=False, **sizes, **options)),
        torch.randint(3, 999, (2, 48)),
        [0, 1],
    )


def vision(config):
    return Backbone(config), torch.randn(2, 3, 64, 64), [0]


def sequence(module):
    return nn.Sequential(module), torch.randn(2, 48, WIDTH), [0, 1]


def encoder(layers):
    layer = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, batch_first=True)
    return sequence(nn.TransformerEncoder(layer, layers, enable_nested_tensor=False))


MODELS = {
    "bert": lambda: language(transformers.BertConfig),
    "gpt2": lambda: language(transformers.GPT2Config),
    "llama": lambda: language(transformers.LlamaConfig, num_key_value_heads=2),
    "vit": lambda: vision(
        transformers.ViTConfig(
            image_size=64, patch_size=8, hidden_size=WIDTH, num_hidden_layers=4, num_attention_heads=4
        )
    ),
    "resnet": lambda: vision(transformers.ResNetConfig(hidden_sizes=[32, 64, 128], depths=[2, 2, 2])),
    "convnext": lambda: vision(transformers.ConvNextConfig(num_stages=3, hidden_sizes=[32, 64, 128], depths=[2, 2, 2])),
    "mobilenet": lambda: vision(transformers.MobileNetV2Config(depth_multiplier=0.5)),
    "encoder": lambda: encoder(4),
    "lstm": lambda: sequence(nn.LSTM(WIDTH, WIDTH, 2, batch_first=True)),
}


def seconds(call, *args, **options):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        start = time.process_time()
        call(*args, **options)
        return time.process_time() - start


def exported(call, case, path, **options):
    model, x, axes = case
    shapes = (dict.fromkeys(axes, torch.export.Dim.DYNAMIC),)
    return seconds(call, model.eval(), (x,), path, input_names=["x"], dynamic_shapes=shapes, **options)


def export_time(case, folder):
    theirs = exported(torch.onnx.export, case, folder / "theirs.onnx")
    ours = [exported(trueup_onnx.export, case, folder / "ours.onnx", verify=verify) for verify in (False, True)]
    return {"verify=False / torch.onnx": ours[0] / theirs, "default / torch.onnx": ours[1] / theirs}


def run_time(case, folder):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    sessions = []
    for call in (trueup_onnx.export, torch.onnx.export):
        exported(call, case, path := folder / f"{len(sessions)}.onnx", external_data=False)
        sessions.append(onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"]))
    rounds = [[seconds(each.run, None, {"x": case[1].numpy()}) for each in sessions] for _ in range(200)]
    return {"in ONNX Runtime / torch.onnx's file": statistics.median(ours / theirs for ours, theirs in rounds)}


def traced_time(case, folder):
    model, x, axes = case
    options = {"input_names": ["x"], "dynamic_axes": {"x": axes}}
    ratios = []
    for _ in range(3):
        traced = torch.jit.trace(model.eval(), x, check_trace=False), (x,), folder / "traced.onnx"
        ours = seconds(trueup_onnx.export, *traced, verify=False, **options)
        ratios.append(ours / seconds(torch.onnx.export, *traced, dynamo=False, **options))
    return {"traced / torch.onnx with dynamo=False": statistics.median(ratios)}


def compare(measure, folder):
    measure(MODELS["bert"](), folder)  # both sides import their modules
    rows = []
    for name, build in MODELS.items():
        try:
            rows.append(measure(build(), folder))
        except torch.onnx.OnnxExporterError:
            print(f"  {name:10} torch.onnx fails")
            continue
        print(f"  {name:10}", *(f"{ratio:5.2f}" for ratio in rows[-1].values()), flush=True)
    for label in rows[0]:
        print(f"{label}: {statistics.geometric_mean(row[label] for row in rows):.2f} (geometric mean of {len(rows)})")


def depth(folder):
    for name, build in {"encoder": encoder, "llama": lambda layers: language(transformers.LlamaConfig, layers)}.items():
        _, few, many = (exported(trueup_onnx.export, build(layers), folder / "deep.onnx") for layers in (1, 4, 40))
        print(f"{name}, 40 layers / 4 layers: {many / few:.1f} ({many:.1f} s / {few:.1f} s)")


def main():
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    measures = {"export": export_time, "run": run_time, "traced": traced_time}
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or [*measures, "depth"]:
            depth(Path(folder)) if name == "depth" else compare(measures[name], Path(folder))


if __name__ == "__main__":
    main()
