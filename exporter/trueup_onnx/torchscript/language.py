"""Tuples, optionals, dicts, objects, calls and exceptions."""

from __future__ import annotations

import re
from typing import Any

from trueup_onnx.errors import Unsupported
from trueup_onnx.torchscript import lists, scalars
from trueup_onnx.torchscript.code import Function, Step
from trueup_onnx.torchscript.data import UNSET, Box, Cell, Datum, Maybe, Raised, Refusal, Tensor
from trueup_onnx.torchscript.interpreter import Machine
from trueup_onnx.torchscript.modules import Module
from trueup_onnx.torchscript.primitives import primitive


@primitive("prim::Constant")
def constant(machine: Machine, step: Step) -> Any:
    return machine.attributes.adopt(step.node.output().toIValue(), f"the constant %{step.node.output().debugName()}")


@primitive("prim::Uninitialized")
def uninitialized(machine: Machine, step: Step) -> Any:
    return UNSET


@primitive("prim::Print", "aten::warn", "aten::set_grad_enabled", "prim::AddStatValue", forwards=True)
def no_effect(machine: Machine, step: Step, *args: Any) -> None:
    """These have no bearing on the results."""


@primitive(
    "aten::is_grad_enabled", "aten::is_autocast_enabled", "aten::is_autocast_cpu_enabled", "aten::has_torch_function"
)
def switched_off(machine: Machine, step: Step, *args: Any) -> bool:
    return False


@primitive("prim::Enter", "prim::Exit")
def context_manager(machine: Machine, step: Step, manager: Any) -> None:
    name = step.node.inputsAt(0).type().annotation_str
    if not name.endswith(".no_grad"):
        raise Unsupported(f"the context manager {name.rpartition('.')[2]} is not exported")


@primitive("prim::RaiseException", forwards=True)
def raise_exception(machine: Machine, step: Step, message: Any, kind: Any = None) -> None:
    raise Raised(message if isinstance(message, str) else "an exception")


@primitive("aten::format")
def format_text(machine: Machine, step: Step, template: str, *args: Any) -> str:
    if not all(type(x) in (int, str) for x in args):
        raise Unsupported("text is made from values that are known only at run time")
    first, *rest = template.split("{}")
    return first + "".join(f"{x}{text}" for x, text in zip(args, rest, strict=False))


@primitive("prim::TupleConstruct", forwards=True)
def tuple_construct(machine: Machine, step: Step, *args: Any) -> tuple[Any, ...]:
    return args


@primitive("prim::TupleUnpack")
def tuple_unpack(machine: Machine, step: Step, items: tuple[Any, ...]) -> Any:
    return items[0] if len(items) == 1 else items


@primitive("prim::TupleIndex")
def tuple_index(machine: Machine, step: Step, items: tuple[Any, ...], index: Any) -> Any:
    return lists.get_item(machine, step, Box(Cell(list(items))), index)


@primitive("prim::TupleSlice")
def tuple_slice(machine: Machine, step: Step, items: tuple[Any, ...]) -> tuple[Any, ...]:
    return items[step.node.i("beg") : step.node.i("end")]


@primitive(
    "prim::unchecked_cast", "prim::unchecked_unwrap_optional", "aten::_unwrap_optional", "aten::wait", forwards=True
)
def unwrap(machine: Machine, step: Step, x: Any) -> Any:
    narrowed = step.node.output().type().kind() not in ("OptionalType", "UnionType", "AnyType")
    if narrowed and x is None and step.node.output().type().kind() != "NoneType":
        raise Raised("an optional that is None is unwrapped")
    return x.value if narrowed and isinstance(x, Maybe) else x


@primitive("aten::__is__", "aten::__isnot__")
def identical(machine: Machine, step: Step, a: Any, b: Any) -> Any:
    if b is not None and a is None:
        a, b = b, a
    if isinstance(a, Maybe) and b is None:
        return (
            a.present
            if step.kind == "aten::__isnot__"
            else scalars.compute(machine.evaluator, "aten::__not__", a.present)
        )
    if a is not b and b is not None:
        if isinstance(a, Tensor | Box) and isinstance(b, Tensor | Box):
            unknown = a.cell is not b.cell and not a.cell.aliases.isdisjoint(b.cell.aliases)
        else:
            unknown = not (isinstance(a, bool) and isinstance(b, bool))
        if unknown:
            raise Unsupported("whether two values are the same object is known only at run time")
    return (a is b) == (step.kind == "aten::__is__")


@primitive("prim::isinstance")
def is_instance(machine: Machine, step: Step, x: Any) -> Any:
    wanted = re.findall(r"types=\[(.*)\]\]", str(step.node))[0].split(", ")
    value = x.value if isinstance(x, Maybe) else x
    if isinstance(value, Box | tuple | Module):
        found = False
        if not set(wanted) <= {"Tensor", "int", "float", "bool", "str", "NoneType"}:
            raise Unsupported("the type of a container is tested")
    else:
        found = ("Tensor" if isinstance(value, Tensor) else type(scalars.sample_of(value)).__name__) in wanted
    return scalars.choose(machine.evaluator, x.present, found, "NoneType" in wanted) if isinstance(x, Maybe) else found


@primitive("prim::EnumValue", "prim::EnumName")
def enum_field(machine: Machine, step: Step, member: Any) -> Any:
    return member.value if step.kind == "prim::EnumValue" else member.name


@primitive("aten::eq.enum", "aten::ne.enum")
def enum_compare(machine: Machine, step: Step, a: Any, b: Any) -> bool:
    return bool(a == b) == (step.kind == "aten::eq")


@primitive("aten::divmod")
def quotient_and_remainder(machine: Machine, step: Step, a: Any, b: Any) -> tuple[Any, Any]:
    evaluator = machine.evaluator
    return scalars.compute(evaluator, "aten::floordiv", a, b), scalars.compute(evaluator, "aten::remainder", a, b)


@primitive("prim::CreateObject")
def create_object(machine: Machine, step: Step) -> Box:
    return Box(Cell({}))


@primitive("prim::GetAttr")
def get_attribute(machine: Machine, step: Step, owner: Module | Box) -> Any:
    name = step.node.s("name")
    return machine.attributes.get(owner, name) if isinstance(owner, Module) else lists.content(owner)[name]


@primitive("prim::SetAttr", forwards=True)
def set_attribute(machine: Machine, step: Step, owner: Module | Box | Refusal, value: Any) -> None:
    if isinstance(owner, Refusal):
        raise owner
    if isinstance(owner, Module):
        machine.attributes.set(owner, step.node.s("name"), value)
    else:
        machine.heap.write(owner.cell, {**lists.content(owner), step.node.s("name"): value})


@primitive("prim::ModuleContainerIndex")
def submodule(machine: Machine, step: Step, container: Module, key: Any) -> Any:
    if isinstance(key, Datum):
        raise Unsupported("a submodule is chosen by an index that is known only at run time")
    return machine.attributes.get(container, str(key))


@primitive("prim::CallMethod", "prim::CallFunction", forwards=True)
def call(machine: Machine, step: Step, *args: Any) -> Any:
    if isinstance(args[0], Refusal):
        raise args[0]
    if isinstance(args[0], Module):
        results = machine.invoke(machine.attributes.method(args[0], step.node.s("name")), args, args[0].path)
    else:
        results = machine.invoke(step.callee, args)
    return results[0] if len(results) == 1 else tuple(results)


@primitive("prim::fork", forwards=True)
def fork(machine: Machine, step: Step, *args: Any) -> Any:
    return machine.invoke(Function(step.node.g("Subgraph")), args)[0]


def _key(key: Any) -> Any:
    if not isinstance(key, str | int | float):
        raise Unsupported("the key of a dict is known only at run time")
    return key


@primitive("prim::DictConstruct", forwards=True)
def dict_construct(machine: Machine, step: Step, *args: Any) -> Box:
    return Box(Cell({_key(key): value for key, value in zip(args[::2], args[1::2], strict=True)}))


@primitive("aten::dict", "dict:aten::copy")
def dict_from(machine: Machine, step: Step, source: Box | None = None) -> Box:
    contents = {} if source is None else lists.content(source)
    return Box(Cell(contents if isinstance(contents, dict) else {_key(key): x for key, x in lists.items(source)}))  # type: ignore[arg-type]


@primitive("dict:aten::__getitem__")
def dict_item(machine: Machine, step: Step, box: Box, key: Any) -> Any:
    if _key(key) not in lists.content(box):
        raise Raised(f"KeyError: {key!r}")
    return lists.content(box)[key]


@primitive("dict:aten::get")
def dict_get(machine: Machine, step: Step, box: Box, key: Any, default: Any = None) -> Any:
    return lists.content(box).get(_key(key), default)


@primitive("dict:aten::__contains__")
def dict_contains(machine: Machine, step: Step, box: Box, key: Any) -> bool:
    return _key(key) in lists.content(box)


@primitive("dict:aten::len")
def dict_length(machine: Machine, step: Step, box: Box) -> int:
    return len(lists.content(box))


@primitive("dict:aten::keys", "dict:aten::values", "dict:aten::items")
def dict_listing(machine: Machine, step: Step, box: Box) -> Box:
    return Box(Cell(list(getattr(lists.content(box), step.kind.removeprefix("aten::"))())))


@primitive("dict:aten::_set_item")
def dict_set(machine: Machine, step: Step, box: Box, key: Any, value: Any) -> None:
    machine.heap.write(box.cell, {**lists.content(box), _key(key): value})


@primitive("dict:aten::setdefault")
def dict_set_default(machine: Machine, step: Step, box: Box, key: Any, value: Any) -> Any:
    if _key(key) not in lists.content(box):
        dict_set(machine, step, box, key, value)
    return lists.content(box)[key]


@primitive("dict:aten::update")
def dict_update(machine: Machine, step: Step, box: Box, other: Box) -> None:
    machine.heap.write(box.cell, {**lists.content(box), **lists.content(other)})


@primitive("dict:aten::pop", "dict:aten::Delete")
def dict_pop(machine: Machine, step: Step, box: Box, key: Any, *default: Any) -> Any:
    value = dict_get(machine, step, box, key, *default) if default else dict_item(machine, step, box, key)
    machine.heap.write(box.cell, {other: x for other, x in lists.content(box).items() if other != key})
    return value


@primitive("dict:aten::clear")
def dict_clear(machine: Machine, step: Step, box: Box) -> None:
    machine.heap.write(box.cell, {})
