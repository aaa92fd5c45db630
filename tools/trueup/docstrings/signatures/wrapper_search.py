"""Search the project for a wrapper that shows a definition's docstring, and takes an argument that it does not."""

from __future__ import annotations

import ast
import re
from itertools import chain

from trueup.analysis.other_files import sources_with
from trueup.analysis.references import Place, references
from trueup.analysis.scopes import Scope, Source
from trueup.docstrings.signatures.decorators import wrapper_additions
from trueup.engine.checker import Context
from trueup.syntax.nodes import Function, last_name


def file_that_may_take(argument: str, definition: Scope, context: Context) -> Source | None:
    """A file that hands the definition to other code, or that has a `functools.wraps` wrapper with this argument."""
    project, own = context.project, definition.source
    name = definition.symbol.removesuffix(".__init__").removesuffix(".__new__").rpartition(".")[2]
    not_called = rf"{name}(?:\s*[,)\]}}]|\.__doc__| as |[ \t]*\n)"
    for source in chain([own], sources_with(project, name, not_called)):
        is_aliased = re.search(rf" {name} as \w+(?:[,)\n]| +#|$)", source.text)  # in an import
        if is_aliased or any(map(_is_handed_over, references(source, name))):
            return source
    for source in chain([own], sources_with(project, "wraps", rf"{argument}\b")):
        for place in references(source, "wraps"):
            wrapper = place.path[-3]  # above the call and the name
            additions = (
                wrapper_additions(place.scope.child(wrapper), context) if isinstance(wrapper, Function) else None
            )
            if additions and argument in additions.parameters:
                return source
    return None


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
