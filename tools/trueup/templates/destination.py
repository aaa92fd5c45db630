"""Name a variable from the place where new code goes, importing it if need be, and make sure that it is the same."""

from __future__ import annotations

import ast
import builtins
import re
import sys
from collections.abc import Collection

from trueup.engine.imports import add_import
from trueup.engine.names import External, Target
from trueup.engine.scopes import Binding
from trueup.engine.source import Edit, Source
from trueup.templates.text import has_own_lines, last_line
from trueup.templates.uses import Uses, module_word
from trueup.templates.values import IMPORTED, Ref, Refusal

_OF_THE_MODULE = {"__name__", "__file__", "__doc__", "__package__", "__spec__", "__path__", "__loader__"}


def has_lazy_annotations(source: Source) -> bool:
    return any(
        isinstance(statement, ast.ImportFrom) and any(alias.name == "annotations" for alias in statement.names)
        for statement in source.tree.body[:5]
        if getattr(statement, "module", None) == "__future__"
    )


class Destination:
    """A place in the file under check.

    Args:
        uses: The project.
        source: The file.
        line: The new code runs no earlier than this line, so imports must come before it.
        stamped: The module's variables that are assigned without their names being written.
    """

    def __init__(self, uses: Uses, source: Source, line: int, stamped: Collection[str] = ()) -> None:
        self.uses = uses
        self.source = source
        self.line = line
        self.stamped = stamped
        self.imports: list[Edit] = []
        self.doubts: list[str] = []
        """Why the new code may behave differently. Any of these makes the fix unsafe."""

    def keeps_its_value(self, ref: Ref) -> None:
        """Make sure that reading a reference later gives what it gave when it was bound."""
        uses = self.uses
        if place := uses.rebinding(ref.scope, ref.name, ref.at):
            raise Refusal(f"the bound global `{ref.name}` is rebound {place}")
        if ref.scope.source is self.source and ref.name in self.stamped:
            raise Refusal(f"the bound global `{ref.name}` is rebound by a loop or installer")
        for index, attribute in enumerate(ref.attributes):
            owner = Ref(ref.name, ref.scope, ref.at, ref.attributes[:index])
            target, word = uses.resolve(owner), owner.dotted.rpartition(".")[2]
            place = uses.store(self.source, attribute, word) or uses.store(ref.scope.source, attribute, word)
            if place := place or self._rebinding_in(target, attribute):
                raise Refusal(f"the bound value `{owner.dotted}.{attribute}` is rebound {place}")
            if not self._is_namespace(target, owner, attribute):
                self.doubts.append(f"`{ref.dotted}` would be read at each call instead of once, and may change")

    def _rebinding_in(self, owner: Target, attribute: str) -> str | None:
        uses = self.uses
        if isinstance(owner, Source) and (bindings := owner.scope.bindings.get(attribute)):
            if any(binding.value or binding.scope is not owner.scope for binding in bindings):
                return uses.rebinding(owner.scope, attribute, IMPORTED)
        if isinstance(owner, Binding) and isinstance(owner.node, ast.ClassDef):
            source = owner.scope.source
            return uses.store(source, attribute, owner.name) or uses.patch(source, owner.name, attribute)
        return None

    def _is_namespace(self, target: Target, owner: Ref, attribute: str) -> bool:
        """Whether an attribute belongs to a module or class rather than to an object with state."""
        if isinstance(target, Binding):
            is_member = isinstance(target.scope.node, ast.ClassDef) and attribute in ("name", "value")
            return isinstance(target.node, ast.ClassDef) or is_member
        if not isinstance(target, External):
            return isinstance(target, Source)
        if target.name == "sys":
            return attribute in ("maxsize", "platform", "intern", "exit")
        imported = all(isinstance(found.statement, ast.Import) for found in owner.scope.lookup(owner.name))
        is_standard = target.name.partition(".")[0] in sys.stdlib_module_names
        return (
            imported or is_standard or target.name.rpartition(".")[2].lstrip("_")[:1].isupper() or attribute.isupper()
        )

    def is_defined_in_time(self, name: str) -> bool:
        """Whether a global of this file has its value when the new code is defined."""
        lines = [getattr(binding.node, "lineno", 0) for binding in self.source.scope.bindings.get(name, ())]
        return not lines or max(lines) < self.line

    def reach(self, origin: Source, name: str) -> str:
        """The code that means here what a global name means in another file."""
        if origin is self.source:
            return name
        if name in _OF_THE_MODULE:
            raise Refusal(f"it reads `{name}` of {origin.path.name}")
        theirs, ours = origin.scope.bindings.get(name, []), self.source.scope.bindings.get(name, [])
        if not theirs and hasattr(builtins, name) and self._target(origin, name) == External(f"builtins.{name}"):
            if not ours and name not in self.stamped and self._target(self.source, name) == self._target(origin, name):
                return name
            return f"{self._import('builtins', None, 'builtins', None)}.{name}"
        if place := self.uses.rebinding(origin.scope, name, IMPORTED):
            if through := self._module_alias(origin):
                return f"{through}.{name}"
            raise Refusal(f"it reads `{name}` of {origin.path.name}, which is rebound {place}")
        if self._already_has(origin, name):
            return name
        if len(theirs) == 1 and isinstance(alias := theirs[0].node, ast.alias):
            if spelling := self._repeat_import(origin, theirs[0], alias):
                return spelling
        if not self._exists_at_run_time(origin, name):
            raise Refusal(f"it needs `{name}`, which {origin.path.name} may not define")
        if through := self._module_alias(origin):
            return f"{through}.{name}"
        module, anchor = self._spelling_of(origin)
        return self._import(module, name, self._free(name, f"_{module_word(origin)}_{name.lstrip('_')}"), anchor)

    def _target(self, source: Source, name: str) -> Target:
        return self.uses.resolve(Ref(name, source.scope, IMPORTED))

    def _exists_at_run_time(self, origin: Source, name: str) -> bool:
        bindings = origin.scope.bindings.get(name, [])
        if not bindings:
            return self._target(origin, name) is not None
        if any(isinstance(binding.statement, ast.Delete) for binding in bindings):
            return False
        return len(bindings) > 1 or bindings[0].statement in origin.tree.body

    def _already_has(self, origin: Source, name: str) -> bool:
        ours, theirs = self.source.scope.bindings.get(name, []), origin.scope.bindings.get(name, [])
        if not ours or name in self.stamped or not self.is_defined_in_time(name):
            return False
        if not all(binding.statement in self.source.tree.body for binding in ours):
            return False
        # `import a.b` makes more of `a` available than `import a` does.
        missing = _submodules(theirs) - _submodules(ours)
        target = self._target(origin, name)
        return target is not None and target == self._target(self.source, name) and not missing

    def _repeat_import(self, origin: Source, binding: Binding, alias: ast.alias) -> str | None:
        """Import a name from where the other file does."""
        statement, project = binding.statement, self.uses.project
        if statement not in origin.tree.body:
            return None
        module, level = alias.name, 0
        if isinstance(statement, ast.ImportFrom):
            module, level = statement.module or "", statement.level
        if level and origin.path.parent != self.source.path.parent:
            return None
        if project.locate(origin.path, module, level) == self.source.path:
            return None
        is_standard = not level and module.partition(".")[0] in sys.stdlib_module_names
        anchor = None if is_standard else self._spelling_of(origin)[1]
        if isinstance(statement, ast.ImportFrom):
            local = self._free(binding.name, f"_{binding.name}")
            return self._import("." * level + module, alias.name, local, anchor)
        if "." in module and not alias.asname:
            same = self._target(origin, binding.name) == self._target(self.source, binding.name)
            return self._import(module, None, binding.name, anchor) if same or self._is_free(binding.name) else None
        return self._import(module, None, self._free(binding.name, f"_{binding.name}"), anchor)

    def _opening_imports(self) -> list[ast.Import | ast.ImportFrom]:
        body = self.source.tree.body
        return [node for node in body if isinstance(node, ast.Import | ast.ImportFrom) and node.lineno < self.line]

    def _module_alias(self, origin: Source) -> str | None:
        """The name by which this file already knows a module."""
        for statement in self._opening_imports():
            for alias in statement.names:
                root, *attributes = (alias.asname or alias.name).split(".")
                if not alias.name.endswith(module_word(origin)) or not self.is_defined_in_time(root):
                    continue
                if self.uses.resolve(Ref(root, self.source.scope, IMPORTED, tuple(attributes))) is origin:
                    return alias.asname or alias.name
        return None

    def _spelling_of(self, origin: Source) -> tuple[str, ast.stmt]:
        """How to import from a module, and the import after which that module is known to have run."""
        project, imports = self.uses.project, self._opening_imports()
        for statement in imports:
            if isinstance(statement, ast.ImportFrom):
                if project.locate(self.source.path, statement.module or "", statement.level) == origin.path:
                    return "." * statement.level + (statement.module or ""), statement
        name = project.module_name(origin)
        top = name.partition(".")[0]
        related = [node for node in imports if getattr(node, "level", 0) or re.search(rf"\b{top}\b", ast.unparse(node))]
        if not related or project.locate(self.source.path, name) != origin.path:
            raise Refusal(f"it needs names from {origin.path.name}, which this file does not import at its top level")
        return name, related[-1]

    def _is_free(self, name: str) -> bool:
        source = self.source
        if name in source.scope.bindings or name in self.stamped or hasattr(builtins, name):
            return False
        return not self.uses.of(source.scope, name)

    def _free(self, *candidates: str) -> str:
        for name in candidates:
            if self._is_free(name):
                return name
        raise Refusal(f"it needs `{candidates[0]}`, which means something else in this file")

    def _import(self, module: str, name: str | None, local: str, anchor: ast.stmt | None) -> str:
        alias = None if local == (name or module.partition(".")[0]) else local
        if module == "builtins" and self._target(self.source, local) == External(module):
            return local
        if anchor and has_own_lines(self.source, anchor):
            line = (f"from {module} import {name}" if name else f"import {module}") + (f" as {alias}" if alias else "")
            end = self.source.line_starts[last_line(anchor)]
            edit = Edit(end, end, f"{line}\n")
        elif anchor:
            raise Refusal(f"it needs an import of `{local}`, and the imports share a line with other code")
        else:
            edit = add_import(self.source, module, name, alias, before=self.line)
        if edit not in self.imports:
            self.imports.append(edit)
        return local


def _submodules(bindings: list[Binding]) -> set[str]:
    aliases = [binding.node for binding in bindings if isinstance(binding.node, ast.alias)]
    return {alias.name for alias in aliases if "." in alias.name and not alias.asname}
