"""Models of `transformers` with their caches as inputs and outputs, small and with random weights."""

import onnxruntime
import pytest
import torch
import transformers

import trueup_onnx
from tests.exporter.helpers import op_types

SMALL = {"vocab_size": 64, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SMALL |= {"num_key_value_heads": 1, "head_dim": 8, "initializer_range": 0.3}
DECODERS = {
    "full": ("llama", {}),
    "sliding": ("mistral", {"sliding_window": 4}),
    "mixed": ("gemma3_text", {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}),
}
TOKENS, PAST = {0: "batch", 1: "new"}, {0: "batch", 2: "past"}


def step(session, inputs, present):
    """The outputs of one call by name, given those of the call before."""
    feed = {name.replace("present", "past_key_values"): x for name, x in present.items()}
    feed |= {name: x.numpy() for name, x in inputs.items()}
    results = session.run(None, {slot.name: feed[slot.name] for slot in session.get_inputs()})
    return {output.name: x for output, x in zip(session.get_outputs(), results, strict=True)}


def exported(model, inputs, shapes):
    result = trueup_onnx.export(model, kwargs=inputs, dynamic_shapes=shapes)
    assert result.verification.verified
    return onnxruntime.InferenceSession(result.model_proto.SerializeToString()), result.model_proto


@pytest.mark.parametrize(
    ("name", "masked", "seen"),
    [("full", True, 3), ("sliding", True, 2), ("sliding", False, 6), ("mixed", True, 6)],
)
@torch.no_grad()
def test_a_decoder_runs_from_an_empty_cache_to_past_its_window(name, masked, seen):
    kind, config = DECODERS[name]
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(kind, **SMALL, **config)
    ).eval()
    tokens = torch.randint(3, 64, (2, 12))
    cache = model(tokens[:, :seen]).past_key_values
    inputs = {"input_ids": tokens[:, :2], "past_key_values": cache}
    shapes = {"input_ids": TOKENS, "past_key_values": PAST}
    if masked:
        inputs["attention_mask"], shapes["attention_mask"] = torch.ones(2, seen + 2).long(), {0: "batch", 1: "total"}
    session, proto = exported(model, inputs, shapes)

    names = [f"{layer}.{part}" for layer in range(2) for part in ("key", "value")] + ([] if masked else ["length"])
    assert [x.name for x in session.get_inputs()][1 + masked :] == [f"past_key_values.{name}" for name in names]
    assert [x.name for x in session.get_outputs()] == ["logits", *(f"present.{name}" for name in names)]
    # The only decision is the library's own: it pads a mask that is shorter than the cache and the tokens together.
    branches = [node for node in proto.graph.node if node.op_type == "If"]
    assert all("Pad" in [name for side in node.attribute for name in op_types(side.g)] for node in branches)
    assert masked or not branches
    assert cache.get_seq_length() == seen

    mask = torch.ones(2, 12).long()
    mask[1, :2] = not masked
    want = model(tokens, attention_mask=mask).logits
    outputs = {
        f"present.{name}": (torch.tensor(0) if name == "length" else torch.zeros(2, 1, 0, 8)).numpy() for name in names
    }
    for start, end in [(0, 3), (3, 4), (4, 5), (5, 11), (11, 12)]:
        outputs = step(session, {"input_ids": tokens[:, start:end], "attention_mask": mask[:, :end]}, outputs)
        torch.testing.assert_close(torch.from_numpy(outputs["logits"][:, -1]), want[:, end - 1], rtol=1e-3, atol=1e-4)


@torch.no_grad()
def test_an_encoder_decoder_hands_its_cache_from_the_first_step_to_the_later_ones():
    config = transformers.T5Config(vocab_size=64, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2)
    model = transformers.T5ForConditionalGeneration(config).eval()
    source, target = torch.randint(3, 64, (2, 5)), torch.randint(3, 64, (2, 3))
    first, _ = exported(model, {"input_ids": source, "decoder_input_ids": target}, [{0: "batch", 1: "source"}, TOKENS])
    example = model(source, decoder_input_ids=target)
    inputs = {
        "decoder_input_ids": target[:, :1],
        "encoder_outputs": (example.encoder_last_hidden_state,),
        "past_key_values": example.past_key_values,
    }
    caches = {"self_attention_cache": PAST, "cross_attention_cache": {0: "batch", 2: "source"}}
    later, _ = exported(model, inputs, [TOKENS, {0: "batch", 1: "source"}, caches])
    names = [f"past_key_values.0.{side}.{part}" for side in ("decoder", "encoder") for part in ("key", "value")]
    assert [x.name for x in later.get_inputs()][2:] == names

    source, target = torch.randint(3, 64, (3, 9)), torch.randint(3, 64, (3, 5))
    want = model(source, decoder_input_ids=target).logits
    outputs = step(first, {"input_ids": source, "decoder_input_ids": target[:, :1]}, {})
    encoded = torch.from_numpy(outputs["encoder_last_hidden_state"])
    for at in range(1, 5):
        outputs = step(later, {"decoder_input_ids": target[:, at : at + 1], "encoder_outputs_0": encoded}, outputs)
        torch.testing.assert_close(torch.from_numpy(outputs["logits"][:, 0]), want[:, at], rtol=1e-3, atol=1e-4)


@torch.no_grad()
def test_the_states_of_a_hybrid_model_take_only_the_batch_from_the_caches_entry():
    config = transformers.AutoConfig.for_model("lfm2", **SMALL, layer_types=["conv", "full_attention"])
    model, tokens = transformers.AutoModelForCausalLM.from_config(config).eval(), torch.randint(3, 64, (3, 9))
    inputs = {"input_ids": tokens[:2, :2], "past_key_values": model(tokens[:2, :5]).past_key_values}
    session, _ = exported(model, inputs, [TOKENS, PAST])

    outputs, sizes = {}, {"batch": 3, "past": 0}
    for slot in session.get_inputs()[1:]:
        dtype = torch.float32 if slot.type == "tensor(float)" else torch.int64
        outputs[slot.name] = torch.zeros([sizes.get(size, size) for size in slot.shape], dtype=dtype).numpy()
    want = model(tokens).logits
    for start, end in [(0, 4), (4, 5), (5, 9)]:
        outputs = step(session, {"input_ids": tokens[:, start:end]}, outputs)
        torch.testing.assert_close(torch.from_numpy(outputs["logits"]), want[:, start:end], rtol=1e-3, atol=1e-4)
