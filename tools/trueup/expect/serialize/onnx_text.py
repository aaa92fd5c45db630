"""An ONNX model as canonical text, with a line for each node.

A value is named after the node that makes it (`Conv#3` is the third Conv) and an initializer after its first use
(`$Conv#3.1` is that node's input 1). So the model's own names do not show, and a new node renumbers only its own kind.
"""

from __future__ import annotations

import json
import re
from collections import ChainMap, Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import onnx
from onnx import AttributeProto, TensorProto

from trueup.expect.serialize.floats import FloatWriter, Location
from trueup.expect.serialize.masks import Masks
from trueup.expect.serialize.onnx_tensors import TensorWriter, element_type

_WIDTH = 110
# 17, onnx::Add_0, /a/Add_output_0, input.1, val_3
_GENERATED_VALUE = re.compile(r"\d+|onnx::\w+|/.*_output_\d+|\w+\.\d+|_?val_\d+")
# s77, u0, unk__3, Addout_dim_0
_GENERATED_DIMENSION = re.compile(r"\b(?:[su]\d+|unk__\d+)\b|^[A-Z][\w/.:]*_dim_\d+$")


def onnx_text(
    message: onnx.ModelProto | onnx.GraphProto | onnx.FunctionProto,
    location: Location,
    floats: FloatWriter,
    masks: Masks,
) -> str:
    """Render a model, a graph or a function.

    Raises:
        ValueError: A part of the model cannot be shown, so that a change to it would go unnoticed.
    """

    def writer(nodes: Iterable[onnx.NodeProto]) -> _GraphWriter:
        return _GraphWriter(TensorWriter(nodes, location, floats, masks))

    if isinstance(message, onnx.GraphProto):
        lines = writer(message.node).graph(message, ChainMap(), owner=None)
    elif isinstance(message, onnx.FunctionProto):
        lines = writer(message.node).function(message)
    else:
        if message.training_info or getattr(message, "configuration", None):
            raise ValueError("cannot write a model with training information or device configurations")
        lines = [_opsets(message.opset_import)]
        lines += writer(message.graph.node).graph(message.graph, ChainMap(), owner=None)
        for function in sorted(message.functions, key=lambda each: (each.domain, each.name, each.overload)):
            lines += writer(function.node).function(function)
    return "\n".join(lines) + "\n"


@dataclass
class _Label:
    label: str = ""
    """Empty for an initializer that nothing has used yet."""


_Labels = ChainMap[str, _Label]


class _GraphWriter:
    """Writes a graph or function with its subgraphs, which share one numbering."""

    def __init__(self, tensors: TensorWriter) -> None:
        self.tensors = tensors
        self.counts: Counter[str] = Counter()
        self.dimensions: dict[str, str] = {}

    def graph(self, graph: onnx.GraphProto, outer: _Labels, owner: str | None) -> list[str]:
        scope = outer.new_child()
        inputs = []
        for index, info in enumerate(graph.input):
            label = f"{owner}.{index}" if owner else _public(info.name, f"input#{index + 1}")
            scope[info.name] = _Label(label)
            inputs.append(f"{label}: {self.type(info.type)}")
        stored = [(tensor.name, self.tensors.dense(tensor)) for tensor in graph.initializer]
        stored += [(sparse.values.name, self.tensors.sparse(sparse)) for sparse in graph.sparse_initializer]
        weights = [(scope.maps[0].setdefault(name, _Label()), text) for name, text in stored]

        # An output's type is written once, on the output's line.
        declared = {info.name: info.type for info in graph.output}
        types = {info.name: info.type for info in graph.value_info if info.type != declared.get(info.name)}
        nodes = self.nodes(graph.node, scope, types)
        outputs = []
        for index, info in enumerate(graph.output):
            name = "" if owner else _public(info.name, f"output#{index + 1}") + " = "
            outputs.append(f"{name}{self.use(scope, info.name, f'output#{index + 1}')}: {self.type(info.type)}")
        for weight, _ in weights:
            weight.label = weight.label or "$" + self.number("unused")

        lines = _section("input", inputs, packed=len(graph.node) <= 1)
        for _, run in groupby(weights, key=lambda pair: len(graph.node) > 1 and pair[0].label.rpartition(".")[0]):
            lines.append("init " + ", ".join(f"{weight.label} = {text}" for weight, text in run))
        lines += nodes + _section("output", outputs, packed=len(graph.node) <= 1)
        for note in graph.quantization_annotation:
            pairs = [f"{_word(p.key)}={self.use(scope, p.value, '')}" for p in note.quant_parameter_tensor_names]
            lines.append(" ".join(["quantization", self.use(scope, note.tensor_name, ""), *sorted(pairs)]))
        return lines

    def function(self, function: onnx.FunctionProto) -> list[str]:
        scope: _Labels = ChainMap({name: _Label(f"input#{index + 1}") for index, name in enumerate(function.input)})
        types = {info.name: info.type for info in function.value_info}
        lines = [_opsets(function.opset_import)]
        lines += _section("input", [f"{scope[name].label}: {self.type(types.get(name))}" for name in function.input])
        defaults, blocks = self.attributes(function.attribute_proto, scope, "default")
        lines += _section("attribute", [*map(_word, sorted(function.attribute)), *defaults]) + blocks
        lines += self.nodes(function.node, scope, types)
        lines += _section("output", [self.use(scope, name, "") for name in function.output])
        return [f"function {_operator(function.domain, function.name, function.overload)}:", *_indented(lines)]

    def nodes(self, nodes: Sequence[onnx.NodeProto], scope: _Labels, types: dict[str, onnx.TypeProto]) -> list[str]:
        labels = [self.number(_operator(node.domain, node.op_type, node.overload)) for node in nodes]
        made = [
            {name: _Label(f"{label}.{i}" if len(node.output) > 1 else label) for i, name in enumerate(node.output)}
            for node, label in zip(nodes, labels, strict=True)
        ]
        for values in made:  # for graphs that are not sorted, where a use comes before its node
            scope.update({name: value for name, value in values.items() if name not in scope})
        lines = []
        for node, label, values in zip(nodes, labels, made, strict=True):
            arguments = [self.use(scope, name, f"{label}.{index}") for index, name in enumerate(node.input)]
            attributes, blocks = self.attributes(node.attribute, scope, label, next(iter(node.output), ""))
            results = [self.type(types.get(name)) if name else "_" for name in node.output]
            line = " ".join([f"{label}({', '.join(arguments)})", *attributes])
            if results != ["?"]:
                line += f" -> {results[0]}" if len(results) == 1 else f" -> ({', '.join(results)})"
            lines += [line, *blocks]
            scope.update(values)
        return lines

    def attributes(
        self, attributes: Iterable[AttributeProto], scope: _Labels, owner: str, output: str = ""
    ) -> tuple[list[str], list[str]]:
        """Give the `name=value` words, and the lines of the attributes that are graphs."""
        words, blocks = [], []
        for attribute in sorted(attributes, key=lambda each: each.name):
            name, kind = _word(attribute.name), AttributeProto.AttributeType.Name(attribute.type).lower()
            if attribute.ref_attr_name:
                words.append(f"{name}={kind}@{_word(attribute.ref_attr_name)}")
                continue
            if attribute.type == AttributeProto.UNDEFINED:
                raise ValueError(f"the attribute {name} of {owner} has no type")
            value = onnx.helper.get_attribute_value(attribute)
            if kind == "graph" or (kind == "graphs" and value):
                graphs = {name: value} if kind == "graph" else {f"{name}[{i}]": each for i, each in enumerate(value)}
                for title, graph in graphs.items():
                    blocks += _indented([f"{title}:", *_indented(self.graph(graph, scope, f"{owner}.{title}"))])
            elif isinstance(value, list):
                items = [self.constant(item, f"{owner}.{name}[{i}]", output) for i, item in enumerate(value)]
                words.append(f"{name}=[{','.join(items)}]" if value else f"{name}={kind}[]")
            else:
                words.append(f"{name}={self.constant(value, f'{owner}.{name}', output)}")
        return words, blocks

    def constant(self, value: object, place: str, output: str) -> str:
        if isinstance(value, TensorProto):
            return self.tensors.dense(value, place, output)
        if isinstance(value, onnx.SparseTensorProto):
            return self.tensors.sparse(value)
        if isinstance(value, onnx.TypeProto):
            return f"type({self.type(value)})"
        return self.tensors.elements([value], 32, place)[0]

    def use(self, scope: _Labels, name: str, place: str) -> str:
        if not name:
            return "_"
        if name not in scope:
            scope.maps[-1][name] = _Label("!" + self.number("undefined"))
        value = scope[name]
        if not value.label:
            value.label = "$" + (self.number("result") if place.startswith("output#") else place)
        return value.label

    def number(self, kind: str) -> str:
        self.counts[kind] += 1
        return f"{kind}#{self.counts[kind]}"

    def type(self, proto: onnx.TypeProto | None) -> str:
        kind = proto.WhichOneof("value") if proto is not None else None
        if kind is None:
            return "?"
        inner = getattr(proto, kind)
        if kind in ("tensor_type", "sparse_tensor_type"):
            shape = f"[{','.join(map(self.dimension, inner.shape.dim))}]" if inner.HasField("shape") else "[...]"
            return ("sparse_" if kind == "sparse_tensor_type" else "") + element_type(inner.elem_type) + shape
        if kind == "map_type":
            return f"map({element_type(inner.key_type)},{self.type(inner.value_type)})"
        if kind == "opaque_type":
            return f"opaque({_operator(inner.domain, inner.name, '')})"
        return f"{kind.removesuffix('_type')}({self.type(inner.elem_type)})"

    def dimension(self, dimension: onnx.TensorShapeProto.Dimension) -> str:
        if dimension.HasField("dim_value"):
            return str(dimension.dim_value)
        if not dimension.dim_param:
            return "?"
        name = _GENERATED_DIMENSION.sub(
            lambda match: self.dimensions.setdefault(match[0], f"s{len(self.dimensions)}"), dimension.dim_param
        )
        return _word(name)


def _section(keyword: str, items: list[str], *, packed: bool = False) -> list[str]:
    line = f"{keyword} {', '.join(items)}"
    return [line] if items and (packed or len(line) <= _WIDTH) else [f"{keyword} {item}" for item in items]


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> str:
    versions = sorted(f"{_word(entry.domain or 'ai.onnx')}={entry.version}" for entry in imports)
    return f"opset {', '.join(versions) or 'none'}"


def _operator(domain: str, name: str, overload: str) -> str:
    prefix = "" if domain in ("", "ai.onnx") else f"{_word(domain)}::"
    return prefix + _word(name) + (f":{_word(overload)}" if overload else "")


def _public(name: str, placeholder: str) -> str:
    return placeholder if _GENERATED_VALUE.fullmatch(name) else _word(name)


def _word(name: str) -> str:
    """Quote a name that could be taken for a number or for the syntax around it."""
    return name if name != "_" and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.]*", name) else json.dumps(name)
