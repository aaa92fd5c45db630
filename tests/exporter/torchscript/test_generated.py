"""Generated programs are right on every input, or are refused for a write whose effect depends on the inputs."""

import pytest
import torch

import trueup_onnx
from tests.exporter.helpers import check
from tests.exporter.torchscript.programs import Program


def exports(seed):
    source = Program(seed).source()
    try:
        model = torch.jit.CompilationUnit(source).program
    except RuntimeError:  # TorchScript rejects a few of the programs, which then count as not exported
        return False
    torch.manual_seed(seed)
    dynamic = seed % 4 != 0
    sizes = [(3, 2), (1, 0), (4, 3), (2, 5), (5, -1), (2, 1)]
    inputs = [(torch.randint(-4, 5, (rows if dynamic else 3, 4)).float(), k) for rows, k in sizes]
    try:
        check(model, *inputs, dynamic=[[0], []] if dynamic else None, opset_version=(13, 17, 20)[seed % 3])
    except trueup_onnx.ExportError as error:
        assert {finding.rule.name for finding in error.diagnostics} == {"unsupported-mutation"}, f"{source}\n{error}"
        return False
    except Exception as error:
        raise AssertionError(f"seed {seed}:\n{source}") from error
    return True


def test_some_programs():
    assert sum(map(exports, range(25))) >= 20


@pytest.mark.slow
def test_many_programs():
    exported = sum(map(exports, range(1000)))
    print(f"{exported} of 1000 were exported")
    assert exported >= 800
