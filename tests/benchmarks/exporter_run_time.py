"""Time exported files in a default ONNX Runtime session, beside those of both `torch.onnx` exporters.

Run `python tests/benchmarks/exporter_run_time.py [NAME ...]`. It needs torchvision and transformers. A ratio is that of
the least CPU time in alternating runs on one thread, with default settings and dynamic sizes.
"""

import contextlib
import functools
import logging
import os
import sys
import tempfile
import time
import warnings
from pathlib import Path

import onnxruntime
import torch
import transformers
from torch import nn
from torchvision import models

import trueup_onnx

ROUNDS = 12
EXPORTERS = {
    "trueup": trueup_onnx.export,
    "older": functools.partial(torch.onnx.export, dynamo=False),
    "newer": functools.partial(torch.onnx.export, dynamo=True),
}


class Calling(nn.Module):
    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, x):
        return self.call(self.model, x)


def detector():
    model = models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=3)
    calibrate(model.backbone)
    return Calling(model, lambda model, x: model([x])[0]["scores"]), torch.rand(3, 240, 320), [1, 2]


def segmentation():
    model = calibrate(models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None))
    return Calling(model, lambda model, x: model(x)["out"]), torch.rand(1, 3, 256, 256), [2, 3]


def resnet():
    return calibrate(models.resnet18()), torch.rand(1, 3, 224, 224), [2, 3]


def decoder():
    sizes = {"hidden_size": 256, "intermediate_size": 768, "num_hidden_layers": 4, "num_attention_heads": 8}
    config = transformers.LlamaConfig(vocab_size=4000, num_key_value_heads=2, use_cache=False, **sizes)
    model = transformers.LlamaForCausalLM(config)
    return Calling(model, lambda model, x: model(x).logits), torch.randint(4000, (1, 128)), [1]


def calibrate(model):
    """With random weights and fresh batch norms, activations fade to denormal numbers, which are slow."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.rand(2, 3, 128, 128))
    return model


@contextlib.contextmanager
def quiet():
    """The older peer prints its whole graph from C++ when it fails."""
    sys.stdout.flush()
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere), contextlib.redirect_stderr(nowhere):
        saved = os.dup(1)
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(saved, 1)
            os.close(saved)


def session(export, model, x, axes, path):
    with quiet():
        export(model.eval(), (x,), path, input_names=["x"], dynamic_axes={"x": {axis: f"n{axis}" for axis in axes}})
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.log_severity_level = 4
    return onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])


def measure(build, folder):
    model, x, axes = build()
    sessions = {}
    for name, export in EXPORTERS.items():
        with contextlib.suppress(*[Exception] * (name != "trueup")):  # a peer may fail
            sessions[name] = session(export, model, x, axes, folder / f"{name}.onnx")
    times = dict.fromkeys(sessions, float("inf"))
    for _ in range(ROUNDS):
        for name, each in sessions.items():
            start = time.process_time()
            each.run(None, {"x": x.numpy()})
            times[name] = min(times[name], time.process_time() - start)
    ours = times.pop("trueup")
    ratios = (f"{ours / times[name]:.2f}" if name in times else "fails" for name in ("older", "newer"))
    print("{:14} {:6.1f} ms; against the older peer: {}, the newer: {}".format(build.__name__, ours * 1e3, *ratios))


def main():
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        for build in (resnet, segmentation, decoder, detector):
            if build.__name__ in sys.argv[1:] or not sys.argv[1:]:
                torch.manual_seed(0)
                measure(build, Path(folder))


if __name__ == "__main__":
    main()
