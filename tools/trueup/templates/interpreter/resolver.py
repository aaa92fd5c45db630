"""What the references in a trace stand for."""

from __future__ import annotations

import ast
import builtins

from trueup.analysis.names import External, Names, Target
from trueup.analysis.references import has_match
from trueup.analysis.scopes import Binding, Scope, Source
from trueup.syntax.memo import Memo
from trueup.syntax.nodes import Function, block_around, first_line, last_line
from trueup.templates.values import AFTER_IMPORT, Abstract, Ref

# What lets a module export a name that its text does not hold.
_HIDDEN_EXPORTS = r"import\s*\*|__all__|globals\(|__getattr__"


def parent_of(source: Source, node: ast.AST) -> ast.AST:
    return next(source.ancestors(node))


def siblings(source: Source, statement: ast.stmt) -> list[ast.stmt]:
    """The block that holds a statement."""
    return block_around(statement, parent_of(source, statement))


def names_in(source: Source, node: ast.AST) -> set[str]:
    return source.once((names_in, node), lambda: {part.id for part in ast.walk(node) if isinstance(part, ast.Name)})


class Resolver:
    """`Names` for abstract values, during the check of one file."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.project = names.project
        self.once = Memo()
        """Like `Source.once`, for answers that rest on other files too."""

    def resolve(self, value: Abstract | None) -> Target:
        """What a reference certainly is at run time. None for any other value."""
        if not isinstance(value, Ref):
            return None
        return self.once((value.name, value.scope, value.at, value.attributes), lambda: self._resolve(value))

    def _resolve(self, ref: Ref) -> Target:
        target = self.names.resolve_one(_as_node(ref), ref.scope)
        if not isinstance(target, Binding):
            return target
        if target.scope.source.path.suffix == ".pyi":  # a stub has placeholders for bodies, defaults and values
            parts = [self.project.module_name(target.scope.source), target.scope.symbol, target.name]
            return External(".".join(filter(None, parts)))
        candidates = [target, *ref.scope.lookup(ref.name)]
        return None if any(self._may_be_skipped(binding, ref) for binding in candidates) else target

    def _may_be_skipped(self, binding: Binding, ref: Ref) -> bool:
        """Whether a binding under an `if` may not have run, while a builtin or star import gives the name a value."""
        source, statement = binding.scope.source, binding.statement
        if binding.scope.parent or not isinstance(statement, ast.stmt) or statement.col_offset == 0:
            return False
        parent, block = parent_of(source, statement), siblings(source, statement)
        if source is ref.scope.source and first_line(statement) <= ref.at <= last_line(block[-1]):
            return False
        if isinstance(parent, ast.If) and block is parent.body and "TYPE_CHECKING" in ast.unparse(parent.test):
            return not isinstance(binding.node, ast.alias)
        stars = (self.may_export(source, star, binding.name) for star in binding.scope.star_imports)
        return parent is not source.tree and (hasattr(builtins, binding.name) or any(stars))

    def may_export(self, importer: Source, star_import: ast.ImportFrom, name: str) -> bool:
        module = self.project.module(importer, star_import.module or "", star_import.level)
        if not module:
            return not name.startswith("_")
        if name not in module.text and not has_match(module, _HIDDEN_EXPORTS):
            return False
        if name.startswith("_") and "__all__" not in module.scope.bindings:
            return False
        return any(self.names.attribute(module, name))

    def function(self, value: Abstract | None) -> Scope | None:
        """The `def` in the project that a reference stands for."""
        target = self.resolve(value)
        if isinstance(target, Binding) and isinstance(target.node, Function):
            return target.scope.child(target.node)
        return None

    def qualified(self, value: Abstract | None) -> str:
        """The name that the file's imports give to a reference, such as `functools.partial`, or nothing."""
        if not isinstance(value, Ref):
            return ""
        root = self.once((value.name, value.scope), lambda: self.names.qualified(ast.Name(value.name), value.scope))
        return ".".join([root, *value.attributes]) if root else ""

    def is_placeholder(self, value: Abstract) -> bool:
        """Whether a value may be `functools.Placeholder`, or a backport of it."""
        if not isinstance(value, Ref):
            return False
        targets = self.names.resolve(_as_node(value), value.scope)
        names = [value.dotted, *(target.name for target in targets if isinstance(target, External | Binding))]
        return any(name.rpartition(".")[2] == "Placeholder" for name in names)

    def where(self, source: Source, line: int) -> str:
        """A place, worded for a message."""
        return f"on line {line}" + ("" if source.path == self.project.path else f" of {source.path.name}")

    def line_reached(self, source: Source, site: ast.stmt) -> int:
        """How far a file has run while the site runs."""
        return site.lineno if source.path == self.project.path else AFTER_IMPORT


def scope_behind(target: Target) -> Scope | None:
    """The variables of a module or class of the project."""
    if isinstance(target, Binding) and isinstance(target.node, ast.ClassDef):
        return target.scope.child(target.node)
    return target.scope if isinstance(target, Source) else None


def _as_node(ref: Ref) -> ast.expr:
    node: ast.expr = ast.Name(ref.name, ast.Load(), lineno=ref.at, col_offset=0)
    for attribute in ref.attributes:
        node = ast.Attribute(node, attribute, ast.Load())
    return node
