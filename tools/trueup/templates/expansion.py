"""Turn the trace of a site into edits, and collect the doubts that make them unsafe."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from trueup.analysis.scopes import Scope
from trueup.editing.edits import Declined
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import first_line
from trueup.templates.codegen import comments, definitions, partials, placement
from trueup.templates.codegen.copier import write_lambda
from trueup.templates.codegen.destination import CodeDestination
from trueup.templates.codegen.placement import Chunk
from trueup.templates.codegen.writer import ValueWriter
from trueup.templates.interpreter.tracer import SiteTracer
from trueup.templates.safety import class_body, identity, loop_variables, moved_code, site_checks
from trueup.templates.sites import Sites
from trueup.templates.values import Def, Install, Made, Opaque, Preset, layers


class Expansion:
    """The plain code for one site."""

    def __init__(self, sites: Sites, tracer: SiteTracer) -> None:
        self._tracer = tracer
        self._scope = tracer.scope
        self._neighbours = sites.neighbours()
        self._writers: dict[Scope, ValueWriter] = {}
        self._written: set[Def | Preset] = set()
        self._doubts: list[str] = []

    def rewrite(self) -> tuple[list[Edit], list[str]]:
        """The edits, and the doubts about them."""
        tracer, scope = self._tracer, self._scope
        self._doubts += site_checks.before_writing(tracer, self._neighbours)
        chunks = self._chunks()
        # In the order in which their code runs: the bodies of classes, and then the site.
        writers = sorted(self._writers.values(), key=lambda writer: writer.destination.line)
        events = [event for writer in writers for event in writer.events]
        deferred = [code for writer in writers for code in writer.deferred]
        self._doubts += site_checks.compare_events(tracer, events, deferred)
        self._doubts += site_checks.check_assumptions(tracer, self._neighbours)
        comments.require_docstrings_kept(tracer, chunks)
        comments.carry_over(tracer, self._neighbours, chunks)
        edits = [edit for writer in writers for edit in writer.destination.imports]
        for home in chunks:
            if home is not scope:
                edits += placement.append_to_class(home, chunks[home])
        edits += placement.replace(scope.source, tracer.site, chunks[scope])
        doubts = [*(doubt for writer in writers for doubt in writer.destination.doubts), *self._doubts]
        return list(dict.fromkeys(edits)), doubts or list(identity.doubts_about_names(tracer))

    def _writer(self, home: Scope) -> ValueWriter:
        if home not in self._writers:
            site, stores = self._tracer.site, site_checks.hidden_stores(self._neighbours)
            later = {(install.owner, install.name) for other, install in stores if other.lineno >= site.lineno}
            line = site.lineno if home is self._scope else first_line(home.node)
            destination = CodeDestination(self._tracer.resolver, home.source, line, later)
            self._writers[home] = ValueWriter(destination, self._tracer, home, write_lambda)
        return self._writers[home]

    def _chunks(self) -> dict[Scope, list[Chunk]]:
        """The new statements, by the module or class that they go into."""
        chunks: dict[Scope, list[Chunk]] = {self._scope: []}
        remarks = comments.of_rows(self._tracer)
        for index, step in enumerate(self._tracer.trace.steps):
            if isinstance(step, Install):
                assert step.owner
                writer = self._writer(step.owner)
                chunk = self._install(step, writer)
            else:
                writer = self._writer(self._scope)
                chunk = Chunk(writer.fragment(step, writer.at_definition).code)
            code = "\n".join([*remarks.get(index, ()), chunk.code])
            chunks.setdefault(writer.home, []).append(chunk._replace(code=code))
        for cls in chunks:
            if cls is not self._scope and class_body.loses_hash(self._tracer, cls):
                # Unlike `__hash__ = Base.__hash__`, this also leaves a subclass the `__hash__` of its other bases.
                remark = "# inherit it again: defining `__eq__` in the body has set it to None"
                chunks[self._scope].insert(0, Chunk(f"del {cls.symbol}.__hash__  {remark}"))
        chunks[self._scope] += self._last_values(self._writer(self._scope))
        return chunks

    def _last_values(self, writer: ValueWriter) -> Iterator[Chunk]:
        """Assignments to those of a loop's variables that other code may read."""
        for name, value in self._tracer.frame.variables.items():
            if loop_variables.is_needed(self._tracer, name, self._neighbours):
                try:
                    yield Chunk(f"{name} = {writer.code(value)}")
                except Declined:
                    if not loop_variables.is_only_deleted(self._tracer, name):
                        raise Declined(
                            f"its variable `{name}` is used afterwards, and its value cannot be written"
                        ) from None
                    yield Chunk(f"{name} = None")

    def _install(self, install: Install, writer: ValueWriter) -> Chunk:
        name, value, home = str(install.name), install.value, writer.home
        if home.parent and moved_code.is_mangled(name) and not isinstance(self._tracer.site, ast.Assign):
            raise Declined(f"name mangling would change `{name}` in a class body")
        if isinstance(value, Opaque) and value.descriptor:
            raise Declined(f"this use of `{value.descriptor}` is not expanded; write the definitions by hand")
        if isinstance(value, Made) and value not in writer.named:
            chunk = Chunk(self._definition(writer, name, value), is_definition=True)
        else:
            chunk = Chunk(f"{name} = {writer.code(value)}")
            moved_code.check_written(chunk.code, changes_class=home is not self._scope)
        writer.members.add(name)
        return chunk

    def _definition(self, writer: ValueWriter, name: str, value: Made) -> str:
        wrappers, base = layers(value)
        if base in self._written:
            raise Declined("shared state: one function is installed in several places")
        self._written.add(base)
        lines = [f"@{writer.code(wrapper.decorator)}" for wrapper in wrappers]
        if isinstance(base, Preset):
            identity.check_partial(self._tracer.resolver, writer.home, wrappers)
            lines.append(partials.write_partial(writer, name, base))
            origin = None
        else:
            if base.preexisting:
                self._doubts.append(f"`{name}` would no longer be the same object as the function in its table")
            lines.append(definitions.write_function(writer, name, base, value))
            origin = base.scope.enclosing_class
        code = "\n".join(lines) + definitions.write_attributes(writer, name, value)
        writer.destination.doubts += identity.doubts_about_decorators(self._tracer, name, value)
        moved_code.check_written(code, changes_class=origin is not writer.home.enclosing_class)
        if isinstance(base, Preset):
            self._doubts += identity.doubts_about_partial(self._tracer.resolver, writer.home.source, name)
        return code
