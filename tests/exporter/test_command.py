"""The `trueup-onnx` command."""

import json
import sys
import zipfile

import onnx
import pytest
import torch
from torch import nn

from tests.exporter.helpers import export
from trueup_onnx.command.cli import main

FACTORIES = """
import torch

def linear():
    torch.manual_seed(0)
    return torch.nn.Linear(4, 2), (torch.randn(3, 4),)

def other():
    torch.manual_seed(1)
    return torch.nn.Linear(4, 2)

class Branching(torch.nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else None

def broken():
    raise ValueError("no weights")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "factories.py").write_text(FACTORIES)
    yield tmp_path
    sys.modules.pop("factories", None)


def test_export_verify_and_show_a_factory(capsys):
    assert main(["export", "factories:linear", "--input-names", "x", "--dynamic", "x:0=batch", "--opset", "17"]) == 0
    assert capsys.readouterr().out.startswith("wrote linear.onnx (opset 17): agrees with PyTorch on 2 input sizes")
    assert main(["verify", "factories.py:linear", "linear.onnx"]) == 0
    assert main(["verify", "factories:other", "linear.onnx", "--input", "3x4"]) == 1
    assert "TX009 output-mismatch" in capsys.readouterr().err
    assert main(["show", "linear.onnx"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "opsets: ai.onnx 17 (IR version 8)"
    assert lines[2:] == [
        "weights: 10 values in 2 tensors",
        "inputs:",
        "  x  float32[batch, 4]",
        "outputs:",
        "  output  float32[batch, 2]",
        "operators: 1 node",
        "  Gemm  1",
    ]


@pytest.mark.filterwarnings("ignore")
def test_export_saved_programs_and_torchscript():
    model, x = nn.Linear(4, 2), torch.randn(3, 4)
    torch.export.save(torch.export.export(model, (x,)), "program.pt2")
    torch.jit.save(torch.jit.script(model), "script.pt")
    torch.save((x,), "example.pt")
    assert main(["export", "program.pt2"]) == 0
    assert main(["export", "script.pt", "-o", "script.onnx", "--example", "example.pt"]) == 0
    assert main(["verify", "script.pt", "program.onnx", "--input", "3x4:float32"]) == 0


def test_a_refusal_is_reported_as_text_and_as_sarif(capsys, folder):
    assert main(["export", "factories:Branching", "m.onnx", "--input", "3", "--sarif", "log.sarif"]) == 1
    assert capsys.readouterr().err.startswith("factories.py:14:9: TX004 data-dependent-branch")
    assert json.loads((folder / "log.sarif").read_text())["runs"][0]["results"][0]["ruleId"] == "TX004"
    assert not (folder / "m.onnx").exists()


def test_a_finding_without_a_line_is_placed_at_the_model(folder):
    assert main(["export", "factories:other", "m.onnx", "--input", "wide", "--sarif", "log.sarif"]) == 2
    (result,) = json.loads((folder / "log.sarif").read_text())["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "factories.py"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("export absent.pt2", "No such file"),
        ("export garbage", "neither a .pt2 file nor a TorchScript file"),
        ("export archive.pt2", "could not be loaded"),
        ("export weights.pt", "comes from torch.save"),
        ("export absent:model", "No module named 'absent'"),
        ("export factories:absent", "no attribute 'absent'"),
        ("export factories:broken", "ValueError: no weights"),
        ("export factories:other", "missing a required argument"),
        ("export factories:other --input 3by4", "expected a shape"),
        ("export factories:other --input 3x4:qint8", "expected a shape"),
        ("export factories:other --input 99999x99999x9", "more than"),
        ("export factories:other --example garbage", "saved with torch.save"),
        ("export factories:linear absent/m.onnx", "folder does not exist"),
        ("export weights.pt weights.pt", "would replace the model"),
        ("verify factories:linear garbage", "not an ONNX model"),
        ("show garbage", "not an ONNX model"),
        ("show empty", "not an ONNX model"),
        ("show .", "."),
    ],
)
def test_bad_input_gets_a_message_and_no_traceback(arguments, message, capfd, folder):
    (folder / "garbage").write_bytes(b"\xff not a model")
    (folder / "empty").touch()
    torch.save({"weight": torch.ones(1)}, "weights.pt")
    with zipfile.ZipFile("archive.pt2", "w") as archive:
        archive.writestr("a/b", "c")
    assert main(arguments.split()) == 2
    error = capfd.readouterr().err
    assert message in error
    assert "Traceback" not in error


def test_the_help_says_that_loading_runs_code(capsys):
    for command in ([], ["export"], ["verify"]):
        with pytest.raises(SystemExit):
            main([*command, "--help"])
        assert "Loading a model runs its code" in " ".join(capsys.readouterr().out.split())


def test_names_in_a_diagram_stay_text(capsys):
    onnx.save(export(nn.Linear(4, 2), torch.randn(3, 4), input_names=['"]\n<b>\x1b']), "m.onnx")
    assert main(["show", "m.onnx", "--mermaid"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "flowchart TD",
        '    n1(["#34;]#92;n#60;b#62;#92;x1b<br>float32[3, 4]"])',
        '    n2["Gemm<br>weight<br>bias"]',
        '    n3(["output<br>float32[3, 2]"])',
        "    n1 --> n2",
        "    n2 --> n3",
    ]
