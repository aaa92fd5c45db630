"""Describes an ONNX model: as text, or as a Mermaid diagram."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterable

import onnx_ir as ir

from trueup.diagnostics.text import plural, printable


def describe(model: ir.Model, file_size: int) -> str:
    graph = model.graph
    opsets = ", ".join(f"{domain or 'ai.onnx'} {version}" for domain, version in model.opset_imports.items())
    weights = [x.const_value for x in graph.initializers.values() if x.const_value is not None]
    external = sum(x.nbytes for x in weights if isinstance(x, ir.ExternalTensor))
    counts = collections.Counter(_operator(node) for node in graph.all_nodes())
    lines = [
        f"opsets: {opsets} (IR version {model.ir_version})",
        f"size: {size(file_size)}" + (f", and {size(external)} of external data" if external else ""),
        f"weights: {plural(sum(x.size for x in weights), 'value')} in {plural(len(weights), 'tensor')}",
        "inputs:",
        *_table((str(x.name), _type(x)) for x in graph.inputs if not x.is_initializer()),
        "outputs:",
        *_table((str(x.name), _type(x)) for x in graph.outputs),
        f"operators: {plural(counts.total(), 'node')}",
        *_table((name, f"{count:,}") for name, count in sorted(counts.items(), key=lambda x: (-x[1], x[0]))),
    ]
    return "".join(printable(line) + "\n" for line in lines)


def size(count: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if count < 1000:
            return f"{count:.{0 if unit == 'bytes' else 1}f} {unit}"
        count /= 1000
    return f"{count:.2f} GB"


def mermaid(model: ir.Model) -> str:
    """A flowchart of the data flow. Constants are left out, and weights are listed in the node that reads them."""
    lines = ["flowchart TD"]
    boxes: dict[ir.Value, str] = {}
    edges: list[str] = []

    def box(left: str, parts: Iterable[str], right: str) -> str:
        name = f"n{len(lines)}"
        lines.append(f'    {name}{left}"{"<br>".join(map(_escape, parts))}"{right}')
        return name

    def draw(graph: ir.Graph) -> None:
        for value in graph.inputs:
            if not value.is_initializer():
                boxes[value] = box("([", [str(value.name), _type(value)], "])")
        for node in graph:
            if node.op_type == "Constant":
                continue
            name = box("[", [_operator(node), *(str(x.name) for x in node.inputs if x and x.is_initializer())], "]")
            edges.extend(dict.fromkeys(f"    {boxes[x]} --> {name}" for x in node.inputs if x in boxes))
            boxes.update(dict.fromkeys(node.outputs, name))
            for attribute in node.attributes.values():
                if attribute.type == ir.AttributeType.GRAPH:
                    edges.append(f"    g{len(lines)} -.-> {name}")
                    lines.append(f'    subgraph g{len(lines)} ["{_escape(attribute.name)}"]')
                    draw(attribute.as_graph())
                    lines.append("    end")

    draw(model.graph)
    for value in model.graph.outputs:
        name = box("([", [str(value.name), _type(value)], "])")
        edges += [f"    {boxes[value]} --> {name}"] if value in boxes else []
    return "\n".join(lines + edges) + "\n"


def _escape(text: str) -> str:
    """Everything that Mermaid or HTML could read as markup becomes a character code."""
    return re.sub(r"[^\w .,\[\]/+-]", lambda match: f"#{ord(match[0])};", printable(text))


def _operator(node: ir.Node) -> str:
    return f"{node.domain}::{node.op_type}" if node.domain else node.op_type


def _type(value: ir.Value) -> str:
    names = {ir.DataType.FLOAT: "float32", ir.DataType.DOUBLE: "float64"}
    dtype = "?" if value.dtype is None else names.get(value.dtype, value.dtype.name.lower())
    sizes = [str(size if isinstance(size, int) else size.value or "?") for size in value.shape or ()]
    tensor = dtype if value.shape is None else f"{dtype}[{', '.join(sizes)}]"
    return f"sequence of {tensor}" if isinstance(value.type, ir.SequenceType) else tensor


def _table(rows: Iterable[tuple[str, str]]) -> list[str]:
    listed = list(rows)
    width = max((len(name) for name, _ in listed), default=0)
    return [f"  {name:{width}}  {text}" for name, text in listed]
