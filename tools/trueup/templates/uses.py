"""Who reads, changes or rebinds a variable, in its own file and in the rest of the project."""

from __future__ import annotations

import ast
import builtins
import re
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

from trueup.analysis.names import External, Target
from trueup.analysis.scopes import Binding, Scope, Source
from trueup.engine.checker import Context
from trueup.templates.rules import STORING_WORD
from trueup.templates.text import first_line, last_line
from trueup.templates.values import IMPORTED, Ref

_VIEWS = {"get", "items", "keys", "values", "copy", "index", "count"}
_READERS = {"all", "any", "dict", "enumerate", "frozenset", "len", "list", "max", "min", "reversed", "set", "sorted"}
_READERS |= {"sum", "tuple", "zip", "repr", "str", "print"}
_MUTATORS = "add|append|clear|discard|extend|insert|pop|popitem|remove|reverse|setdefault|sort|update"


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


def module_word(source: Source) -> str:
    return source.path.parent.name if source.path.stem == "__init__" else source.path.stem


class Uses:
    def __init__(self, context: Context) -> None:
        self.names = context.names
        self.project = context.project
        self._storing: dict[Source, bool] = {}
        self._decorators: dict[Source, set[str]] = {}
        self._patches: dict[tuple[Source, str, str], str | None] = {}
        self._occurrences: dict[tuple[Source, str], list[ast.Name | ast.Attribute]] = {}
        self._names: dict[ast.AST, set[str]] = {}
        self._rebound: dict[tuple[Scope, str, int], str | None] = {}

    def occurrences(self, source: Source, word: str) -> Iterator[ast.Name | ast.Attribute]:
        """The names and attributes in a file that are spelt like a word."""
        if (source, word) not in self._occurrences:
            self._occurrences[source, word] = list(_spelt_like(source, word))
        return iter(self._occurrences[source, word])

    def names_in(self, node: ast.AST) -> set[str]:
        if node not in self._names:
            self._names[node] = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        return self._names[node]

    def of(self, owner: Scope, name: str) -> list[ast.Name]:
        """Every use of a variable in its own file."""
        source = owner.source
        found = (node for node in self.occurrences(source, name) if isinstance(node, ast.Name))
        if owner.parent:
            found = (node for node in found if first_line(owner.node) <= node.lineno <= last_line(owner.node))
        return [node for node in found if source.scope_of(node).owner(name) is owner]

    def resolve(self, ref: Ref) -> Target:
        target = self.names.resolve_one(_as_node(ref), ref.scope)
        if isinstance(target, Binding) and target.scope.source.path.suffix == ".pyi":
            # A stub has placeholders for bodies, defaults, docstrings and values.
            parts = [self.project.module_name(target.scope.source), target.scope.symbol, target.name]
            return External(".".join(filter(None, parts)))
        candidates = [target, *ref.scope.lookup(ref.name)] if isinstance(target, Binding) else []
        if any(self._may_be_skipped(found, ref) for found in candidates):
            return None
        return target

    def _may_be_skipped(self, binding: Binding, ref: Ref) -> bool:
        """Whether a binding may not have run, while its name has a value from elsewhere all the same."""
        owner, statement = binding.scope, binding.statement
        if owner.parent or getattr(statement, "col_offset", 0) == 0:
            return False
        source = owner.source
        around = next(source.ancestors(statement))
        blocks = [getattr(around, field, []) for field in ("body", "orelse", "finalbody")]
        block = next((block for block in blocks if statement in block), [])
        if block and source is ref.scope.source and first_line(statement) <= ref.at <= last_line(block[-1]):
            return False
        if isinstance(around, ast.If) and block is around.body and "TYPE_CHECKING" in ast.unparse(around.test):
            return not isinstance(binding.node, ast.alias)
        stars = (self._may_export(source, star, binding.name) for star in owner.star_imports)
        return around is not source.tree and (hasattr(builtins, binding.name) or any(stars))

    def may_be_function(self, ref: Ref) -> bool:
        """Whether it is worth reading other files to resolve a callee. A name with a capital is taken for a class."""
        is_imported = all(isinstance(binding.node, ast.alias) for binding in ref.scope.lookup(ref.name))
        return not (is_imported and ref.dotted.rpartition(".")[2].lstrip("_")[:1].isupper())

    def has_storing_word(self, source: Source) -> bool:
        if source not in self._storing:
            self._storing[source] = bool(STORING_WORD.search(source.text))
        return self._storing[source]

    def is_placeholder(self, ref: Ref) -> bool:
        """Whether a reference may be `functools.Placeholder`, or a backport of it."""
        targets = self.names.resolve(_as_node(ref), ref.scope)
        names = [ref.dotted, *(target.name for target in targets if isinstance(target, External | Binding))]
        return any(name.rpartition(".")[2] == "Placeholder" for name in names)

    def is_written_with_at(self, dotted: str, source: Source) -> bool:
        """Whether a file uses a name as a decorator, on its own or as the end of a longer name."""
        if source not in self._decorators:
            written = (
                node for scope in source.scope.definitions() for node in getattr(scope.node, "decorator_list", ())
            )
            self._decorators[source] = {f".{ast.unparse(getattr(node, 'func', node))}" for node in written}
        return any(name.endswith(f".{dotted}") for name in self._decorators[source])

    def qualified(self, ref: Ref) -> str:
        """The name that the file's imports give to a reference, or nothing."""
        root = self.names.qualified(ast.Name(ref.name, ast.Load()), ref.scope)
        return ".".join([root, *ref.attributes]) if root else ""

    def is_sure_to_exist(self, ref: Ref) -> bool:
        target = self.resolve(ref)
        if isinstance(target, Binding):
            return target.statement in getattr(target.scope.node, "body", ())
        if ref.attributes:
            return isinstance(target, Source) or self.qualified(ref) == "functools.partial"
        return bool(ref.scope.lookup(ref.name)) or hasattr(builtins, ref.name)

    def neighbours(self, source: Source, name: str) -> Iterator[tuple[Path, str]]:
        """The other files that mention one of a module's names, and mention the module or are part of it."""
        project = self.project
        paths = [path for path in [*project.mentions(name), project.path] if path != source.path]
        importers = {*project.mentions(module_word(source)), project.path} if paths else set()
        for path in paths:
            if path in importers or (source.path.stem == "__init__" and path.is_relative_to(source.path.parent)):
                yield path, project.text(path) or ""

    def texts_with(self, word: str) -> list[str]:
        """The text of this file, and of the other Python files that hold a word."""
        return [self.project.text(path) or "" for path in (self.project.path, *self.project.mentions(word))]

    def is_taken(self, source: Source, name: str) -> bool:
        """Whether another file may import a module's variable, or reach it as an attribute."""
        module, word = re.escape(module_word(source)), re.escape(name)
        origin = rf"(?:\b{module}|from\s+\.+)" if source.path.stem == "__init__" else rf"\b{module}"
        listed = rf"{origin}\s+import\s+(?:\*|\([^)]*\b{word}\b|(?:[^\n]|\\\n)*\b{word}\b)"
        return any(
            re.search(rf"{listed}|\b(?:{_spellings(module, text)})(?:\.|,\s*['\"]){word}\b", text)
            for _, text in self.neighbours(source, name)
        )

    def rebinding(self, owner: Scope, name: str, at: int) -> str | None:
        """Where a variable may get another value after line `at` has read it."""
        key = (owner, name, at)
        if key not in self._rebound:
            self._rebound[key] = self._rebinding(owner, name, at)
        return self._rebound[key]

    def _rebinding(self, owner: Scope, name: str, at: int) -> str | None:
        source = owner.source
        for binding in owner.bindings.get(name, []):
            line = getattr(binding.node, "lineno", 0)
            if binding.scope is not owner or (line >= at and not self._imports_again(binding, at)):
                return self.place(source, line)
        for statement in owner.star_imports:
            if statement.lineno > at and self._may_export(source, statement, name):
                return f"{self.place(source, statement.lineno)}, by a star import"
        word = re.escape(name)
        if match := re.search(rf"globals\(\)(?:\[['\"]{word}['\"]\]\s*=(?!=)|\.update\([^)]*\b{word}\b)", source.text):
            return self.place(source, source.line_number(match.start()))
        if all(isinstance(binding.node, ast.alias) for binding in owner.bindings.get(name, ())):
            return None
        return self.patch(source, module_word(source), name)

    def replacement(self, binding: Binding, ref: Ref) -> str | None:
        """Where a variable may get another value between its binding and the time that a reference reads it."""
        owner, name, line = binding.scope, binding.name, last_line(binding.statement)
        source = owner.source
        is_foreign = source.path != self.project.path
        for scope, since, word in {(owner, line, name), (ref.scope, 0, ref.name)}:
            since = since or max(
                (last_line(found.statement) for found in scope.bindings.get(word, ())), default=IMPORTED
            )
            for statement in scope.star_imports:
                is_before = scope is not ref.scope or statement.lineno < ref.at
                if since < statement.lineno and is_before and self._may_export(scope.source, statement, word):
                    return f"{self.place(scope.source, statement.lineno)}, by a star import"
        if not is_foreign or not binding.value:
            return None
        return self.patch(source, getattr(owner.node, "name", module_word(source)), name)

    def _imports_again(self, binding: Binding, at: int) -> bool:
        """As `import os.path` does after `import os`."""
        every = binding.scope.bindings[binding.name]
        same = all(isinstance(other.statement, ast.Import) and not getattr(other.node, "asname", 1) for other in every)
        return same and getattr(every[0].node, "lineno", at) < at

    def _may_export(self, source: Source, statement: ast.ImportFrom, name: str) -> bool:
        path = self.project.locate(source.path, statement.module or "", statement.level)
        text = self.project.text(path) if path else None
        if text and name not in text and not re.search(r"import\s*\*|__all__|globals\(|__getattr__", text):
            return False
        module = self.project.load(path) if path else None
        if name.startswith("_") and not (module and "__all__" in module.scope.bindings):
            return False
        return not module or any(self.names.attribute(module, name))

    def patch(self, source: Source, owner: str, name: str) -> str | None:
        """Where a file other than `source` assigns or patches `owner.name`."""
        key = (source, owner, name)
        if key not in self._patches:
            self._patches[key] = self._patch(source, owner, name)
        return self._patches[key]

    def _patch(self, source: Source, owner: str, name: str) -> str | None:
        word = re.escape(name)
        for path, whole in self.neighbours(source, name):
            hits = re.finditer(rf"{word}(?:\s*[-+*|]?=(?!=)|['\"])", whole)
            if not (text := "\n".join(whole[max(0, hit.start() - 200) : hit.end() + 1] for hit in hits)):
                continue
            owners = _spellings(re.escape(owner), whole)
            assigned = rf"\b(?:{owners})\.{word}\s*[-+*|]?=(?!=)"
            patched = rf"(?:setattr|patch|patch\.object)\(\s*['\"]?[\w.]*\b(?:{owners})(?:\.|,\s*['\"]){word}['\"]"
            if re.search(f"{assigned}|{patched}", text):
                return f"in {path.name}"
        return None

    def store(self, source: Source, attribute: str, root: str, is_passed: bool = False) -> str | None:
        """Where a file assigns an attribute of something that may be `root`, which may be passed around."""
        for node in self.occurrences(source, attribute):
            if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
                holder = ast.unparse(node.value).rpartition(".")[2]
                is_alias = is_passed and holder != "self" and isinstance(node.value, ast.Name)
                if is_alias or holder in (root, "cls", "__class__") or holder.startswith("type("):
                    return self.place(source, node.lineno)
        match = re.search(rf"setattr\(\s*{re.escape(root)},\s*['\"]{re.escape(attribute)}['\"]", source.text)
        return self.place(source, source.line_number(match.start())) if match else None

    def mutation(self, table: Binding, ref: Ref, site: ast.stmt, nested: bool) -> str | None:
        """Where a list, set or dict may be changed before the site has finished with it."""
        holders = {(table.scope, table.name), *([] if ref.attributes else [(ref.scope, ref.name)])}
        for owner, name in holders:
            source = owner.source
            is_here = source.path == self.project.path
            attributes = [node for node in self.occurrences(source, name) if isinstance(node, ast.Attribute)]
            nodes: list[ast.Name | ast.Attribute] = [*self.of(owner, name), *(attributes if owner.parent else [])]
            for node in nodes:
                if is_here and node.lineno > last_line(site):
                    continue
                if not isinstance(node.ctx, ast.Load) and node is not table.node:
                    return self.place(source, node.lineno)
                traced = node is table.node or (is_here and node.lineno >= site.lineno)
                if not traced and not (only_reads(source, node) and not (nested and _may_change_items(source, node))):
                    return self.place(source, node.lineno)
        return None

    def mutation_elsewhere(self, table: Binding) -> str | None:
        """Which third file may change a table that is imported. This searches the whole project."""
        if table.scope.source.path == self.project.path:
            return None
        changed = rf"\b{re.escape(table.name)}(?:\[.*\])*(?:(?<=\])\s*=(?!=)|\s*[+|]=|\.(?:{_MUTATORS})\()"
        changed += rf"|\bdel .*\b{re.escape(table.name)}\b|\.{re.escape(table.name)}\s*=(?!=)"
        others = self.neighbours(table.scope.source, table.name)
        return next((f"in {path.name}" for path, text in others if re.search(changed, text)), None)

    def place(self, source: Source, line: int) -> str:
        return f"on line {line}" + ("" if source.path == self.project.path else f" of {source.path.name}")

    def time_in(self, source: Source, site: ast.stmt) -> int:
        """The line that a file has reached while the site runs."""
        return site.lineno if source.path == self.project.path else IMPORTED


def _as_node(ref: Ref) -> ast.expr:
    node: ast.expr = ast.Name(ref.name, ast.Load(), lineno=ref.at, col_offset=0)
    for attribute in ref.attributes:
        node = ast.Attribute(node, attribute, ast.Load())
    return node


def _spelt_like(source: Source, word: str) -> Iterator[ast.Name | ast.Attribute]:
    """Only the nodes around the lines that hold the word are entered."""
    text = source.text
    hits = (hit.start() for hit in re.finditer(rf"{re.escape(word)}(?!\w)", text))
    lines = [source.line_number(start) for start in hits if not text[start - 1 : start].isidentifier()]

    def holds(node: ast.AST) -> bool:
        if not (last := last_line(node)):
            return True
        index = bisect_right(lines, last)
        return index > 0 and lines[index - 1] >= first_line(node)

    pending: list[ast.AST] = [source.tree] if lines else []
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name | ast.Attribute) and word == (
            node.id if isinstance(node, ast.Name) else node.attr
        ):
            yield node
        if isinstance(node, ast.JoinedStr):  # before Python 3.12, the positions inside are not to be trusted
            inner = (part for part in ast.walk(node) if isinstance(part, ast.Name | ast.Attribute))
            yield from (part for part in inner if word == (part.id if isinstance(part, ast.Name) else part.attr))
        else:
            pending += reversed(list(filter(holds, ast.iter_child_nodes(node))))


def _spellings(module: str, text: str) -> str:
    return "|".join([module, *re.findall(rf"{module}\s+as\s+(\w+)", text)])


def _may_change_items(source: Source, node: ast.AST) -> bool:
    """Whether a use that leaves a table alone takes out an item, which may be changed then."""
    parent = next(source.ancestors(node))
    if isinstance(parent, ast.Subscript):
        return not only_reads(source, parent)
    return not isinstance(parent, ast.Compare | ast.FormattedValue)
