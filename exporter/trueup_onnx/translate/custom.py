"""Translations that users supply: Python functions, and ONNX functions that are embedded in the model."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import onnx
import onnx_ir as ir

from trueup_onnx.errors import ExportWarning, Unsupported, invalid
from trueup_onnx.torch_internals.operators import qualified_name
from trueup_onnx.translate import opsets, registry
from trueup_onnx.translate.builder import Builder, constant
from trueup_onnx.translate.traced import traced
from trueup_onnx.translate.translator import parameters
from trueup_onnx.translate.values import Value


def register_symbolic(operator: Any, function: Any, since_opset: int = opsets.LOWEST) -> None:
    """Translate an operator with your own function in all later exports.

    Any warning about the registration is given now, and not again when the function is used.

    Args:
        operator: `"namespace::name"` for all overloads, `"namespace::name.overload"` for one, or the operator itself
            from `torch.ops`.
        function: A Python function, called with a `Builder` and the operator's arguments. Or an onnx-script function
            or `onnx.FunctionProto`, which is embedded as a local function: its inputs take the operator's leading
            arguments, and its attributes the arguments of the same name.
        since_opset: The first opset for which the function is used.

    Raises:
        ExportError: An argument is not of one of these forms.
    """
    name = _operator_name(operator, "operator")
    if not isinstance(since_opset, int):
        raise invalid("since_opset", f"expected a number, not {since_opset!r}")
    if not _is_onnx_function(function) and not callable(function):
        raise invalid("function", "expected a Python function, an onnx-script function or a FunctionProto")
    entry = _entry(name, function, since_opset)
    others = [each for each in registry.registered.get(name, []) if each.since != since_opset]
    if len(others) < len(registry.registered.get(name, [])):
        warnings.warn(f"this replaces the function that was registered for {name}", ExportWarning, stacklevel=2)
    elif any(
        key == name or name in (key.partition(".")[0], f"{key}.{name.partition('.')[2]}") for key in registry.built_in()
    ):
        warnings.warn(f"this overrides the built-in translation of {name}", ExportWarning, stacklevel=2)
    registry.registered[name] = [*others, entry]


def unregister_symbolic(operator: Any) -> None:
    """Forget the functions registered for an operator, at every opset."""
    registry.registered.pop(_operator_name(operator, "operator"), None)


def translation_table(table: Any) -> registry.Table:
    """The `custom_translation_table` of one export."""
    argument = "custom_translation_table"
    if not isinstance(table, Mapping):
        raise invalid(argument, "expected a dict from operators to ONNX functions")
    found = {}
    for operator, function in table.items():
        name = _operator_name(operator, argument)
        if not _is_onnx_function(function) and not callable(function):
            raise invalid(argument, f"expected a function for {name}, not {type(function).__name__}")
        found[name] = [_entry(name, function, opsets.LOWEST) if _is_onnx_function(function) else traced(function)]
    return found


def _operator_name(operator: Any, argument: str) -> str:
    if name := qualified_name(operator):
        return name
    if isinstance(operator, str):
        namespace, _, name = operator.partition("::")
        if namespace.isidentifier() and all(part.isidentifier() for part in name.split(".", 1)):
            return operator
    raise invalid(argument, f"expected an operator such as 'namespace::name', not {operator!r}")


def _is_onnx_function(function: Any) -> bool:
    return isinstance(function, onnx.FunctionProto) or hasattr(function, "to_function_proto")


def _entry(name: str, function: Any, since: int) -> registry.Symbolic:
    return registry.Symbolic.of(LocalFunction(function) if _is_onnx_function(function) else function, since, True)


class LocalFunction:
    """A symbolic function that calls an ONNX function and embeds it, with the functions that it calls in turn."""

    def __init__(self, function: Any) -> None:
        if isinstance(function, onnx.FunctionProto):
            self.proto, called = function, []
        else:
            self.proto = function.to_function_proto()
            called = [each.to_function_proto() for each in _called_functions(function)]
        if self.proto.domain in ("", "ai.onnx"):
            raise invalid("function", f"{self.proto.name} needs a domain of its own")
        self.protos = [*called, self.proto]

    def __call__(self, g: Builder, /, *args: Any, **kwargs: Any) -> Value | list[Value]:
        operator = g.translator.operator
        for proto in self.protos:
            _embed(g, proto)
        count = len(self.proto.input)
        declared = parameters(operator) or ()
        floats = [x.dtype for x in args if isinstance(x, Value) and x.kind == "tensor"]
        inputs = []
        for index, argument in enumerate(args[:count]):
            integral = index < len(declared) and declared[index].type in ("int", "SymInt", "bool")
            if isinstance(argument, int | float) and floats and not integral:
                argument = g.const(
                    argument, floats[0] if isinstance(argument, int) or floats[0].is_floating_point else None
                )
            elif isinstance(argument, list | tuple) and any(
                isinstance(x, Value) and x.kind == "tensor" for x in argument
            ):
                argument = g.op("SequenceConstruct", *argument)
            inputs.append(argument)
        rest = {parameter.name: x for parameter, x in zip(declared[count:], args[count:], strict=False)} | kwargs
        attributes = self._attributes(operator, rest)
        outputs = g.multi(f"{self.proto.domain}::{self.proto.name}", len(self.proto.output), *inputs, **attributes)
        return outputs[0] if len(outputs) == 1 else outputs

    def _attributes(self, operator: str, arguments: dict[str, Any]) -> dict[str, Any]:
        names = {*self.proto.attribute, *(attribute.name for attribute in self.proto.attribute_proto)}
        kinds = {x.ref_attr_name: x.type for node in _nodes(self.proto) for x in node.attribute if x.ref_attr_name}
        defaults = {parameter.name: parameter.default for parameter in parameters(operator) or ()}
        attributes = {}
        for name, argument in arguments.items():
            if name in names:
                value = constant(argument, f"the attribute `{name}`")
                attributes[name] = float(value) if kinds.get(name) == onnx.AttributeProto.FLOAT else value
            elif isinstance(argument, Value) or argument != defaults.get(name):
                raise Unsupported(f"{self.proto.name} has no input or attribute for the argument `{name}`")
        return attributes


def _called_functions(function: Any) -> list[Any]:
    return list(function.function_ir.get_called_functions().values())


def _nodes(body: onnx.FunctionProto | onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in body.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def _embed(g: Builder, proto: onnx.FunctionProto) -> None:
    """A model has one version of the standard operators, so the function's must mean the same in it."""
    embedded = g.translator.embedded.setdefault((proto.domain, proto.name), proto)
    if embedded != proto:
        raise Unsupported(f"two different functions are called {proto.domain}::{proto.name}")
    if (proto.domain, proto.name) in g.translator.functions:
        return
    versions = {entry.domain: entry.version for entry in proto.opset_import}
    written_for = versions.pop("", g.opset)
    for op_type in sorted({node.op_type for node in _nodes(proto) if not node.domain}):
        opsets.require_same_meaning(op_type, written_for, g.opset, proto.name)
    function = ir.serde.deserialize_function(proto)
    function.opset_imports[""] = g.opset
    g.translator.functions[proto.domain, proto.name] = function
    for domain, version in versions.items():
        function.opset_imports[domain] = g.translator.domains.setdefault(domain, version)
