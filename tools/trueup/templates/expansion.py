"""Turn the trace of a site into edits, and decide whether they are safe."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from trueup.analysis.scopes import Binding, Scope
from trueup.syntax.source import Edit
from trueup.templates import classes, decorators, definitions, partials, placement, variables
from trueup.templates.copier import Copier, write_lambda
from trueup.templates.definitions import Parts
from trueup.templates.destination import Destination
from trueup.templates.placement import Chunk
from trueup.templates.text import brief, comments_in, first_line, has_own_lines, is_mangled, is_name, last_line
from trueup.templates.tracer import Tracer
from trueup.templates.values import Code, Function, Install, Partial, Refusal, Stamped, Wrapped, layers
from trueup.templates.writer import Writer


class Expansion:
    """The plain code for one site.

    Args:
        tracer: Has run the site.
        tracers: The same for every site of the file.
    """

    def __init__(self, tracer: Tracer, tracers: Mapping[ast.stmt, Tracer]) -> None:
        self._tracer = tracer
        self._tracers = tracers
        self._uses = tracer.uses
        self._trace = tracer.trace
        self._site = tracer.site
        self._scope = tracer.frame.scope
        self._source = self._scope.source
        self._writers: dict[Scope, Writer] = {}
        self._written: set[Function | Partial] = set()
        self._doubts: list[str] = []

    @property
    def doubts(self) -> list[str]:
        return [*(doubt for writer in self._writers.values() for doubt in writer.destination.doubts), *self._doubts]

    def writer_for(self, home: Scope) -> Writer:
        if home not in self._writers:
            later = [install for site, install in self._unwritten() if site.lineno >= self._site.lineno]
            line = self._site.lineno if home is self._scope else first_line(home.node)
            writer = self._writers[home] = Writer(
                Destination(self._uses, self._source, line, later), self._tracer, home
            )
            writer.write_lambda = lambda function, spot: write_lambda(writer, function, spot)
        return self._writers[home]

    def _unwritten(self) -> Iterator[tuple[ast.stmt, Install]]:
        """What the sites of the file store without a binding to show for it."""
        for site, tracer in self._tracers.items():
            for install in tracer.trace.installs:
                bindings = install.owner.bindings.get(install.name or "", ()) if install.owner else ()
                if not any(binding.statement is site for binding in bindings):
                    yield site, install

    def edits(self) -> list[Edit]:
        """Raises `Refusal` if the site has to stay."""
        if self._trace.obstacles:
            raise Refusal(self._trace.obstacles[0])
        if not has_own_lines(self._source, self._site):
            raise Refusal("it shares a line with other code")
        self._check_homes()
        self._check_guards()
        chunks: dict[Scope, list[Chunk]] = {self._scope: []}
        for step in self._trace.steps:
            if isinstance(step, Install):
                assert step.owner
                chunks.setdefault(step.owner, []).append(self._install(step, self.writer_for(step.owner)))
            else:
                writer = self.writer_for(self._scope)
                chunks[self._scope].append(Chunk(writer.text(step, writer.early).code, is_definition=False))
        chunks[self._scope] += variables.assignments(self.writer_for(self._scope), self._tracers)
        self._compare_events()
        self._check_assumptions()
        self._carry_comments(
            next(found for found in chunks.values() if any(chunk.is_definition for chunk in found)), chunks
        )
        edits = [edit for writer in self._writers.values() for edit in writer.destination.imports]
        for home, found in chunks.items():
            if home is not self._scope:
                edits += placement.append_to_class(home, found)
        return list(dict.fromkeys([*edits, *placement.replace(self._scope, self._site, chunks[self._scope])]))

    def _check_homes(self) -> None:
        installs = self._trace.installs
        for install in installs:
            if not is_name(install.name):
                raise Refusal(f"{install.name!r} cannot be the name of a `def`")
            if install.owner is self._scope and install.name in self._tracer.frame.variables:
                raise Refusal(f"`{install.name}` is also a variable of the loop")
        for home in dict.fromkeys(install.owner for install in installs):
            if not home or home.source is not self._source:
                raise Refusal("it installs into another file's module or class")
            if home is self._scope:
                continue
            if not home.parent or self._scope.parent:
                raise Refusal("it runs in a class body, and installs outside that class")
            if any(isinstance(step, Code) for step in self._trace.steps if not _only_lists_a_name(step)):
                raise Refusal("it has other effects, which would no longer be in step with the methods")
            own = [install for install in installs if install.owner is home]
            self._doubts += classes.doubts_about_moving(self._uses, home, self._site, own, self._is_independent)
        for table in self._trace.tables:
            if any(isinstance(event, Code) and _mentions(event, table.name) for event in self._trace.events):
                raise Refusal(f"the table `{table.name}` may be mutated while the loop runs")

    def _check_assumptions(self) -> None:
        """The trace holds only if the variables that it looked into had the values that their bindings show."""
        for table in self._trace.tables:
            if isinstance(target := self._uses.resolve(table), Binding) and (
                place := self._uses.mutation_elsewhere(target)
            ):
                raise Refusal(f"the table `{table.dotted}` may be mutated {place}")
        stored = {(found.owner, found.name) for site, found in self._unwritten() if site.lineno <= self._site.lineno}
        for binding, ref in {binding: (binding, ref) for binding, ref in self._trace.assumed}.values():
            if (binding.scope, binding.name) in stored:
                raise Refusal(f"`{ref.dotted}` is rebound by a loop or installer")
            if binding.value and (binding.scope, None) in stored:
                self._doubts.append(f"`{ref.dotted}` may be rebound under a name that is known only at run time")
            if place := self._uses.replacement(binding, ref):
                raise Refusal(f"`{ref.dotted}` may be rebound {place}")

    def _check_guards(self) -> None:
        """A `try` around the site may be there to learn whether a name exists, which a `def` would not find out."""
        if not any(_catches_missing_names(outer, self._site) for outer in self._source.ancestors(self._site)):
            return
        for ref in self._trace.references:
            if not self._uses.is_sure_to_exist(ref):
                raise Refusal(f"`{ref.dotted}` may be missing, which the code around it would no longer notice")

    def _is_independent(self, statement: ast.stmt) -> bool:
        other = self._tracers[statement].trace if statement in self._tracers else None
        if not other or other.obstacles or not other.steps or any(map(self._matters, other.events)):
            return False
        ours = {install.name for install in self._trace.installs}
        return all(isinstance(install.value, Stamped) and install.name not in ours for install in other.installs)

    def _install(self, install: Install, writer: Writer) -> Chunk:
        name, value, home = str(install.name), install.value, writer.home
        if home.parent and is_mangled(name) and not isinstance(self._site, ast.Assign):
            raise Refusal(f"name mangling would change `{name}` in a class body")
        if isinstance(value, Code) and value.descriptor:
            raise Refusal(f"this use of `{value.descriptor}` is not expanded; write the definitions by hand")
        if not isinstance(value, Stamped) or value in writer.named:
            chunk = Chunk(f"{name} = {writer.code(value, writer.early)}", is_definition=False)
            definitions.check_written(chunk.code, may_mangle=home is not self._scope)
        else:
            chunk = Chunk(self._definition(writer, name, value), is_definition=True)
        writer.members.add(name)
        return chunk

    def _definition(self, writer: Writer, name: str, value: Stamped) -> str:
        wrappers, base = layers(value)
        if base in self._written:
            raise Refusal("shared state: one function is installed in several places")
        self._written.add(base)
        heads = [writer.code(wrapper.decorator, writer.early) for wrapper in wrappers]
        if isinstance(base, Partial):
            if writer.home.parent:
                raise Refusal("a partial is used as a class attribute, where a function would bind `self`")
            for wrapper in wrappers:
                if read := decorators.reads(self._uses, wrapper.decorator, {"func", "args", "keywords"}):
                    raise Refusal(f"the partial is introspected: a decorator reads its `{read}`")
            parts = partials.parts_of(writer, name, base)
            origin = None
        else:
            if base.foreign:
                self._doubts.append(f"`{name}` would no longer be the same object as the function in its table")
            signature = definitions.signature_of(Copier(writer, base))
            suite = definitions.suite_of(writer, base, {}, definitions.assigned_docstring(writer, base), (name, value))
            parts = Parts(definitions.keyword_of(base), signature, suite)
            origin = definitions.enclosing_class(base.scope)
        code = definitions.definition(writer, name, wrappers, base, parts, heads)
        definitions.check_written(code, may_mangle=origin is not definitions.enclosing_class(writer.home))
        if isinstance(base, Partial):
            self._doubts += partials.doubts_about_uses(self._uses, writer.home, name)
        return code

    def _matters(self, event: Code | Wrapped) -> bool:
        ref = decorators.reference(event.decorator) if isinstance(event, Wrapped) else None
        return not ref or self._uses.qualified(ref) not in decorators.INERT

    def _compare_events(self) -> None:
        """Whatever the site ran, the new code has to run as often, and in the same order."""
        writers = self._writers.values()
        before = list(filter(self._matters, self._trace.events))
        after = [event for writer in writers for event in writer.events if self._matters(event)]
        deferred = {code for writer in writers for code in writer.deferred}
        counts = Counter(after)
        for event in before:
            if isinstance(event, Wrapped) and counts[event] != 1:
                raise Refusal("it also decorates a function that it does not install")
            if isinstance(event, Code) and counts[event] > 1:
                raise Refusal(f"shared state: the result of {brief(event.node)} is used more than once")
            if isinstance(event, Code) and not counts[event] and event not in deferred:
                self._doubts.append(f"{brief(event.node)} would no longer be evaluated")
        if before != after:
            self._doubts.append("its calls would run in another order")
        if before:
            variables.check_unobserved(self._tracer)

    def _carry_comments(self, chunks: list[Chunk], every: Mapping[Scope, list[Chunk]]) -> None:
        """Put the comments of the site, and of factories that it is the first to use, on the first definition."""
        site, source = self._site, self._source
        written = "\n".join(chunk.code for found in every.values() for chunk in found)
        comments = comments_in(source, site.lineno, last_line(site))
        trailing = source.comments.get(site.lineno, "").rstrip()
        index = next(index for index, chunk in enumerate(chunks) if chunk.is_definition)
        code = chunks[index].code
        is_remark = trailing not in written and (site.lineno == last_line(site) or _is_pragma(trailing))
        if is_remark and (moved := placement.with_remark(code, trailing)):
            code, written = moved, f"{written}\n{trailing}"
        if not every[self._scope]:
            comments[:0] = comments_in(source, placement.top_of_comments(source, site.lineno), site.lineno - 1)
        lost = [comment for comment in dict.fromkeys([*self._factory_comments(), *comments]) if comment not in written]
        chunks[index] = Chunk("\n".join([*map(_defused, lost), code]), is_definition=True)

    def _factory_comments(self) -> Iterator[str]:
        """What a factory says outside its template."""
        earlier = [tracer for site, tracer in self._tracers.items() if site.lineno < self._site.lineno]
        for factory in dict.fromkeys(self._trace.factories):
            if factory.source is self._source and not any(factory in tracer.trace.factories for tracer in earlier):
                inner = [scope.node for scope in factory.definitions()]
                lines = set(range(first_line(factory.node), last_line(factory.node) + 1))
                lines -= {line for node in inner for line in range(first_line(node), last_line(node) + 1)}
                found = (self._source.comments[line].rstrip() for line in sorted(lines & self._source.comments.keys()))
                node = factory.node
                # Any other factory stays, and keeps its comments.
                if isinstance(node, ast.FunctionDef) and node.name.startswith("_") and not ast.get_docstring(node):
                    yield from (comment for comment in found if not _is_pragma(comment))


def _catches_missing_names(outer: ast.AST, site: ast.stmt) -> bool:
    body = getattr(outer, "body", None)
    if isinstance(outer, ast.With):
        caught = [ast.unparse(item) for item in outer.items]
    elif body and body[0].lineno <= site.lineno <= last_line(body[-1]):
        caught = [ast.unparse(part.type) if part.type else "Exception" for part in getattr(outer, "handlers", ())]
    else:
        return False
    return any(re.search(r"\b(?:AttributeError|NameError|(?:Base)?Exception)\b", text) for text in caught)


def _is_pragma(comment: str) -> bool:
    return bool(re.match(r"#\s*(?:noqa|type:|pragma:|pylint:|pyright:|pyrefly:|ty:|fmt:)", comment))


def _defused(comment: str) -> str:
    """A comment as it can stand on a line of its own, where `# type: ignore` would be an error or silence the file."""
    return f"# {comment}" if re.match(r"#\s*(?:type:|pylint:)", comment) else comment


def _only_lists_a_name(step: object) -> bool:
    return isinstance(step, Code) and ast.unparse(step.node).startswith("__all__")


def _mentions(code: Code, name: str) -> bool:
    return any(getattr(part, "name", None) == name for part in code.parts.values())
