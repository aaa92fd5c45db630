"""Which assignments are worth a `def`. Their names are visible as they are, so the copy has to read better too."""

from __future__ import annotations

import ast

from trueup.editing.edits import Declined
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import Function, brief, last_line, parameters
from trueup.templates.codegen.partials import template_of
from trueup.templates.expansion import Expansion
from trueup.templates.interpreter import decorators
from trueup.templates.interpreter.tracer import SiteTracer
from trueup.templates.sites import Sites
from trueup.templates.values import Def, Install, Made, Opaque, Preset, layers

_MAX_TEMPLATE_LINES = 40
_MAX_PARAMETERS = 8


def is_templated(tracer: SiteTracer) -> bool:
    """Whether what is assigned comes from a factory or partial, and is not an object that merely holds a function."""
    for install in tracer.trace.functions:
        if not isinstance(install.value, Made):
            return False
        wrappers, base = layers(install.value)
        if isinstance(base, Def) and base.frame is tracer.frame:  # a lambda that is written on the spot
            return False
        written = decorators.written_above(base.node) if isinstance(base, Def) else []
        for decorator in (wrapper.decorator for wrapper in wrappers):
            is_written = getattr(decorators.reference(decorator), "dotted", "") in written
            if not is_written and not decorators.is_certain(tracer.resolver, decorator):
                return False
    return bool(tracer.trace.functions)


def rewrite_assignment(sites: Sites, tracer: SiteTracer) -> tuple[list[Edit], list[str]]:
    for factory in tracer.trace.factories:
        name = factory.node.name if isinstance(factory.node, ast.FunctionDef) else None
        if name and any(decorators.is_used_as_one(name, file) for file in (sites.source, factory.source)):
            raise Declined(f"`{name}` is a decorator, whose code should not be copied")
    for step in tracer.trace.steps:
        if isinstance(step, Opaque):
            raise Declined(f"its factory also runs {brief(step.node)}")
        _check_worthwhile(tracer, step)
    edits, doubts = Expansion(sites, tracer).rewrite()
    return edits, [*doubts, "a `def` has another name and type than the function that was assigned"]


def _check_worthwhile(tracer: SiteTracer, install: Install) -> None:
    if not isinstance(install.value, Made):
        raise Declined(f"`{install.name}` is not a function")
    if install.replaces_a_def and any(ref.dotted == install.name for ref in tracer.trace.references):
        raise Declined(f"it decorates `{install.name}`, which has a `def` already")
    wrappers, base = layers(install.value)
    if isinstance(base, Preset):
        if not (template := template_of(tracer, base, tracer.scope)):
            raise Declined("the signature of the partial's function is not known")
        if decorators.is_used_as_one(str(install.name), tracer.scope.source):
            raise Declined(f"`{install.name}` only presets the options of a decorator")
        if len(parameters(template.node.args)) - len(base.arguments) > _MAX_PARAMETERS:
            raise Declined(f"its `def` would repeat more than {_MAX_PARAMETERS} parameters")
        return
    node = base.node
    if last_line(node) - node.lineno >= _MAX_TEMPLATE_LINES:
        raise Declined(f"its template is longer than {_MAX_TEMPLATE_LINES} lines, too long to copy")
    # `@wraps(f)` above `def wrapper(self, *args, **kwargs)`
    wraps = any("wraps" in getattr(decorators.reference(wrapper.decorator), "dotted", "") for wrapper in wrappers)
    if wraps and isinstance(node, Function) and node.args.vararg and len(parameters(node.args)) <= 3:
        raise Declined("its factory is a decorator, whose code should not be copied")
