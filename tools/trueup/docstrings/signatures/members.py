"""Where the members of a class are defined: in it, in its bases, in its subclasses, or from outside."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterator
from itertools import chain

from trueup.analysis.names import Base, External
from trueup.analysis.other_files import sources_with
from trueup.analysis.references import place_at
from trueup.analysis.scopes import Scope
from trueup.docstrings.signatures.dataclass_fields import PYDANTIC_MODELS, attribute_names
from trueup.docstrings.signatures.decorators import changes_definition
from trueup.docstrings.signatures.signature import own_method
from trueup.engine.checker import Context
from trueup.syntax.nodes import docstring_of, keyword_value, last_name

# Bases from outside the project that bring no attribute which a docstring would list.
_PLAIN_BASE = re.compile(r"abc\.ABC|typing\.\w+|collections\.abc\.\w+|enum\.\w+")
# Code that makes attributes up: `def __getattr__`, `setattr(self, key, value)`, `self.__dict__.update(...)`
_DYNAMIC = re.compile(
    r"""__getattr(?:ibute)?__|setattr(?:__)?\((?:\w+, )?[^"',]+,[^,]*\)|__dict__|(?:vars|_wrapper)\(self"""
)


def is_opaque(base: Base) -> bool:
    """Whether a base class is from outside the project, and may have any member."""
    return not isinstance(base, Scope) and not (base and _PLAIN_BASE.fullmatch(base.name))


def overridden_methods(method: Scope, context: Context) -> Iterator[Scope]:
    """The methods in the project that this one overrides, nearest first."""
    cls, name = method.parent, getattr(method.node, "name", "")
    for base in context.names.mro(cls)[1:] if cls and isinstance(cls.node, ast.ClassDef) else ():
        if isinstance(base, Scope) and (found := own_method(base, name)):
            yield found


def is_defined_by_subclass(cls: Scope, name: str, context: Context) -> bool:
    """Whether a subclass anywhere in the project has a method or class attribute of that name."""
    definition = re.compile(rf"{name}(?:(?<=def {name})\(|(?<=  {name}) *[:=])")  # `def name(` or `  name = `
    for source in chain([cls.source], sources_with(context.project, name, definition)):
        for match in definition.finditer(source.text):
            scope = place_at(source, match.start()).scope
            is_member = isinstance(scope.node, ast.ClassDef) and scope is not cls
            if is_member and name in (*scope.bindings, *attribute_names(scope)) and cls in context.names.mro(scope):
                return True
    return False


def may_have_attribute(cls: Scope, name: str, context: Context) -> bool:
    """Whether a class, its bases or any code in the project may define an attribute. A doubt counts as yes."""
    if _defines(cls, name):
        return True
    for base in context.names.mro(cls):
        if _is_open(base, name, context) or (isinstance(base, Scope) and _defines(base, name)):
            return True
    # `thing.name = `, `thing.name, other = ` and `setattr(thing, "name", `
    stored = re.compile(rf"""{name}(?:(?<=\.{name})(?:,[\w., ]*|: [^=\n]+)? *=(?!=)|(?<=, ["']{name})["'],)""")
    texts = chain([cls.source.text], (context.project.text(path) or "" for path in context.project.mentions(name)))
    return any(map(stored.search, texts)) or is_defined_by_subclass(cls, name, context)


def _defines(cls: Scope, name: str) -> bool:
    """Whether a class binds a name, or its code has it as an attribute or as a string, as in `__slots__`."""
    if name in cls.bindings or name in attribute_names(cls):
        return True
    code = _code(cls)
    return bool(re.search(rf"""(?:self|cls)\.{name}\b|["']{name}["']|__slots__.*\b{name}\b""", code))


def _is_open(base: Base, name: str, context: Context) -> bool:
    """Whether a class may have the attribute although its code does not name it."""
    if isinstance(base, External):
        builtin = getattr(builtins, base.name.removeprefix("builtins."), None)
        if builtin:
            return hasattr(builtin, name)
        is_enum_member = base.name.startswith("enum.") and name in ("name", "value")
        return is_enum_member or (is_opaque(base) and base.name not in PYDANTIC_MODELS)
    if not base:
        return True
    has_metaclass = last_name(keyword_value(base.node, "metaclass")) not in ("", "ABCMeta")
    return has_metaclass or bool(_DYNAMIC.search(_code(base))) or changes_definition(base, context)


def _code(cls: Scope) -> str:
    """The text of a class after its docstring."""
    assert isinstance(cls.node, ast.ClassDef)
    start, end = cls.source.span(cls.node)
    return cls.source.text[cls.source.span(docstring)[1] if (docstring := docstring_of(cls.node)) else start : end]
