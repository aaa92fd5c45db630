"""What the exporter assumes of operators, fake tensors, the tracer and the stack."""

import torch
from torch import nn
from torch.nn.utils import rnn
from torch.overrides import TorchFunctionMode

from tests.exporter.helpers import Function
from trueup_onnx.torch_internals import frames, legacy_types, operators, patches, pytree, tensors, tracing

aten = torch.ops.aten


class Watching(TorchFunctionMode):
    """Collects what `look(function, args)` gives for each call."""

    def __init__(self, look):
        self.look, self.seen = look, []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.seen.append(self.look(function, args))
        return function(*args, **(kwargs or {}))


def test_operators_have_names_and_schemas():
    custom = torch.library.custom_op(
        "internals::twice", lambda x: x * 2, mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    names = [operators.qualified_name(x) for x in (aten.add, aten.add.Tensor, custom, torch.add)]
    assert names == ["aten::add", "aten::add.Tensor", "internals::twice.default", None]
    assert isinstance(aten.add.Tensor, operators.OpOverload)
    assert isinstance(torch.ops.higher_order.cond, operators.HigherOrderOperator)
    assert operators.schema(aten.add_.Tensor).is_mutable


def test_decompositions_come_from_three_places():
    x = torch.rand(3)
    for overload in (aten.square.default, aten.silu.default, torch.ops.prims.sin.default):
        torch.testing.assert_close(operators.decomposition(overload)(x), overload(x))
    assert operators.decomposition(aten.nonzero.default) is None


def test_the_layers_call_the_functions_that_have_stand_ins():
    with Watching(lambda function, _: function) as watching:
        rnn.pad_packed_sequence(rnn.pack_padded_sequence(rnn.pad_sequence([torch.ones(2)]), [2]))
        torch._assert(nn.Parameter(torch.ones(())), "")  # a plain tensor is not passed on
    hidden = operators.pack_padded_sequence, operators.pad_packed_sequence, operators.pad_sequence, operators.assertion
    assert set(hidden) <= set(watching.seen)


def test_a_storage_is_known_by_its_views_only():
    with tensors.FakeTensorMode():
        x, y = torch.empty(2, 3), torch.empty(2, 3)
        assert tensors.storage_id(x) == tensors.storage_id(x.t()) != tensors.storage_id(y)
        assert (tensors.is_known_contiguous(x), tensors.is_known_contiguous(x.t())) == (True, False)


def test_trees_keep_the_order_of_their_leaves():
    leaves, structure = pytree.tree_flatten(({"b": 1, "a": 2}, [3]))
    assert leaves == [1, 2, 3]
    assert pytree.tree_unflatten(leaves, structure) == ({"b": 1, "a": 2}, [3])


def test_the_tracer_shows_its_graph_and_can_be_left():
    seen = []

    def function(x):
        y = x.sin()
        with tensors.outside_capture():
            seen.append(torch.ones(2).sum().item())
        seen.append([(node.target, node.meta.get("stack_trace")) for node in tracing.current_graph().nodes][1:])
        return y

    with tracing.without_stack_traces():
        torch.export.export(Function(function), (torch.ones(2),))
    assert seen == [2, [(aten.sin.default, None)]]
    assert tracing.current_graph() is None


def test_the_stack_of_a_capture_ends_at_the_tracer_and_shows_the_module():
    seen = []

    def function(x):
        for frame in frames.stack():
            seen.append((frame.f_code.co_name, frames.running_module(frame)))
        return x

    model = nn.Sequential(Function(function))
    torch.export.export(model, (torch.ones(2),))
    assert seen[:2] == [("function", None), ("forward", model[0])]
    assert "export" not in dict(seen)


def test_the_layers_that_read_a_tensors_contents_are_recognized():
    def look(function, args):
        caller = frames.caller_of_torch_function()
        return frames.is_causal_mask_detection(caller), bool(args) and frames.is_packed_batch_sizes(caller, args[0])

    x, packed = torch.ones(2, 1, 2), rnn.pack_sequence([torch.ones(2, 2)])
    decoder, gru = nn.TransformerDecoder(nn.TransformerDecoderLayer(2, 1, 2), 1), nn.GRU(2, 2)
    with Watching(look) as watching:
        decoder(x, x, tgt_mask=torch.zeros(2, 2))
        gru(packed)
    assert set(watching.seen) == {(True, False), (False, True), (False, False)}


def test_an_autograd_function_is_seen_through_an_apply_that_was_bound_before():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        symbolic = None

    apply = Double.apply
    with patches.wrapping_autograd_functions(lambda function, forward, args: (function, forward(*args).item())):
        assert apply(torch.ones(())) == (Double, 2)
    assert apply(torch.ones(())) == 2


def test_a_type_of_torchscript_keeps_its_dtype_and_sizes():
    for described in [(torch.int32, (None, 3)), (None, None)]:
        assert legacy_types.dtype_and_shape(legacy_types.tensor_type(*described)) == described
