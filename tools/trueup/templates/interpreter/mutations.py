"""Where a variable, attribute or table may change. Each answer is a place worded for a message, or None."""

from __future__ import annotations

import ast
import re

from trueup.analysis.other_files import file_that_patches, module_word, possible_users
from trueup.analysis.references import Place, references, uses_of
from trueup.analysis.scopes import Binding, Scope, Source
from trueup.syntax.nodes import first_line, last_line
from trueup.templates.interpreter.resolver import Resolver, parent_of
from trueup.templates.values import AFTER_IMPORT, Ref

_VIEWS = {"get", "items", "keys", "values", "copy", "index", "count"}
_READERS = {"all", "any", "dict", "enumerate", "frozenset", "len", "list", "max", "min", "reversed", "set", "sorted"}
_READERS |= {"sum", "tuple", "zip", "repr", "str", "print"}
_MUTATORS = "add|append|clear|discard|extend|insert|pop|popitem|remove|reverse|setdefault|sort|update"


def rebinding(resolver: Resolver, owner: Scope, name: str, at: int) -> str | None:
    """Where a variable may get another value after line `at` has read it."""
    source, bindings = owner.source, owner.bindings.get(name, [])
    # `import os.path` after `import os` binds the same module again.
    is_one_module = all(
        isinstance(found.statement, ast.Import) and not getattr(found.node, "asname", None) for found in bindings
    )
    for binding in bindings:
        line = getattr(binding.node, "lineno", 0)
        is_repeated_import = is_one_module and first_line(bindings[0].node) < at
        if binding.scope is not owner or (line >= at and not is_repeated_import):
            return resolver.where(source, line)
    if place := _star_import(resolver, owner, name, range(at + 1, AFTER_IMPORT)):
        return place
    word = re.escape(name)
    # `globals()["limit"] = 1` or `globals().update(limit=1)`
    if match := re.search(rf"globals\(\)(?:\[['\"]{word}['\"]\]\s*=(?!=)|\.update\([^)]*\b{word}\b)", source.text):
        return resolver.where(source, source.line_number(match.start()))
    if all(isinstance(binding.node, ast.alias) for binding in bindings):
        return None
    return patch(resolver, source, module_word(source), name)


def rebinding_before(resolver: Resolver, binding: Binding, ref: Ref) -> str | None:
    """Where a variable may get another value between its binding and the time that a reference reads it."""
    owner = binding.scope
    bound = max((last_line(found.statement) for found in ref.scope.bindings.get(ref.name, ())), default=AFTER_IMPORT)
    for scope, name, since in [(owner, binding.name, last_line(binding.statement)), (ref.scope, ref.name, bound)]:
        if place := _star_import(
            resolver, scope, name, range(since + 1, ref.at if scope is ref.scope else AFTER_IMPORT)
        ):
            return place
    if owner.source.path == resolver.project.path or not binding.value:
        return None
    return patch(resolver, owner.source, getattr(owner.node, "name", module_word(owner.source)), binding.name)


def _star_import(resolver: Resolver, scope: Scope, name: str, lines: range) -> str | None:
    for statement in scope.star_imports:
        if statement.lineno in lines and resolver.may_export(scope.source, statement, name):
            return f"{resolver.where(scope.source, statement.lineno)}, by a star import"
    return None


def patch(resolver: Resolver, source: Source, owner: str, name: str) -> str | None:
    """Where a file other than `source` assigns or patches `owner.name`."""
    path = resolver.once((patch, source, owner, name), lambda: file_that_patches(resolver.project, source, owner, name))
    return f"in {path.name}" if path else None


def attribute_store(resolver: Resolver, source: Source, owner: str, name: str, any_alias: bool = False) -> str | None:
    """Where a file assigns `owner.name`, `cls.name` or `type(x).name`. With `any_alias`, also `variable.name`."""
    for place in source.once((attribute_store, name), lambda: list(references(source, name))):
        node = place.node
        if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            holder = ast.unparse(node.value).rpartition(".")[2]
            is_alias = any_alias and holder != "self" and isinstance(node.value, ast.Name)
            if is_alias or holder in (owner, "cls", "__class__") or holder.startswith("type("):
                return resolver.where(source, node.lineno)
    match = re.search(rf"setattr\(\s*{re.escape(owner)},\s*['\"]{re.escape(name)}['\"]", source.text)
    return resolver.where(source, source.line_number(match.start())) if match else None


def mutation(resolver: Resolver, table: Binding, ref: Ref, site: ast.stmt, has_mutable_items: bool) -> str | None:
    """Where the file that defines or imports a list, set or dict may change it before the site has finished with it."""
    holders = [(table.scope, table.name), *([] if ref.attributes else [(ref.scope, ref.name)])]
    for owner, name in dict.fromkeys(holders):
        source, places = owner.source, uses_of(owner, name)
        if owner.parent:  # `Shape.SIZES` or `self.SIZES`
            places += [place for place in references(source, name) if isinstance(place.node, ast.Attribute)]
        for place in places:
            line, is_here = first_line(place.node), source.path == resolver.project.path
            if place.node is table.node or (is_here and line > last_line(site)):
                continue
            is_traced = is_here and line >= site.lineno
            if not is_read(place) or (not is_traced and _may_change(source, place.node, has_mutable_items)):
                return resolver.where(source, line)
    return None


def mutation_elsewhere(resolver: Resolver, table: Binding) -> str | None:
    """Which third file may change a table that is imported. This searches the whole project."""
    if table.scope.source.path == resolver.project.path:
        return None
    word = re.escape(table.name)
    # `T[k] = v`, `T += v`, `T[k].append(`; `del T[k]`; `config.T = v`
    changed = rf"\b{word}(?:\[.*\])*(?:(?<=\])\s*=(?!=)|\s*[+|]=|\.(?:{_MUTATORS})\()"
    changed += rf"|\bdel .*\b{word}\b|\.{word}\s*=(?!=)"
    # `config.T`, `import *`, `import (A, T)` or `import A, T`. Without any of these, a file's `T` is its own.
    reached = rf"\.{word}\b|import\s*(?:\*|\([^)]*\b{word}\b|(?:[^\n]|\\\n)*\b{word}\b)"
    for path, text in possible_users(resolver.project, table.scope.source, table.name):
        if re.search(changed, text) and re.search(reached, text):
            return f"in {path.name}"
    return None


def is_read(place: Place) -> bool:
    return isinstance(getattr(place.node, "ctx", None), ast.Load)


def _may_change(source: Source, node: ast.AST, has_mutable_items: bool) -> bool:
    if not only_reads(source, node):
        return True
    if not has_mutable_items:
        return False
    parent = parent_of(source, node)  # an item that is taken out may be changed then
    if isinstance(parent, ast.Subscript):
        return not only_reads(source, parent)
    return not isinstance(parent, ast.Compare | ast.FormattedValue)


def only_reads(source: Source, node: ast.AST) -> bool:
    """Whether this use of a list, set or dict neither changes it nor lets other code keep it."""
    around = source.ancestors(node)
    match parent := next(around):
        case ast.Subscript():
            return parent.value is node and isinstance(parent.ctx, ast.Load)
        case ast.For() | ast.comprehension():
            return parent.iter is node
        case ast.Compare():
            return not any(isinstance(operation, ast.Is | ast.IsNot) for operation in parent.ops)
        case ast.Attribute():
            return parent.attr in _VIEWS and isinstance(next(around), ast.Call)
        case ast.Call(func=ast.Name(id=name)):
            return name in _READERS and not source.scope_of(node).lookup(name)
        case ast.Call(func=ast.Attribute(value=ast.Constant())):
            return True
        case ast.keyword():
            return parent.arg is None
        case ast.Dict():
            return any(key is None and value is node for key, value in zip(parent.keys, parent.values, strict=True))
        case ast.AugAssign():
            return parent.value is node
    return isinstance(parent, ast.Starred | ast.BinOp | ast.FormattedValue | ast.If | ast.UnaryOp)
