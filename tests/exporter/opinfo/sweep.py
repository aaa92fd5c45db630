"""Export an operator's samples, run them in ONNX Runtime and compare with PyTorch."""

import contextlib
import warnings

import onnx
import onnxruntime
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

import trueup_onnx
from tests.exporter.opinfo import samples
from trueup_onnx import opsets

onnxruntime.set_default_logger_severity(4)

TOLERANCES = {torch.float16: (1e-2, 1e-2), torch.float32: (2e-4, 5e-5), torch.float64: (1e-7, 1e-7)}


class Gap(Exception):
    """A sample is refused, or its valid file lacks a kernel in ONNX Runtime. A wrong result is never a gap."""


class Batch(torch.nn.Module):
    """Several samples in one model, which is much quicker to export than each alone."""

    def __init__(self, calls):
        super().__init__()
        self.calls = calls

    def forward(self, groups):
        return [call(inputs) for call, inputs in zip(self.calls, groups, strict=True)]


def check(calls, opset, *, dynamic=False):
    """Raise `Gap` if a sample cannot be run, but only after all the others have been compared."""
    try:
        _compare(calls, opset, dynamic)
    except Exception as error:
        if len(calls) == 1:
            if isinstance(error, Gap):
                raise
            raise AssertionError(f"{calls[0]} at opset {opset}{', dynamic' * dynamic}: {error}") from error
        found = []
        for call in calls:
            with collecting(found):
                check([call], opset, dynamic=dynamic)
        if found:
            raise found[0] from None
        if not isinstance(error, Gap):
            raise


@contextlib.contextmanager
def collecting(gaps):
    try:
        yield
    except Gap as gap:
        gaps.append(gap)


def _export(calls, opset, dynamic):
    groups = [call.inputs for call in calls]
    shapes = [[{dim: torch.export.Dim.AUTO for dim, n in enumerate(x.shape) if n > 1} for x in each] for each in groups]
    names = [f"x{index}" for index in range(len(samples.tensors(groups)))]
    options = {"input_names": names, "dynamic_shapes": (shapes,) if dynamic else None, "verify": False}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return trueup_onnx.export(Batch(calls), (groups,), opset_version=opset, **options)
    except trueup_onnx.ExportError as error:
        rules = {finding.rule.name for finding in error.diagnostics}
        if "symbolic-failed" in rules:
            raise
        if rules == {"opset-too-low"} and opset == opsets.LOWEST and len(calls) == 1:
            return None  # the refusal names a higher opset, where the sample is tried as well
        raise Gap(error.diagnostics[0].message) from None


def _compare(calls, opset, dynamic):
    result = _export(calls, opset, dynamic)
    if result is None:
        return
    proto = result.model_proto
    onnx.checker.check_model(proto, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(proto.SerializeToString(), settings, providers=["CPUExecutionProvider"])
    except NoKernel as error:
        raise Gap(f"no kernel: {error}") from None
    slots = {slot.name: slot.shape for slot in session.get_inputs()}
    variants = {"the sample": [call.inputs for call in calls], "awkward values": list(map(samples.awkward, calls))}
    if dynamic and not result.diagnostics:  # a warning says that the file holds only for some sizes
        variants["larger sizes"] = _resized(calls, slots, lambda size: 2 * size + 1)
        variants["smaller sizes"] = _resized(calls, slots, lambda size: (size + 1) // 2)
    for label, proposed in variants.items():
        groups = [each if call.accepts(each) else call.inputs for call, each in zip(calls, proposed, strict=True)]
        feed = {f"x{index}": x.numpy() for index, x in enumerate(samples.tensors(groups)) if f"x{index}" in slots}
        actual = iter(session.run(None, feed))
        for call, inputs in zip(calls, groups, strict=True):
            for expected in call([x.clone() for x in inputs]):
                _assert_agrees(torch.as_tensor(next(actual)), expected, inputs, label)


def _resized(calls, slots, change):
    shapes = iter(slots.values())
    return [
        [samples.resized(x, [i for i, n in enumerate(next(shapes)) if not isinstance(n, int)], change) for x in inputs]
        for inputs in (call.inputs for call in calls)
    ]


def _assert_agrees(actual, expected, inputs, label):
    """Integers must be equal. Floats agree to the precision of the narrowest float that took part."""
    rtol = atol = 0
    if expected.is_floating_point():
        rtol, atol = max(TOLERANCES[x.dtype] for x in (expected, *inputs) if x.is_floating_point())
        finite = expected[expected.isfinite()].abs().double()
        atol *= max(1, finite.median().item() if finite.numel() else 0)
    torch.testing.assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=True, msg=f"on {label}: {{}}".format)
