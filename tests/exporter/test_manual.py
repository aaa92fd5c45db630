"""The manual's pages on the exporter say what the code does."""

import inspect
import re
import runpy
from pathlib import Path

import pytest

import trueup_onnx
from tests.exporter import operators_page

ROOT = Path(__file__).parents[2]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def test_the_table_of_operators_is_current():
    assert read("docs/operators.md") == operators_page.page(), (
        "python -m tests.exporter.operators_page > docs/operators.md"
    )


def test_every_argument_is_described():
    text = read("docs/exporter.md") + read("docs/moving-from-torch-onnx.md")
    assert [name for name in inspect.signature(trueup_onnx.export).parameters if f"`{name}`" not in text] == []


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", ["README.md", "docs/exporter.md", "docs/exporter-torchscript.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(trueup_onnx.translate.registry, "registered", {})
    script = tmp_path / "examples.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", read(page), re.DOTALL)), encoding="utf-8")
    runpy.run_path(str(script))
    assert list(tmp_path.glob("*.onnx"))
