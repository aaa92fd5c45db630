"""The signature of a class: what its constructor takes, wherever that is defined or generated."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from trueup.analysis.names import External
from trueup.analysis.scopes import Binding, Scope
from trueup.docstrings.signatures import dataclass_fields
from trueup.docstrings.signatures.ancestry import from_bases, gathered, outside_bases
from trueup.docstrings.signatures.decorators import decorated, wrapper_additions
from trueup.docstrings.signatures.functions import function_signature
from trueup.docstrings.signatures.signature import (
    ANYTHING,
    NOTHING,
    CallSignature,
    accepting,
    as_names,
    as_written,
    own_method,
)
from trueup.engine.checker import Context
from trueup.syntax.nodes import Function, keyword_value, last_name

# Bases from outside the project that take no arguments: `abc.ABC`, `typing.Generic`, `contextlib.ContextDecorator`.
_WITHOUT_CONSTRUCTOR = re.compile(
    r"abc\.ABC|typing\.(?!NamedTuple|TypedDict)\w+|collections\.abc\.\w+|contextlib\.\w*Context\w+"
)
_PLAIN_METACLASSES = (External("abc.ABCMeta"), External("builtins.type"))
# For `mro_where`, which needs the same function each time.
_DEFINES: dict[str, Callable[[Scope], object]] = {
    "__init__": lambda cls: "__init__" in cls.bindings,
    "__new__": lambda cls: "__new__" in cls.bindings,
    "__call__": lambda cls: "__call__" in cls.bindings,
    "forward": lambda cls: "forward" in cls.bindings,
}


def class_signature(cls: Scope, context: Context) -> CallSignature | None:
    """None if neither the class nor a base defines or generates a constructor."""
    if init := _constructor(cls, "__init__", context):
        new = _constructor(cls, "__new__", context)
    else:
        init, new = _inherited(cls, "__init__", context), _inherited(cls, "__new__", context)
        if new and init is ANYTHING:  # as in a subclass of `tuple`
            return new
    if not init or not new:
        return init or new
    if _makes_other_classes(cls):
        return init.widened(new)
    # Both are called with the same arguments. The one without `**kwargs` says which are to be documented.
    both = new.widened(init) if init.any_keyword and not new.any_keyword else init.widened(new)
    return CallSignature(
        both.parameters, init.any_keyword and new.any_keyword, init.any_positional and new.any_positional
    )


def _makes_other_classes(cls: Scope) -> bool:
    """Whether `__new__` may return an object of another class, whose `__init__` then gets the arguments."""
    new = own_method(cls, "__new__")
    if not new:
        return False
    cls_name = next(iter(as_written(new).parameters), "")
    calls = [node for node in ast.walk(new.node) if isinstance(node, ast.Call) and last_name(node) == "__new__"]
    returned = [node.value for node in new.statements if isinstance(node, ast.Return)]
    return (
        any(isinstance(value, ast.Call) and value not in calls for value in returned)  # `return make(...)`
        or any(call.args and last_name(call.args[0]) != cls_name for call in calls)  # `super().__new__(Other)`
        or len(new.bindings.get(cls_name, ())) > 1  # `cls = Other`
    )


def class_extras(
    cls: Scope, signature: CallSignature | None, documented: Collection[str], context: Context
) -> CallSignature:
    """Widen a class's signature by what takes longer to find out: decorators, metaclasses and other uses of `Args`."""
    if signature is None:
        signature = ANYTHING if _is_only_an_interface(cls, context) else _members(cls, context)
    elif not all(name in signature.parameters for name in documented):
        for name in ("__call__", "forward"):  # the docstring may describe calling an instance, or that as well
            call = _inherited_method(cls, name, context)
            lists_its_keywords = any(each.stars == 2 and each.name in documented for each in call.parameters.values())
            is_only_about_call = lists_its_keywords and signature.parameters.keys().isdisjoint(documented)
            if is_only_about_call or all(name in call.parameters for name in documented):
                return call
            if len((call.parameters.keys() - signature.parameters.keys()).intersection(documented)) > 1:
                signature = signature.widened(CallSignature(call.parameters))
        is_inherited = not any(_constructor(cls, name, context) for name in ("__init__", "__new__"))
        if signature.parameters.keys().isdisjoint(documented):  # it may be about the members instead
            members = _members(cls, context)
            if not signature.expected or (is_inherited and not members.parameters.keys().isdisjoint(documented)):
                signature = members.widened(signature)
        signature = signature.widened(accepting(_learnt_parameters(cls), cls))
    signature = signature.widened(accepting(gathered(_taken_by_hooks, cls, context), cls))
    if not own_method(cls, "__init__"):
        signature = signature.widened(accepting(from_bases(_added_by_decorators, cls, context), cls))
    return decorated(signature, cls, context)


def _is_only_an_interface(cls: Scope, context: Context) -> bool:
    """Whether the docstring of a class without a constructor may describe one that is supplied elsewhere."""
    assert isinstance(cls.node, ast.ClassDef)
    is_placeholder = not cls.node.bases and not cls.node.decorator_list and len(cls.node.body) == 1
    is_abstract = any(base in ("typing.Protocol", "abc.ABC") for base in outside_bases(cls, context))
    return is_placeholder or is_abstract or "mixin" in cls.node.name.lower() or bool(gathered(_hooks, cls, context))


def _hooks(cls: Scope, _: Context) -> list[str]:
    """The means by which a class may give its subclasses a constructor."""
    keywords = [keyword.arg or "**" for keyword in getattr(cls.node, "keywords", ())]
    return [*keywords, "__init_subclass__"] if "__init_subclass__" in cls.bindings else keywords


def _taken_by_hooks(cls: Scope, context: Context) -> list[str]:
    """What a metaclass takes from a call, and `__init_subclass__` from a `class` statement."""
    hook = own_method(cls, "__init_subclass__")
    return [*as_names(_metaclass_additions(cls, context)), *(as_written(hook).expected if hook else ())]


def _added_by_decorators(cls: Scope, context: Context) -> list[str]:
    return as_names(decorated(NOTHING, cls, context))


def _inherited_method(cls: Scope, name: str, context: Context) -> CallSignature:
    for base in context.names.mro_where(cls, _DEFINES[name]):
        if isinstance(base, Scope) and (method := own_method(base, name)):
            return as_written(method)
    return NOTHING


def _learnt_parameters(cls: Scope) -> Iterator[str]:
    """The `w` of each `self.w = Parameter(...)`. Under a model's `Parameters`, these are what is meant."""
    init = own_method(cls, "__init__")
    for statement in init.statements if init else ():
        if isinstance(statement, ast.Assign) and last_name(statement.value) == "Parameter":
            yield from (target.attr for target in statement.targets if isinstance(target, ast.Attribute))


def method_parameters(cls: Scope) -> CallSignature:
    """What a class's methods take, and the functions that they define."""
    methods = (as_written(scope) for scope in cls.definitions() if isinstance(scope.node, Function))
    return NOTHING.widened(*(method._replace(any_positional=False) for method in methods))


def _members(cls: Scope, context: Context) -> CallSignature:
    """What the docstring of a class that has no constructor may list: attributes, and what its methods take."""
    return method_parameters(cls).widened(accepting(gathered(_attributes, cls, context), cls))


def _attributes(cls: Scope, _: Context) -> list[str]:
    return dataclass_fields.attribute_names(cls)


def _inherited(cls: Scope, name: str, context: Context) -> CallSignature | None:
    outside = outside_bases(cls, context)
    if "typing.TypedDict" in outside:
        inherited = accepting(from_bases(_annotated_fields, cls, context), cls)
        is_known = all(base.startswith("typing.") for base in outside)
        return dataclass_fields.annotated_fields(cls).widened(inherited, NOTHING if is_known else ANYTHING)
    has_record = name == "__init__" and from_bases(_record_decorators, cls, context)
    for base in context.names.mro_where(cls, _may_have_init if has_record else _DEFINES[name]):
        if isinstance(base, External) and base.name in dataclass_fields.PYDANTIC_MODELS:
            return _pydantic_init(cls, context) if name == "__init__" else None
        if not isinstance(base, Scope):
            if not (base and _WITHOUT_CONSTRUCTOR.fullmatch(base.name)):
                return ANYTHING
        elif signature := _constructor(base, name, context):
            return signature
    return None


def _annotated_fields(cls: Scope, _: Context) -> Iterable[str]:
    return dataclass_fields.annotated_fields(cls).parameters


def _record_decorators(cls: Scope, context: Context) -> list[str]:
    found = dataclass_fields.record_decorator(cls, context)
    return [found[0]] if found else []


def _may_have_init(cls: Scope) -> object:
    return "__init__" in cls.bindings or getattr(cls.node, "decorator_list", None)


def _constructor(cls: Scope, name: str, context: Context) -> CallSignature | None:
    """The `__init__` or `__new__` that a class has of its own."""
    assert isinstance(cls.node, ast.ClassDef) and cls.parent
    if bindings := cls.bindings.get(name):
        methods = [cls.child(binding.node) for binding in bindings if isinstance(binding.node, Function)]
        if len(methods) < len(bindings):
            return ANYTHING
        *earlier, last = (function_signature(method, context) for method in methods)
        return last.widened(*earlier)
    if name == "__init__":
        decorator = dataclass_fields.record_decorator(cls, context)
        is_generated = decorator and not dataclass_fields.is_false(keyword_value(decorator[1], "init"))
        return _generated_init(cls, context) if is_generated else None
    for base in cls.node.bases:
        if context.names.qualified(base, cls.parent) == "typing.NamedTuple":
            return dataclass_fields.annotated_fields(cls)
        if not own_method(cls, "__init__") and (
            fields := dataclass_fields.functional_fields(base, cls.parent, context)
        ):
            return fields
    return None


def _generated_init(cls: Scope, context: Context) -> CallSignature:
    inherited = accepting(from_bases(_record_fields, cls, context), cls)
    fields = {**inherited.parameters, **dataclass_fields.record_fields(cls, context)}
    signature = CallSignature({name: field for name, field in fields.items() if field})
    is_known = all(
        _WITHOUT_CONSTRUCTOR.fullmatch(base) or base.startswith("builtins.") for base in outside_bases(cls, context)
    )
    return signature.widened(accepting(from_bases(_added_by_decorators, cls, context), cls) if is_known else ANYTHING)


def _record_fields(cls: Scope, context: Context) -> list[str]:
    return [name for name, field in dataclass_fields.record_fields(cls, context).items() if field]


def _pydantic_init(cls: Scope, context: Context) -> CallSignature:
    own = dataclass_fields.pydantic_fields(cls)
    if gathered(_alias_generators, cls, context):
        own = own.not_expecting(own.parameters)  # callers know the fields by other names
    is_known = all(
        base in dataclass_fields.PYDANTIC_MODELS or _WITHOUT_CONSTRUCTOR.fullmatch(base)
        for base in outside_bases(cls, context)
    )
    return own.widened(accepting(from_bases(_pydantic_fields, cls, context), cls), NOTHING if is_known else ANYTHING)


def _pydantic_fields(cls: Scope, _: Context) -> list[str]:
    return as_names(dataclass_fields.pydantic_fields(cls))


def _alias_generators(cls: Scope, _: Context) -> list[str]:
    assert isinstance(cls.node, ast.ClassDef)
    return re.findall("alias_generator", cls.source.segment(cls.node))


def _metaclass_additions(cls: Scope, context: Context) -> CallSignature:
    assert cls.parent
    if not (metaclass := keyword_value(cls.node, "metaclass")):
        return NOTHING
    target = context.names.resolve_one(metaclass, cls.parent)
    order: Sequence[object] = [target]
    if isinstance(target, Binding) and isinstance(target.node, ast.ClassDef):
        order = context.names.mro(target.scope.child(target.node))
    additions = NOTHING
    for base in order:
        if not isinstance(base, Scope):
            if base not in _PLAIN_METACLASSES:
                return ANYTHING
        elif call := own_method(base, "__call__"):
            additions = additions.widened(wrapper_additions(call, context))
    return additions
