"""The modules and builtins that new code names, and whether those names mean them where the code will stand."""

from __future__ import annotations

import ast
import re
import sys

from trueup.analysis.names import External, Names
from trueup.analysis.references import Place
from trueup.editing.edits import Declined
from trueup.editing.imports import add_import
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import first_line


def require_builtin(names: Names, place: Place, name: str) -> None:
    scope, use = place.scope, ast.copy_location(ast.Name(name), place.node)
    if scope.lookup(name) or names.resolve_one(use, scope) != External(f"builtins.{name}"):
        raise Declined(f"it would need the builtin `{name}`, which is shadowed")
    for star in place.source.scope.star_imports if name in ("abs", "round") else ():  # as numpy's does
        if star.level or (star.module or "").partition(".")[0] not in sys.stdlib_module_names:
            raise Declined(f"it would need the builtin `{name}`, which `import *` may shadow")


def imported_name(names: Names, place: Place, module: str, old_code: str = "") -> str:
    """The name under which a top-level module is imported above a place, or nothing. One in `old_code` comes first."""
    source, scope = place.source, place.scope
    aliases = source.once((imported_name, module), lambda: re.findall(rf"{module} +as +(\w+)", source.text))
    for name in sorted([module, *aliases], key=lambda name: f"{name}." not in old_code):
        if _is_bound_above(place, name) and names.qualified(ast.Name(name), scope) == module:
            return name
    return ""


def new_import(names: Names, place: Place, module: str) -> Edit:
    scope = place.scope
    if scope.lookup(module) and (scope.owner(module).parent or names.qualified(ast.Name(module), scope) != module):
        raise Declined(f"it would need the module `{module}`, and that name means something else")
    top = place.path[1]
    assert isinstance(top, ast.stmt)
    return add_import(place.source, module, before=top.lineno, project=names.project)


def _is_bound_above(place: Place, name: str) -> bool:
    return any(
        binding.statement in getattr(binding.scope.node, "body", ())
        and first_line(binding.statement) < first_line(place.node)
        for binding in place.scope.lookup(name)
    )
