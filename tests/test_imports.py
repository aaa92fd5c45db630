"""Imports point one way, and a small run loads nothing heavy."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tools.samples import FIXED

ROOT = Path(__file__).parents[1]
LAYERS = ["diagnostics", "syntax", "analysis", "editing", "engine"]
BELOW = {layer: set(LAYERS[:index]) for index, layer in enumerate(LAYERS)}
BELOW |= {checker: set(LAYERS) for checker in ("docstrings", "asserts", "templates", "expect")}
EXPORTER_LAYERS = [
    *("torch_internals", "model_code", "errors", "progress", "saving", "inputs", "aten"),
    *("translate", "symbolics", "passes", "capture", "torchscript", "front_ends"),
    *("verification", "exporting", "command"),
]


def imported_by(path):
    """Every import counts, also one inside a function or under `TYPE_CHECKING`."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imported(part):
    """What a package or a single module imports."""
    paths = part.rglob("*.py") if part.is_dir() else [part.with_suffix(".py")]
    return {name for path in paths for name in imported_by(path)}


def parts_of_trueup(names):
    return {name.split(".")[1] for name in names if name.startswith("trueup.")} - {"__version__"}


@pytest.mark.parametrize("layer", BELOW)
def test_a_layer_imports_only_those_below(layer):
    assert parts_of_trueup(imported(ROOT / "tools/trueup" / layer)) <= {layer, *BELOW[layer]}


@pytest.mark.parametrize("layer", EXPORTER_LAYERS)
def test_a_layer_of_the_exporter_imports_only_those_below(layer):
    names = imported(ROOT / "exporter/trueup_onnx" / layer)
    parts = {name.split(".")[1] for name in names if name.startswith("trueup_onnx.")}
    assert parts <= set(EXPORTER_LAYERS[: EXPORTER_LAYERS.index(layer) + 1])


@pytest.mark.parametrize("folder", ["tools", "exporter"])
def test_there_is_no_import_cycle(folder):
    paths = {
        ".".join(path.relative_to(ROOT / folder).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / folder).rglob("*.py")
    }
    graph = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imported_by(path)} - {module}
        for module, path in paths.items()
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(paths)  # a CycleError names the modules


def test_the_tools_need_no_model_library():
    tops = {folder.name: {name.split(".")[0] for name in imported(folder)} for folder in ROOT.glob("tools/trueup/*/")}
    assert [name for name, found in tops.items() if "onnx" in found] == ["expect"]
    assert not {name.split(".")[0] for name in imported(ROOT / "tools")} & {"torch", "trueup_onnx"}


def test_the_exporter_shares_only_diagnostics_and_uses_no_other_exporter():
    names = imported(ROOT / "exporter")
    assert parts_of_trueup(names) == {"diagnostics"}
    flag = "torch.onnx._internal.exporter._flags"  # what `is_in_onnx_export()` reads
    hook = "onnxscript.evaluator"  # runs the user's own function in `custom_translation_table`
    assert {name for name in names if name.startswith(("torch.onnx", "onnxscript"))} == {flag, hook}


def test_a_clean_file_loads_nothing_heavy(tmp_path):
    (tmp_path / "a.py").write_text(FIXED)
    script = "import sys; from trueup.cli import main; main(['check', 'a.py']); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "no findings" in done.stdout
    assert not set(done.stdout.split()) & {"libcst", "rich", "docstring_parser", "pathspec", "multiprocessing", "onnx"}
