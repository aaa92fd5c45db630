"""Pretrained models from the Hugging Face hub, on inputs other than the example. They take 2 GB of downloads."""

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


class Step(torch.nn.Module):
    """A decoder with its key-value cache as a list of pairs of tensors."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens, past):
        result = self.model(tokens, past_key_values=transformers.DynamicCache(past), use_cache=True)
        return result.logits, [(layer.keys, layer.values) for layer in result.past_key_values.layers]


@torch.no_grad()
def test_a_decoder_with_its_cache_generates_the_same_tokens(tmp_path):
    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    prompt = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")("The quick brown fox").input_ids
    past = [(torch.randn(1, 12, 5, 64), torch.randn(1, 12, 5, 64)) for _ in range(12)]
    shapes = {"tokens": {1: "new"}, "past": [({2: "seen"}, {2: "seen"})] * 12}
    trueup_onnx.export(Step(model), (torch.tensor([[7, 8, 9]]), past), tmp_path / "m.onnx", dynamic_shapes=shapes)

    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    (tmp_path / "m.onnx").unlink()
    names = [slot.name for slot in session.get_inputs()]
    tokens, new, cache = list(prompt), prompt, [torch.zeros(1, 12, 0, 64)] * 24
    for _ in range(30):
        logits, *cache = run(session, dict(zip(names, [torch.tensor([new]), *cache], strict=True)))
        new = [int(logits[0, -1].argmax())]
        tokens += new
    assert tokens == model.generate(torch.tensor([prompt]), max_new_tokens=30, do_sample=False)[0].tolist()
