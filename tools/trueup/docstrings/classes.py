"""The signature of a class: what its constructor takes, wherever that is defined or generated."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterator

from trueup.analysis.names import External
from trueup.analysis.scopes import Binding, Scope
from trueup.docstrings import records
from trueup.docstrings.decorators import decorated, wrapper_additions
from trueup.docstrings.functions import function_signature
from trueup.docstrings.signature import ANYTHING, NOTHING, Parameter, Signature, accepting, as_written
from trueup.engine.checker import Context
from trueup.syntax.nodes import Function, last_name

_WITHOUT_CONSTRUCTOR = re.compile(
    r"abc\.ABC|typing\.(?!NamedTuple|TypedDict)\w+|collections\.abc\.\w+|contextlib\.\w*Context\w+"
)
_PLAIN_METACLASSES = (External("abc.ABCMeta"), External("builtins.type"))
_CALLED = ("__call__", "forward")
_DEFINES: dict[str, Callable[[Scope], object]] = {
    "__init__": lambda cls: "__init__" in cls.bindings or getattr(cls.node, "decorator_list", None),
    "__new__": lambda cls: "__new__" in cls.bindings,
    "__call__": lambda cls: "__call__" in cls.bindings,
    "forward": lambda cls: "forward" in cls.bindings,
}


def _is_customised(cls: Scope) -> bool:
    """Whether a class has a decorator, metaclass or hook that may change the constructors of its subclasses."""
    assert isinstance(cls.node, ast.ClassDef)
    return bool(cls.node.decorator_list or cls.node.keywords or "__init_subclass__" in cls.bindings)


def own_method(cls: Scope, name: str) -> Scope | None:
    """The last `def` of that name in a class's body."""
    bindings = cls.bindings.get(name)
    return cls.child(bindings[-1].node) if bindings and isinstance(bindings[-1].node, Function) else None


def class_signature(cls: Scope, context: Context) -> Signature | None:
    """None if neither the class nor a base defines or generates a constructor."""
    if own := _constructor(cls, "__init__", context):
        new = _constructor(cls, "__new__", context)
    else:
        own, new = _inherited(cls, "__init__", context), _inherited(cls, "__new__", context)
        if new and new is not ANYTHING and own is ANYTHING:  # as in a subclass of `tuple`
            own = None
    if own and new and _makes_other_classes(cls):
        return own.widened(new)
    if own and new and new is not ANYTHING:  # both are called with the same arguments
        first, second = (new, own) if own.any_keyword and not new.any_keyword else (own, new)
        own = first.widened(second)._replace(
            any_keyword=own.any_keyword and new.any_keyword, any_positional=own.any_positional and new.any_positional
        )
    return own or new


def _makes_other_classes(cls: Scope) -> bool:
    """Whether `__new__` may return an object of another class, whose `__init__` then gets the arguments."""
    new = own_method(cls, "__new__")
    if not new:
        return False
    own = next(iter(as_written(new).parameters), None)
    made = [node.args[:1] for node in ast.walk(new.node) if isinstance(node, ast.Call) and last_name(node) == "__new__"]
    returned = [node.value for node in new.statements if isinstance(node, ast.Return)]
    is_factory = any(isinstance(value, ast.Call) and last_name(value) != "__new__" for value in returned)
    return (
        is_factory
        or any(last_name(argument) != own for arguments in made for argument in arguments)
        or len(new.bindings.get(own or "", ())) > 1
    )


def class_extras(cls: Scope, signature: Signature | None, documented: Collection[str], context: Context) -> Signature:
    """Widen a class's signature by what takes longer to find out: decorators, metaclasses and other uses of `Args`."""
    assert isinstance(cls.node, ast.ClassDef)
    order = list(context.names.mro_where(cls, _is_customised))
    scopes = [base for base in order if isinstance(base, Scope)]
    if signature is None:
        is_partial = (
            External("typing.Protocol") in order or External("abc.ABC") in order or "mixin" in cls.node.name.lower()
        )
        is_generated = any(
            getattr(base.node, "keywords", None) or "__init_subclass__" in base.bindings for base in scopes
        )
        signature = ANYTHING if is_partial or is_generated else _members(cls, context)
    elif not all(name in signature.parameters for name in documented):
        for name in _CALLED:  # the docstring may describe calling an instance
            bases = (base for base in context.names.mro_where(cls, _DEFINES[name]) if isinstance(base, Scope))
            method = next((method for base in bases if (method := own_method(base, name))), None)
            call = as_written(method) if method else NOTHING
            if all(name in call.parameters for name in documented):
                return call
            if len((call.parameters.keys() - signature.parameters.keys()).intersection(documented)) > 1:  # or both
                signature = signature.widened(Signature(call.parameters))
        is_inherited = not any(_constructor(cls, name, context) for name in ("__init__", "__new__"))
        members = (
            _members(cls, context) if is_inherited and signature.parameters.keys().isdisjoint(documented) else None
        )
        if members and not members.parameters.keys().isdisjoint(documented):  # it is not about the base's constructor
            signature = members.widened(signature)
        signature = signature.widened(accepting(_learnt_parameters(cls), cls))
    for base in scopes:
        signature = signature.widened(_metaclass_additions(base, context))
        if base is not cls and not own_method(cls, "__init__"):
            signature = decorated(signature, base, context)
    return decorated(signature, cls, context)


def _learnt_parameters(cls: Scope) -> Iterator[str]:
    """The `w` of each `self.w = Parameter(...)`. Under a model's `Parameters`, these are what is meant."""
    init = own_method(cls, "__init__")
    for statement in init.statements if init else ():
        if isinstance(statement, ast.Assign) and last_name(statement.value) == "Parameter":
            yield from (target.attr for target in statement.targets if isinstance(target, ast.Attribute))


def _members(cls: Scope, context: Context) -> Signature:
    """What the docstring of a class that has no constructor may list: attributes, and what its methods take."""
    methods = [as_written(method) for name in cls.bindings if (method := own_method(cls, name))]
    order = context.names.mro_where(cls, records.attribute_names)
    attributes = [accepting(records.attribute_names(base), base) for base in order if isinstance(base, Scope)]
    return NOTHING.widened(*(method._replace(any_positional=False) for method in methods), *attributes)


def _inherited(cls: Scope, name: str, context: Context) -> Signature | None:
    if External("typing.TypedDict") in context.names.mro_where(cls, _is_customised):
        order = context.names.mro(cls)
        known = all(isinstance(base, Scope) or (base and base.name.startswith("typing.")) for base in order)
        own, *inherited = (records.annotated_fields(base) for base in order if isinstance(base, Scope))
        return own.widened(*inherited, NOTHING if known else ANYTHING)
    for base in context.names.mro_where(cls, _DEFINES[name]):
        if not isinstance(base, Scope):
            if not (base and _WITHOUT_CONSTRUCTOR.fullmatch(base.name)):
                return ANYTHING
        elif signature := _constructor(base, name, context):
            return signature
    return None


def _constructor(cls: Scope, name: str, context: Context) -> Signature | None:
    """The `__init__` or `__new__` that a class has of its own."""
    assert isinstance(cls.node, ast.ClassDef) and cls.parent
    if bindings := cls.bindings.get(name):
        methods = [cls.child(binding.node) for binding in bindings if isinstance(binding.node, Function)]
        if len(methods) < len(bindings):
            return ANYTHING
        *earlier, last = (function_signature(method, context) for method in methods)
        return last.widened(*earlier)
    if name == "__init__":
        decorator = records.record_decorator(cls, context)
        return (
            _generated_init(cls, context)
            if decorator and not records.is_false(records.keyword(decorator[1], "init"))
            else None
        )
    for base in cls.node.bases:
        if context.names.qualified(base, cls.parent) == "typing.NamedTuple":
            return records.annotated_fields(cls)
        if not own_method(cls, "__init__") and (fields := records.functional_fields(base, cls.parent, context)):
            return fields
    return None


def _generated_init(cls: Scope, context: Context) -> Signature:
    fields: dict[str, Parameter | None] = {}
    unknown = NOTHING
    for base in reversed(context.names.mro(cls)):
        if isinstance(base, Scope):
            own = records.record_fields(base, context)
            fields |= {
                name: field and field._replace(expected=field.expected and base is cls) for name, field in own.items()
            }
            unknown = unknown if base is cls else decorated(unknown, base, context)
        elif not (base and (_WITHOUT_CONSTRUCTOR.fullmatch(base.name) or base.name.startswith("builtins."))):
            unknown = ANYTHING
    return Signature({name: field for name, field in fields.items() if field}).widened(unknown)


def _metaclass_additions(cls: Scope, context: Context) -> Signature:
    assert cls.parent
    node = next((item.value for item in getattr(cls.node, "keywords", ()) if item.arg == "metaclass"), None)
    target = context.names.resolve_one(node, cls.parent) if node else _PLAIN_METACLASSES[0]
    order = (
        [target]
        if not isinstance(target, Binding) or not isinstance(target.node, ast.ClassDef)
        else context.names.mro(target.scope.child(target.node))
    )
    additions = NOTHING
    for base in order:
        if not isinstance(base, Scope):
            if base not in _PLAIN_METACLASSES:
                return ANYTHING
        elif call := own_method(base, "__call__"):
            additions = additions.widened(wrapper_additions(call, context))
    return additions
