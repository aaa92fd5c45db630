"""The manual's table of operators: `python -m tests.exporter.operators_page > docs/operators.md`."""

from __future__ import annotations

import importlib
import sys
from collections import defaultdict

from trueup_onnx.translate import registry

_INTRODUCTION = """\
# Operators

These PyTorch operators have a translation of their own. Any other is replaced by PyTorch's decomposition of it, if that
leads to these, and is otherwise refused. An in-place operator counts as its out-of-place form. A variant that an opset
or a type cannot express is refused, with the opset that can. [Measurements](measurements.md#exporter) has the coverage.

This page is generated from the registry. Names without a namespace are in `aten`.

| family | operators |
|---|---|
"""


def page() -> str:
    importlib.import_module("trueup_onnx.symbolics.quantized")
    families = defaultdict(set)
    for operator, entries in registry.built_in().items():
        package, _, family = entries[0].function.__module__.partition(".symbolics.")
        name = operator.partition(".")[0].removeprefix("aten::")
        if family and package == "trueup_onnx" and not name.startswith(("python::", "complex::")):
            families[family.partition(".")[0].replace("_", " ")].add(name)
    rows = [(family, ", ".join(f"`{name}`" for name in sorted(names))) for family, names in sorted(families.items())]
    return _INTRODUCTION + "".join(f"| {family} | {names} |\n" for family, names in rows)


if __name__ == "__main__":
    sys.stdout.write(page())
