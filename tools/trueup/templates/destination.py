"""Name a variable from the place where new code goes, importing it if need be, and make sure that it is the same."""

from __future__ import annotations

import ast
import builtins
import re
import sys
import sysconfig
from collections.abc import Collection
from pathlib import Path

from trueup.analysis.names import External, Target
from trueup.analysis.scopes import Binding, Scope, Source
from trueup.editing.imports import add_import, opening_imports
from trueup.syntax.source import Edit
from trueup.templates.text import has_own_lines, last_line
from trueup.templates.uses import Uses, module_word
from trueup.templates.values import IMPORTED, Install, Ref, Refusal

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
        later: What the file's loops and installers store from then on, without the names being written.
    """

    def __init__(self, uses: Uses, source: Source, line: int, later: Collection[Install] = ()) -> None:
        self.uses = uses
        self.source = source
        self.line = line
        self.later = {(install.owner, install.name) for install in later}
        self.stamped = {name for owner, name in self.later if owner is source.scope}
        self.imports: list[Edit] = []
        self.doubts: list[str] = []
        """Why the new code may behave differently. Any of these makes the fix unsafe."""

    def keeps_its_value(self, ref: Ref) -> None:
        """Make sure that reading a reference later gives what it gave when it was bound."""
        uses = self.uses
        if place := uses.rebinding(ref.scope, ref.name, ref.at):
            raise Refusal(f"the bound global `{ref.name}` is rebound {place}")
        self._check_later(ref.scope, ref.name, f"global `{ref.name}`")
        for index, attribute in enumerate(ref.attributes):
            owner = Ref(ref.name, ref.scope, ref.at, ref.attributes[:index])
            target, word = uses.resolve(owner), owner.dotted.rpartition(".")[2]
            place = uses.store(self.source, attribute, word) or uses.store(ref.scope.source, attribute, word)
            if place := place or self._rebinding_in(target, attribute):
                raise Refusal(f"the bound value `{owner.dotted}.{attribute}` is rebound {place}")
            self._check_later(_scope_of(target), attribute, f"value `{owner.dotted}.{attribute}`")
            if not self._is_namespace(target, owner, attribute):
                self.doubts.append(f"`{ref.dotted}` would be read at each call instead of once, and may change")

    def _check_later(self, owner: Scope | None, name: str, label: str) -> None:
        if (owner, name) in self.later:
            raise Refusal(f"the bound {label} is rebound by a loop or installer")
        if owner and (owner, None) in self.later:
            self.doubts.append(f"the bound {label} may be rebound under a name that is known only at run time")

    def _rebinding_in(self, owner: Target, attribute: str) -> str | None:
        uses = self.uses
        if isinstance(owner, Source):
            bindings = owner.scope.bindings.get(attribute, ())
            if any(binding.value or binding.scope is not owner.scope for binding in bindings):
                return uses.rebinding(owner.scope, attribute, IMPORTED)
        if isinstance(owner, Binding) and isinstance(owner.node, ast.ClassDef):
            source = owner.scope.source
            return uses.store(source, attribute, owner.name, is_passed=True) or uses.patch(
                source, owner.name, attribute
            )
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
        if target.name.rpartition(".")[2].lstrip("_")[:1].isupper():
            return True
        if target.name.partition(".")[0] in sys.stdlib_module_names:
            return _is_standard_namespace(target.name)
        return all(isinstance(found.statement, ast.Import) for found in owner.scope.lookup(owner.name))

    def is_defined_in_time(self, name: str) -> bool:
        """Whether a global of this file has its value when the new code is defined."""
        lines = [getattr(binding.node, "lineno", 0) for binding in self.source.scope.bindings.get(name, ())]
        return not lines or max(lines) < self.line

    def reach(self, origin: Source, name: str) -> str:
        """The code that means here what a global name means in another file."""
        if origin is self.source:
            return name
        code = self._spell(origin, name)
        is_builtin = code == name and not origin.scope.bindings.get(name) and hasattr(builtins, name)
        if not is_builtin and code != f"{self._module_alias(origin)}.{name}":
            self.doubts.append(
                f"`{name}` would no longer be looked up in {origin.path.name}, where a test may patch it"
            )
        return code

    def _spell(self, origin: Source, name: str) -> str:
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
            # `import a.b` makes more of `a` available than `import a` does.
            for module in sorted(_submodules(theirs) - _submodules(ours)):
                self._import(module, None, name, self._anchor(origin, module, 0))
            return name
        if len(theirs) == 1 and (spelling := self._repeat_import(origin, theirs[0])):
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
        if any(found.statement not in origin.tree.body for found in theirs if _submodules([found])):
            return False
        if (target := self._target(origin, name)) is not None:
            return target == self._target(self.source, name)
        return len(ours) == len(theirs) == 1 and self._taken_from(ours[0]) == (self._taken_from(theirs[0]) or "")

    def _taken_from(self, binding: Binding) -> tuple[Path, str] | None:
        """The file and the name that a `from` import means."""
        statement, alias = binding.statement, binding.node
        if not isinstance(statement, ast.ImportFrom) or not isinstance(alias, ast.alias):
            return None
        path = self.uses.project.locate(binding.scope.source.path, statement.module or "", statement.level)
        return (path, alias.name) if path else None

    def _anchor(self, origin: Source, module: str, level: int) -> ast.stmt | None:
        """The import after which one that is copied from another file has to stand, if that matters."""
        is_standard = not level and module.partition(".")[0] in sys.stdlib_module_names
        return None if is_standard else self._spelling_of(origin)[1]

    def _repeat_import(self, origin: Source, binding: Binding) -> str | None:
        """Import a name from where the other file does."""
        statement, alias, project = binding.statement, binding.node, self.uses.project
        if not isinstance(alias, ast.alias) or statement not in origin.tree.body:
            return None
        module, level = alias.name, 0
        if isinstance(statement, ast.ImportFrom):
            module, level = statement.module or "", statement.level
        if level and origin.path.parent != self.source.path.parent:
            return None
        if project.locate(origin.path, module, level) == self.source.path:
            return None
        anchor = self._anchor(origin, module, level)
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
        for statement in (node for node in imports if isinstance(node, ast.ImportFrom)):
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
        if not anchor or anchor in opening_imports(self.source, self.line):
            edit = add_import(self.source, module, name, alias, before=self.line, project=self.uses.project)
        elif has_own_lines(self.source, anchor):
            line = (f"from {module} import {name}" if name else f"import {module}") + (f" as {alias}" if alias else "")
            end = self.source.line_starts[last_line(anchor)]
            edit = Edit(end, end, f"{line}\n")
        else:
            raise Refusal(f"it needs an import of `{local}`, and the imports share a line with other code")
        if edit not in self.imports:
            self.imports.append(edit)
        return local


def _scope_of(target: Target) -> Scope | None:
    """The variables of a module or class of the project."""
    if isinstance(target, Binding) and isinstance(target.node, ast.ClassDef):
        return target.scope.child(target.node)
    return target.scope if isinstance(target, Source) else None


def _is_standard_namespace(dotted: str) -> bool:
    """Whether a name in the standard library stands for a module or for one of the classes that are in lower case."""
    path = Path(sysconfig.get_path("stdlib"), *dotted.split("."))
    is_known = re.fullmatch(r"\w+|os\.path|(?:builtins|collections|datetime|itertools)\.\w+", dotted)
    return bool(is_known) or path.is_dir() or path.with_suffix(".py").is_file()


def _submodules(bindings: list[Binding]) -> set[str]:
    aliases = [binding.node for binding in bindings if isinstance(binding.node, ast.alias)]
    return {alias.name for alias in aliases if "." in alias.name and not alias.asname}
