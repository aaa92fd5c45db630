"""Name a variable from the place where new code goes, importing it if need be, and make sure that it is the same."""

from __future__ import annotations

import ast
import builtins
import re
import sys
from pathlib import Path

from trueup.analysis.names import External, Target
from trueup.analysis.other_files import module_word
from trueup.analysis.references import uses_of
from trueup.analysis.scopes import Binding, Source
from trueup.editing.edits import Declined
from trueup.editing.imports import Import, add_import, opening_imports
from trueup.editing.lines import has_own_lines
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import last_line
from trueup.templates.interpreter.mutations import rebinding
from trueup.templates.interpreter.resolver import Resolver
from trueup.templates.safety.bound_names import Stores
from trueup.templates.values import AFTER_IMPORT, Ref

_OF_THE_MODULE = {"__name__", "__file__", "__doc__", "__package__", "__spec__", "__path__", "__loader__"}


class CodeDestination:
    """The place in the file under check where new code goes.

    Args:
        resolver: Resolves names.
        source: The file.
        line: The new code runs no earlier than this line, so imports must come before it.
        later: What the file's loops and installers store from then on, without the names being written.
    """

    def __init__(self, resolver: Resolver, source: Source, line: int, later: Stores = ()) -> None:
        self.resolver = resolver
        self.source = source
        self.line = line
        self.later = later
        self.imports: list[Edit] = []
        self.doubts: list[str] = []
        """Why the new code may behave differently. Any of these makes the fix unsafe."""
        self._stored = {name for owner, name in later if owner is source.scope}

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
            raise Declined(f"it reads `{name}` of {origin.path.name}")
        theirs, module = origin.scope.bindings.get(name, []), self._module_alias(origin)
        if not theirs and self._target(origin, name) == (builtin := External(f"builtins.{name}")):
            is_same = name not in self._stored and name not in self.source.scope.bindings
            return (
                name
                if is_same and self._target(self.source, name) == builtin
                else f"{self._import(origin, 'builtins')}.{name}"
            )
        if place := rebinding(self.resolver, origin.scope, name, AFTER_IMPORT):
            if not module:
                raise Declined(f"it reads `{name}` of {origin.path.name}, which is rebound {place}")
            return f"{module}.{name}"
        if self._already_has(origin, name):
            # `import a.b` makes more of `a` available than `import a` does.
            for submodule in sorted(_submodules(theirs) - _submodules(self.source.scope.bindings[name])):
                self._import(origin, submodule)
            return name
        if len(theirs) == 1 and (spelling := self._repeat_import(origin, theirs[0])):
            return spelling
        if not self._exists_at_run_time(origin, name):
            raise Declined(f"it needs `{name}`, which {origin.path.name} may not define")
        if module:
            return f"{module}.{name}"
        local = self._free(name, f"_{module_word(origin)}_{name.lstrip('_')}")
        return self._import(origin, self._spelling_of(origin)[0], name, local)

    def _target(self, source: Source, name: str) -> Target:
        return self.resolver.resolve(Ref(name, source.scope, AFTER_IMPORT))

    def _exists_at_run_time(self, origin: Source, name: str) -> bool:
        bindings = origin.scope.bindings.get(name, [])
        if not bindings:  # from a star import
            return self._target(origin, name) is not None
        if any(isinstance(binding.statement, ast.Delete) for binding in bindings):
            return False
        return len(bindings) > 1 or bindings[0].statement in origin.tree.body

    def _already_has(self, origin: Source, name: str) -> bool:
        ours, theirs = self.source.scope.bindings.get(name, []), origin.scope.bindings.get(name, [])
        if not ours or name in self._stored or not self.is_defined_in_time(name):
            return False
        matter = [*ours, *(binding for binding in theirs if _submodules([binding]))]
        is_unconditional = all(binding.statement in binding.scope.source.tree.body for binding in matter)
        if target := self._target(origin, name):
            return is_unconditional and target == self._target(self.source, name)
        # Whatever it is, both files may take it from the same module.
        sources = {self._imported_from(binding) for binding in (*ours, *theirs)}
        return is_unconditional and bool(theirs) and len(sources) == 1 and None not in sources

    def _imported_from(self, binding: Binding) -> tuple[Path, str] | None:
        statement, alias = binding.statement, binding.node
        if not isinstance(statement, ast.ImportFrom) or not isinstance(alias, ast.alias):
            return None
        path = self.resolver.project.locate(binding.scope.source.path, statement.module or "", statement.level)
        return (path, alias.name) if path else None

    def _repeat_import(self, origin: Source, binding: Binding) -> str | None:
        """Import a name from where the other file does."""
        statement, alias, name = binding.statement, binding.node, binding.name
        if not isinstance(alias, ast.alias) or statement not in origin.tree.body:
            return None
        module, level = (
            (statement.module or "", statement.level) if isinstance(statement, ast.ImportFrom) else (alias.name, 0)
        )
        if level and origin.path.parent != self.source.path.parent:
            return None
        if self.resolver.project.locate(origin.path, module, level) == self.source.path:
            return None
        if isinstance(statement, ast.ImportFrom):
            return self._import(origin, "." * level + module, alias.name, self._free(name, f"_{name}"))
        if "." in module and not alias.asname:
            is_same = self._target(origin, name) == self._target(self.source, name)
            return self._import(origin, module) if is_same or self._is_free(name) else None
        return self._import(origin, module, None, self._free(name, f"_{name}"))

    def _module_alias(self, origin: Source) -> str | None:
        """The name by which this file already knows a module."""
        for alias in (alias for statement in self._earlier_imports() for alias in statement.names):
            root, *attributes = (alias.asname or alias.name).split(".")
            is_candidate = alias.name.endswith(module_word(origin)) and self.is_defined_in_time(root)
            if (
                is_candidate
                and self.resolver.resolve(Ref(root, self.source.scope, AFTER_IMPORT, tuple(attributes))) is origin
            ):
                return alias.asname or alias.name
        return None

    def _earlier_imports(self) -> list[Import]:
        return [node for node in self.source.tree.body if isinstance(node, Import) and node.lineno < self.line]

    def _spelling_of(self, origin: Source) -> tuple[str, Import]:
        """How to import from a module, and the import after which that module is known to have run."""
        project, imports = self.resolver.project, self._earlier_imports()
        for statement in (node for node in imports if isinstance(node, ast.ImportFrom)):
            if project.locate(self.source.path, statement.module or "", statement.level) == origin.path:
                return "." * statement.level + (statement.module or ""), statement
        name = project.module_name(origin)
        package = re.compile(rf"\b{name.partition('.')[0]}\b")
        related = [node for node in imports if getattr(node, "level", 0) or package.search(ast.unparse(node))]
        if not related or project.locate(self.source.path, name) != origin.path:
            raise Declined(f"it needs names from {origin.path.name}, which this file does not import at its top level")
        return name, related[-1]

    def _is_free(self, name: str) -> bool:
        source = self.source
        if name in source.scope.bindings or name in self._stored or hasattr(builtins, name):
            return False
        return not uses_of(source.scope, name)

    def _free(self, *candidates: str) -> str:
        for name in candidates:
            if self._is_free(name):
                return name
        raise Declined(f"it needs `{candidates[0]}`, which means something else in this file")

    def _import(self, origin: Source, module: str, name: str | None = None, local: str | None = None) -> str:
        """Add an import that code from `origin` needs, and give the name that it binds."""
        source, usual = self.source, name or module.partition(".")[0]
        alias = local if local != usual else None
        # An import that comes no earlier than that of `origin` opens no new cycle.
        anchor = None if module.partition(".")[0] in sys.stdlib_module_names else self._spelling_of(origin)[1]
        if anchor and anchor not in opening_imports(source, self.line):
            line = (f"from {module} import {name}" if name else f"import {module}") + (f" as {alias}" if alias else "")
            if not has_own_lines(source, anchor):
                raise Declined(f"it needs `{line}`, and the imports share a line with other code")
            end = source.line_starts[last_line(anchor)]
            self.imports.append(Edit(end, end, f"{line}\n"))
        elif module != "builtins" or self._target(source, usual) != External(module):
            self.imports.append(add_import(source, module, name, alias, self.line, self.resolver.project))
        return local or usual


def _submodules(bindings: list[Binding]) -> set[str]:
    aliases = [binding.node for binding in bindings if isinstance(binding.node, ast.alias)]
    return {alias.name for alias in aliases if "." in alias.name and not alias.asname}
