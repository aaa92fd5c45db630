"""Search the project for a wrapper that shows a definition's docstring, and takes an argument that it does not."""

from __future__ import annotations

import ast
import re
from itertools import chain
from pathlib import Path

from trueup.analysis.other_files import sources_with
from trueup.analysis.references import Place, references
from trueup.analysis.scopes import Scope
from trueup.docstrings.signatures.ancestry import seen_from
from trueup.docstrings.signatures.decorators import wrapper_additions
from trueup.engine.checker import Context
from trueup.syntax.nodes import Function, last_name


def file_that_may_take(argument: str, definition: Scope, context: Context) -> Path | None:
    """A file that hands the definition to other code, or that has a `functools.wraps` wrapper with this argument."""
    project, own = context.project, definition.source
    name = definition.symbol.removesuffix(".__init__").removesuffix(".__new__").rpartition(".")[2]
    not_called = rf"{name}(?:\s*[,)\]}}]|\.__doc__| as |[ \t]*\n)"
    for source in chain([own], sources_with(project, name, not_called)):
        is_aliased = re.search(rf" {name} as \w+(?:[,)\n]| +#|$)", source.text)  # in an import
        if is_aliased or any(map(_is_handed_over, references(source, name))):
            return source.path
    with_both = set(project.mentions("wraps")).intersection(project.mentions(argument))
    return next((path for path in [own.path, *sorted(with_both)] if argument in _taken_in(path, context)), None)


def _taken_in(path: Path, context: Context) -> set[str]:
    """The arguments that a file's `functools.wraps` wrappers take for themselves. Each file is parsed only once."""
    if context.project.recall((_taken_in, path)) is None and (source := context.project.load(path)):
        view = seen_from(source, context)
        taken: set[str] = set()
        for place in references(source, "wraps"):
            if isinstance(wrapper := place.path[-3], Function):  # above the call and the name
                taken.update(wrapper_additions(place.scope.child(wrapper), view).parameters)
        view.project.remember((_taken_in, path), taken)
    return context.project.recall((_taken_in, path)) or set()


def _is_handed_over(place: Place) -> bool:
    """As in `wrap(name)`, `[name]`, `other = name` and `name.__doc__`."""
    match parent := place.parent.node:
        case ast.Call():
            return not place.call and last_name(parent) not in ("isinstance", "issubclass", "super")
        case ast.Assign():
            return parent.value is place.node
        case ast.List() | ast.Tuple() | ast.Set() | ast.Dict() | ast.keyword() | ast.Attribute(attr="__doc__"):
            return True
    return False
