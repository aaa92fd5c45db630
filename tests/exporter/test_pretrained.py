"""Pretrained models from the Hugging Face hub, on inputs other than the example. They take 2 GB of downloads."""

import re
from pathlib import Path

import onnxruntime
import pytest
import torch
import transformers

import trueup_onnx

pytestmark = pytest.mark.slow
TOKENS = {0: "batch", 1: "length"}


def text(batch, length):
    mask = (torch.arange(length) < length - torch.arange(batch)[:, None]).long()
    return {"input_ids": torch.randint(5, 5000, (batch, length)), "attention_mask": mask}


def translation(batch, length):
    return {**text(batch, length), "decoder_input_ids": torch.randint(5, 5000, (batch, length - 3))}


def speech(batch, length):
    return {
        "input_features": torch.randn(batch, 80, 3000),
        "decoder_input_ids": torch.randint(5, 5000, (batch, length)),
    }


def image(batch, length):
    return {"pixel_values": torch.randn(batch, 3, 224, 224)}


AXES = {
    "input_ids": TOKENS,
    "attention_mask": TOKENS,
    "decoder_input_ids": {0: "batch", 1: "target"},
    "input_features": {0: "batch"},
    "pixel_values": {0: "batch"},
}
MODELS = {
    "distilbert/distilbert-base-uncased": (transformers.AutoModel, text, {}),
    "sentence-transformers/all-MiniLM-L6-v2": (transformers.AutoModel, text, {}),
    "openai-community/gpt2": (transformers.AutoModelForCausalLM, text, {"use_cache": False}),
    "google-t5/t5-small": (transformers.AutoModelForSeq2SeqLM, translation, {"use_cache": False}),
    "openai/whisper-tiny": (transformers.AutoModelForSpeechSeq2Seq, speech, {"use_cache": False}),
    "microsoft/resnet-50": (transformers.AutoModelForImageClassification, image, {}),
    "google/vit-base-patch16-224": (transformers.AutoModelForImageClassification, image, {}),
}


def run(session, inputs):
    return [torch.from_numpy(x) for x in session.run(None, {name: x.numpy() for name, x in inputs.items()})]


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_agrees_on_other_inputs(name, tmp_path):
    torch.manual_seed(0)
    loader, inputs, options = MODELS[name]
    model, example, other = loader.from_pretrained(name), inputs(2, 8), inputs(3, 21)
    axes = {key: AXES[key] for key in example}
    result = trueup_onnx.export(model, (), tmp_path / "m.onnx", kwargs=example | options, dynamic_axes=axes)
    assert result.verification.verified
    got, want = run(onnxruntime.InferenceSession(tmp_path / "m.onnx"), other), model(**other, **options).to_tuple()
    (tmp_path / "m.onnx").unlink()
    for ours, theirs in zip(got, want, strict=True):
        print(f"{name}: largest error {(ours - theirs).abs().max() / theirs.abs().max():.1e} of the largest value")
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4 * float(theirs.abs().max()))


def test_the_manual_generates_the_same_tokens(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/exporter-generation.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["tokenizer"].decode(names["tokens"], skip_special_tokens=True) == "Das Haus ist wunderbar."
