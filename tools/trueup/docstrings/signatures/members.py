"""Where the members of a class are defined: in it, in its bases, in its subclasses, or from outside."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import TypeVar

from trueup.analysis.names import Base, External
from trueup.analysis.other_files import sources_with
from trueup.analysis.references import place_at
from trueup.analysis.scopes import Scope
from trueup.docstrings.signatures.ancestry import from_bases, gathered, outside_bases, seen_from
from trueup.docstrings.signatures.dataclass_fields import PYDANTIC_MODELS, attribute_names
from trueup.docstrings.signatures.decorators import changes_definition
from trueup.docstrings.signatures.signature import as_written, own_method
from trueup.engine.checker import Context
from trueup.syntax.nodes import docstring_of, keyword_value, last_name

Found = TypeVar("Found")

# Bases from outside the project that bring no attribute which a docstring would list.
_PLAIN_BASE = re.compile(r"abc\.ABC|typing\.\w+|collections\.abc\.\w+|enum\.\w+")
# Code that makes attributes up: `def __getattr__`, `setattr(self, key, value)`, `self.__dict__.update(...)`. And the
# "attributes" of a class with `__setitem__` may be its keys.
_DYNAMIC = re.compile(
    r"""__getattr(?:ibute)?__|setattr(?:__)?\((?:\w+, )?[^"',]+,[^,]*\)|__dict__|(?:vars|_wrapper)\(self"""
    r"|def __setitem__"
)
_ANY_ATTRIBUTE = "*"


def is_opaque(base: Base) -> bool:
    """Whether a base class is from outside the project, and may have any member."""
    return not isinstance(base, Scope) and not (isinstance(base, External) and _PLAIN_BASE.fullmatch(base.name))


def overridden_methods(method: Scope, context: Context) -> Iterator[Scope]:
    """The methods in the project that this one overrides, nearest first."""
    cls, name = method.parent, getattr(method.node, "name", "")
    for base in context.names.mro(cls)[1:] if cls and isinstance(cls.node, ast.ClassDef) else ():
        if isinstance(base, Scope) and (found := own_method(base, name)):
            yield found


def is_defined_by_subclass(cls: Scope, name: str, context: Context) -> bool:
    """Whether a subclass anywhere in the project has a method or class attribute of that name."""
    return _address(cls, context)[0] in _search_once(_bases_of_definers, name, cls, context)


def is_taken_by_subclass(cls: Scope, name: str, context: Context) -> bool:
    """Whether the `__init__` of a subclass has a parameter of that name. Only files that name the class are read."""
    assert isinstance(cls.node, ast.ClassDef)
    for source in chain([cls.source], sources_with(context.project, cls.node.name, rf"{name}\b")):
        for scope in (source.scope.child(node) for node in source.scope.statements if isinstance(node, ast.ClassDef)):
            init = own_method(scope, "__init__")
            if init and name in as_written(init).parameters and cls in context.names.mro(scope):
                return True
    return False


def _search_once(search: Callable[[str, list[Path], Context], Found], name: str, cls: Scope, context: Context) -> Found:
    """Search the files that mention a name. The answer is kept, since many classes may ask about one name."""
    project = context.project
    paths = [project.path, *project.mentions(name)]
    if project.recall(key := (search, name, project.root())) is None:
        view = seen_from(cls.source, context)
        view.project.mentions(name)  # for the record: a new file may change the answer
        view.project.remember(key, search(name, paths, view))
    found: Found = project.recall(key)
    return found


def _bases_of_definers(name: str, paths: list[Path], context: Context) -> set[str]:
    # `def name(`, or an indented `name = `
    definition = re.compile(rf"{name}(?:(?<=def {name})[(\[]|(?:(?<=  {name})|(?<=\t{name})) *[:=])")
    bases: set[str] = set()
    for path in paths:
        matches = list(definition.finditer(context.project.text(path) or ""))
        if matches and (source := context.project.load(path)):
            for scope in {place_at(source, match.start()).scope for match in matches}:
                if isinstance(scope.node, ast.ClassDef) and name in (*scope.bindings, *attribute_names(scope)):
                    bases.update(from_bases(_address, scope, context))
    return bases


def _address(cls: Scope, _: Context) -> list[str]:
    return [f"{cls.source.path}:{cls.symbol}"]


def _is_stored(name: str, paths: list[Path], context: Context) -> bool:
    # `thing.name = `, `thing.name, other = ` and `setattr(thing, "name", `
    stored = re.compile(rf"""{name}(?:(?<=\.{name})(?:,[\w., ]*|: [^=\n]+)? *=(?!=)|(?<=, ["']{name})["'],)""")
    return any(stored.search(context.project.text(path) or "") for path in paths)


def may_have_attribute(cls: Scope, name: str, context: Context) -> bool:
    """Whether a class, its bases or any code in the project may define an attribute. A doubt counts as yes."""
    if name in cls.source.once((_own_attributes, cls), lambda: _own_attributes(cls)):
        return True
    known = gathered(_possible_attributes, cls, context)
    if name in known or _ANY_ATTRIBUTE in known or any(_may_bring(base, name) for base in outside_bases(cls, context)):
        return True
    if _is_stored(name, [cls.source.path], context):  # before the whole project is read
        return True
    return _search_once(_is_stored, name, cls, context) or is_defined_by_subclass(cls, name, context)


def _own_attributes(cls: Scope) -> set[str]:
    """The names that a class binds, and those that its code has as attributes or as strings."""
    code = _code(cls)
    slots = (word for line in re.findall("__slots__.*", code) for word in re.findall(r"\w+", line))
    used = re.findall(r"(?:self|cls)\.(\w+)", code) + re.findall(r"""["'](\w+)(?=["'])""", code)
    return {*cls.bindings, *attribute_names(cls), *slots, *used}


def _possible_attributes(cls: Scope, context: Context) -> set[str]:
    has_metaclass = last_name(keyword_value(cls.node, "metaclass")) not in ("", "ABCMeta")
    if has_metaclass or _DYNAMIC.search(_code(cls)) or changes_definition(cls, context):
        return {_ANY_ATTRIBUTE}
    return _own_attributes(cls)


def _may_bring(base: str, name: str) -> bool:
    """Whether a base class from outside the project may have an attribute."""
    if base.startswith("builtins."):
        return hasattr(getattr(builtins, base.removeprefix("builtins."), None), name)
    if base.startswith("enum."):
        return name in ("name", "value")
    return not _PLAIN_BASE.fullmatch(base) and base not in PYDANTIC_MODELS


def _code(cls: Scope) -> str:
    """The text of a class after its docstring."""
    assert isinstance(cls.node, ast.ClassDef)
    start, end = cls.source.span(cls.node)
    return cls.source.text[cls.source.span(docstring)[1] if (docstring := docstring_of(cls.node)) else start : end]
