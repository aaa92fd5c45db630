"""Whether an import does more than bind a name, such as filling a registry. Only the project's modules are judged."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from trueup.analysis.decorators import WITHOUT_EFFECTS
from trueup.analysis.names import Names
from trueup.analysis.project import Project
from trueup.analysis.scopes import Scope, Source
from trueup.syntax.nodes import Definition


def may_have_effects(statement: ast.Import | ast.ImportFrom, source: Source, project: Project) -> bool:
    names = Names(project)
    modules = list(_modules_run_by(statement, source, project))
    seen = {source, *modules}
    for module in modules:  # grows
        for node in module.scope.statements:
            if isinstance(node, ast.Import | ast.ImportFrom):
                new = [other for other in _modules_run_by(node, module, project) if other not in seen]
                modules += new
                seen.update(new)
            elif _acts(node, module.scope, names):
                return True
    return False


def _modules_run_by(statement: ast.Import | ast.ImportFrom, source: Source, project: Project) -> Iterator[Source]:
    if isinstance(statement, ast.ImportFrom):
        base, level = statement.module or "", statement.level
        names = [base, *(f"{base}.{alias.name}".lstrip(".") for alias in statement.names if alias.name != "*")]
    else:
        names, level = [alias.name for alias in statement.names], 0
    return (module for name in names if (module := project.module(source, name, level)) and module is not source)


def _acts(statement: ast.stmt, scope: Scope, names: Names) -> bool:
    """Whether a statement may change something outside its module."""
    match statement:
        case ast.Expr(value):
            return isinstance(value, ast.Call)
        case ast.Assign(targets) | ast.Delete(targets):
            return any(isinstance(target, ast.Attribute | ast.Subscript) for target in targets)
        case ast.AugAssign(target) | ast.AnnAssign(target):
            return not isinstance(target, ast.Name)
        case _ if isinstance(statement, Definition):
            called = (node.func if isinstance(node, ast.Call) else node for node in statement.decorator_list)
            return any(names.qualified(node, scope) not in WITHOUT_EFFECTS for node in called)
    return False
