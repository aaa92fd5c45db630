"""Every operator in every type, at the lowest, the default and the highest opset, and with dynamic sizes.

A seeded twelfth of the cases runs by default. For all of them: scripts/test -m "" tests/exporter/opinfo
"""

import zlib
from pathlib import Path

import pytest
import torch

from tests.exporter.helpers import OPSETS
from tests.exporter.opinfo import samples, sweep
from trueup_onnx.translate import opsets

pytestmark = pytest.mark.filterwarnings("ignore")


def listed(file):
    lines = Path(__file__).with_name(file).read_text(encoding="utf-8").splitlines()[1:]
    return {(name, case) for name, *cases in map(str.split, lines) for case in cases}


GAPS, MISSING_KERNELS = listed("gaps.txt"), listed("missing_kernels.txt")
CASES = {**samples.DTYPES, "dynamic": torch.float32}


def cases():
    for name, op in samples.OPERATORS.items():
        for case, dtype in CASES.items():
            if dtype in op.supported_dtypes("cpu"):
                marks = [pytest.mark.slow] if zlib.crc32(f"{name} {case}".encode()) % 12 else []
                marks += [pytest.mark.xfail(raises=sweep.Gap, reason="refused")] if (name, case) in GAPS else []
                yield pytest.param(name, case, marks=marks, id=f"{name}-{case}")


@pytest.mark.parametrize(("name", "case"), list(cases()))
def test_agrees_with_pytorch(name, case):
    calls = samples.calls(samples.OPERATORS[name], CASES[case], 4)
    if not calls:
        pytest.skip("no sample has dense, real tensors in and out")
    gaps = []
    for opset in [opsets.DEFAULT] if case == "dynamic" else OPSETS:
        with sweep.collecting(gaps):
            sweep.check(calls, opset, dynamic=case == "dynamic")
    if gaps and isinstance(sweep.first(gaps), sweep.KernelGap):
        assert (name, case) in GAPS | MISSING_KERNELS, f"{gaps[0]}; avoid that node, or list the case"
        pytest.xfail("ONNX Runtime lacks a kernel")
    if gaps:
        raise sweep.first(gaps)


def test_the_gaps_name_real_cases():
    assert {each.values for each in cases()} >= GAPS | MISSING_KERNELS
