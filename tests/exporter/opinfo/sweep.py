"""Export an operator's samples, run them in ONNX Runtime and compare with PyTorch."""

import contextlib
import warnings

import onnx
import onnxruntime
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

import trueup_onnx
from tests.exporter.opinfo import samples
from trueup_onnx.translate import opsets

onnxruntime.set_default_logger_severity(4)

TOLERANCES = {torch.float16: (1e-2, 1e-2), torch.float32: (2e-4, 5e-5), torch.float64: (1e-7, 1e-7)}


class Gap(Exception):
    """A sample is refused. A wrong result is never a gap."""


class KernelGap(Gap):
    """The file is valid, but ONNX Runtime lacks a kernel for it."""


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
            raise first(found) from None
        if not isinstance(error, Gap):
            raise


def first(gaps):
    return min(gaps, key=lambda gap: isinstance(gap, KernelGap))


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
        raise KernelGap(str(error)) from None
    slots = {slot.name: slot.shape for slot in session.get_inputs()}
    variants = {"the sample": [call.inputs for call in calls], "awkward values": list(map(samples.awkward, calls))}
    # A warning says that the file holds only for some sizes.
    if dynamic and not result.diagnostics and calls[0].op.name not in samples.SPOILT_BY_REPEATS:
        variants["larger sizes"] = _resized(calls, slots, lambda size: 2 * size + 1)
        variants["smaller sizes"] = _resized(calls, slots, lambda size: (size + 1) // 2)
    for label, proposed in variants.items():
        groups = [each if call.is_like(each) else call.inputs for call, each in zip(calls, proposed, strict=True)]
        feed = {f"x{index}": x.numpy() for index, x in enumerate(samples.tensors(groups)) if f"x{index}" in slots}
        actual = (x for output in session.run(None, feed) for x in (output if isinstance(output, list) else [output]))
        for call, inputs in zip(calls, groups, strict=True):
            for index, expected in enumerate(call([x.clone() for x in inputs])):
                got = torch.as_tensor(next(actual))
                try:
                    _assert_agrees(got, expected, inputs, label)
                except AssertionError:
                    if expected.dtype != torch.float16 or call.op.name not in samples.ROUND_EVERY_STEP:
                        raise
                    _assert_agrees(got, call([x.float() for x in inputs])[index].half(), inputs, label)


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
