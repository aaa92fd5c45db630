"""Models of the builtins, the methods of strings and dicts, and the few library functions that sites use."""

from __future__ import annotations

import ast
import itertools
import math
import re
from collections.abc import Sequence

from trueup.editing.edits import Declined
from trueup.templates.interpreter import constants
from trueup.templates.interpreter.attributes import get_attribute, has_attribute, set_attribute
from trueup.templates.interpreter.constants import NotStatic
from trueup.templates.interpreter.machine import AbstractMachine
from trueup.templates.interpreter.resolver import names_in
from trueup.templates.values import Abstract, Const, Container, Def, EvaluatedCall, Namespace, Preset, Unknown

DICT_METHODS = frozenset({"get", "items", "keys", "setdefault", "update", "values"})
_ITERATORS = ("zip", "enumerate", "reversed", "range", "itertools.product", "itertools.chain")
_DATA_TYPES = {f"builtins.{kind.__name__}": kind for kind in (bool, bytes, dict, float, int, list, set, str, tuple)}
# In source for `exec`, or in a piece of it: `def get_{name}(`, `def %s(`, `f = lambda`.
_DEFINES_A_FUNCTION = re.compile(r"^[ \t]*(?:async )?def (?:[\w{%$]|$)|= *lambda\b", re.MULTILINE)


def call_function(machine: AbstractMachine, name: str, call: EvaluatedCall) -> Abstract | None:
    """The result of a function with a qualified name. None, or `NotStatic`, if there is no model of this call."""
    node, scope = call.node, call.frame.scope
    match name.removeprefix("builtins."), call.arguments:
        case "functools.partial", [function, *arguments]:
            if any(map(machine.resolver.is_placeholder, arguments)):
                machine.obstacle("`functools.Placeholder` is not expanded")
            if isinstance(function, Preset) and not function.attributes:
                return Preset(function.function, function.arguments + arguments, function.keywords | call.keywords)
            return Preset(function, arguments, call.keywords)
        case "functools.update_wrapper", [Def() | Preset() as function, *_]:
            machine.obstacle("`update_wrapper` changes the function after it is made; `@wraps` can be expanded")
            return function
        case "isinstance", [value, classes]:
            return _is_instance(machine, value, classes)
        case ("typing.cast", [_, value]) | ("vars", [Namespace() as value]):
            return value
        case "globals", []:
            return Namespace(scope.source.scope)
        case "locals" | "vars", [] if isinstance(scope.node, ast.Module | ast.ClassDef):
            return Namespace(scope)
        case "setattr", [owner, key, value]:
            set_attribute(machine, owner, key, value, node.args[0])
            return Const(None)
        case "getattr", [owner, key] if isinstance(attribute := machine.plain(key), str):
            return get_attribute(machine, owner, attribute)
        case "hasattr", [owner, key]:
            return Const(has_attribute(machine, owner, key, inherited=True))
        case "exec", [text, *_]:
            machine.trace.executes |= any(map(_DEFINES_A_FUNCTION.search, _pieces_of_source(machine, text, call)))
            return machine.obstacle("the source that `exec` runs is not expanded")
        case "dict", [] | [_]:
            return _make_dict(machine, call)
        case "tuple" | "list", [iterable]:
            return machine.container(_DATA_TYPES[name], machine.items(iterable, node.args[0]))
        case "set" | "frozenset", [iterable] if machine.is_before_site or call.frame is machine.frame:  # a table
            members = machine.container(set, machine.items(iterable, node.args[0], any_order=True))
            members.lazy = name == "builtins.frozenset"  # it has no literal
            return members
        case "sorted", [table] if not call.keywords and getattr(machine.force(table), "kind", set) is not set:
            return _sorted(machine, machine.items(table, node.args[0]))
        case function_name, [_, *_] if function_name in _ITERATORS:
            rows = machine.container(list, _iterate(machine, function_name, call))
            rows.lazy, rows.is_iterator = True, function_name != "range"
            return rows
    if name not in constants.BUILTINS:
        return None
    keywords = {key: machine.plain(value) for key, value in call.keywords.items()}
    return constants.lift(constants.call(constants.BUILTINS[name], list(map(machine.plain, call.arguments)), keywords))


def call_method(machine: AbstractMachine, owner: Abstract, name: str, call: EvaluatedCall) -> Abstract | None:
    """The result of a method of a string, dict or namespace."""
    match owner, name:
        case Unknown(reason), _:
            raise Declined(reason)
        case Const(str(text)), _ if name in constants.STRING_METHODS:
            arguments = call.arguments
            if name == "join" and arguments and getattr(arguments[0], "lazy", False):
                arguments = [Container(list, machine.items(arguments[0], call.node))]
            keywords = {key: machine.plain(value) for key, value in call.keywords.items()}
            return constants.lift(constants.string_method(text, name, list(map(machine.plain, arguments)), keywords))
        case Namespace(), "update":
            table = _make_dict(machine, call)
            for key, value in zip(table.keys, table.items, strict=True):
                set_attribute(machine, owner, key, value, call.node)
            return Const(None)
        case Namespace(), "setdefault" if len(call.arguments) == 2:
            set_attribute(machine, owner, call.arguments[0], call.arguments[1], call.node)
            return machine.obstacle("what `setdefault` stores depends on the names that exist at run time")
        case Container(kind, items, keys), "get" if kind is dict and call.arguments:
            wanted, default, *_ = *call.arguments, Const(None)
            plain_keys, plain_key = list(map(machine.plain, keys)), machine.plain(wanted)
            return items[plain_keys.index(plain_key)] if plain_key in plain_keys else default
        case Container(kind, items, keys), "items" | "keys" | "values" if kind is dict:
            pairs: list[Abstract] = [machine.container(tuple, pair) for pair in zip(keys, items, strict=True)]
            view = machine.container(list, {"items": pairs, "keys": keys, "values": items}[name])
            view.lazy = True
            return view
    return None


def _is_instance(machine: AbstractMachine, value: Abstract, classes: Abstract) -> Const | None:
    """Known only if the classes are the built-in ones for data."""
    listed = classes.items if isinstance(classes, Container) and classes.kind is tuple else [classes]
    names = list(map(machine.resolver.qualified, listed))
    if not all(name in _DATA_TYPES for name in names):
        return None
    if machine.is_object(value):
        return Const(False)
    kinds, known = tuple(_DATA_TYPES[name] for name in names), machine.force(value)
    if isinstance(known, Container) and not known.lazy:
        return Const(issubclass(known.kind, kinds))
    return Const(isinstance(known.value, kinds)) if isinstance(known, Const) else None


def _pieces_of_source(machine: AbstractMachine, text: Abstract, call: EvaluatedCall) -> list[str]:
    """The argument of `exec` or, if that is not known, the strings around the call and in the variables named there."""
    if isinstance(known := machine.force(text), Const):
        return [str(known.value)]
    scope = call.frame.scope
    around = machine.site if scope is machine.scope else scope.node
    values = [found.value for name in names_in(scope.source, around) for found in scope.lookup(name)]
    parts = (part for node in (around, *values) if node for part in ast.walk(node))
    return [part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)]


def _make_dict(machine: AbstractMachine, call: EvaluatedCall) -> Container:
    pairs: list[Sequence[Abstract]] = []
    for argument in call.arguments:
        table = machine.table(argument, node := call.node.args[0])
        if table.kind is dict:
            pairs += zip(table.keys, table.items, strict=True)
        else:
            pairs += [machine.items(pair, node) for pair in machine.items(table, node)]
    pairs += [(Const(key), value) for key, value in call.keywords.items()]
    if any(len(pair) != 2 for pair in pairs):
        raise NotStatic("it raises")
    return machine.container(dict, [value for _, value in pairs], [key for key, _ in pairs])


def _sorted(machine: AbstractMachine, rows: list[Abstract]) -> Container:
    """Rows whose first cells differ are ordered by those alone."""
    keys = [machine.plain(row.items[0] if isinstance(row, Container) and row.items else row) for row in rows]
    order = constants.call(sorted, [keys])
    if any(left == right for left, right in itertools.pairwise(order)):
        raise NotStatic("rows tie")
    return machine.container(list, [rows[keys.index(key)] for key in order])


def _iterate(machine: AbstractMachine, function: str, call: EvaluatedCall) -> list[Abstract]:
    """What `zip` or one of its kind yields."""
    arguments, nodes = call.arguments, call.node.args
    if function == "range":
        numbers = constants.call(range, list(map(machine.plain, arguments)))
        return list(map(Const, numbers[: constants.MAX_ITEMS + 1]))
    if function.startswith("itertools.") and call.keywords:
        raise NotStatic("`repeat` is not followed")
    tables = arguments[:1] if function in ("enumerate", "reversed") else arguments
    columns = [machine.items(table, nodes[min(index, len(nodes) - 1)]) for index, table in enumerate(tables)]
    match function:
        case "reversed":
            return columns[0][::-1]
        case "itertools.chain":
            return list(itertools.chain(*columns))
        case "itertools.product":
            if math.prod(map(len, columns)) > constants.MAX_ITEMS:
                raise constants.TooLarge
            return [machine.container(tuple, row) for row in itertools.product(*columns)]
        case "enumerate":
            start = machine.plain([*arguments[1:], *call.keywords.values(), Const(0)][0])
            columns.insert(0, [Const(constants.binary(ast.Add(), start, index)) for index in range(len(columns[0]))])
        case "zip" if len(set(map(len, columns))) > 1 and any(map(machine.plain, call.keywords.values())):
            raise NotStatic("`strict` makes it raise")
    return [machine.container(tuple, row) for row in zip(*columns, strict=False)]
