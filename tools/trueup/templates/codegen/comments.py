"""Carry the comments of a site, and of the factories that it is the first to use, over to its first definition."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from trueup.analysis.scopes import Scope
from trueup.editing.lines import comments_in, top_of_comments
from trueup.syntax.nodes import docstring_of, first_line, last_line
from trueup.syntax.parser import parse, parse_quietly
from trueup.templates.codegen.placement import Chunk
from trueup.templates.interpreter.machine import AbstractMachine
from trueup.templates.safety.site_checks import Neighbours

_PRAGMA = re.compile(r"#\s*(?:noqa|type:|pragma:|pylint:|pyright:|pyrefly:|ty:|fmt:)")
# On a line of its own, `# type: ignore` is an error and `# pylint: disable` silences the rest of the file.
_LINE_PRAGMA = re.compile(r"#\s*(?:type:|pylint:)")


def carry_over(machine: AbstractMachine, neighbours: Neighbours, chunks: dict[Scope, list[Chunk]]) -> None:
    site, source = machine.site, machine.scope.source
    written = "\n".join(chunk.code for found in chunks.values() for chunk in found)
    own, index = next((own, index) for own in chunks.values() for index, chunk in enumerate(own) if chunk.is_definition)
    code, remark = own[index].code, source.comments.get(site.lineno, "").rstrip()
    if remark not in written and (site.lineno == last_line(site) or _PRAGMA.match(remark)):
        code = _with_remark(code, remark)
    top = site.lineno if chunks[machine.scope] else top_of_comments(source, site.lineno)
    every = [*_of_factories(machine, neighbours, written), *comments_in(source, top, last_line(site))]
    lost = [comment for comment in dict.fromkeys(every) if comment not in written and comment not in code]
    lines = [f"# {comment}" if _LINE_PRAGMA.match(comment) else comment for comment in lost]
    own[index] = Chunk("\n".join([*lines, code]), is_definition=True)


def _with_remark(code: str, comment: str) -> str:
    """A definition with a comment at the end of its `def` line, if that line can take one."""
    tree, lines = parse(code), code.split("\n")
    lines[tree.body[0].lineno - 1] += f"  {comment}"
    changed = parse_quietly("\n".join(lines))
    return "\n".join(lines) if changed and ast.dump(changed) == ast.dump(tree) else code


def _of_factories(machine: AbstractMachine, neighbours: Neighbours, written: str) -> Iterator[str]:
    """What a factory says outside its templates. One that is public or has a docstring stays as it is."""
    source = machine.scope.source
    earlier = [other for site, other in neighbours.items() if site.lineno < machine.site.lineno]
    for factory in dict.fromkeys(machine.trace.factories):
        node = factory.node
        if factory.source is not source or any(factory in other.trace.factories for other in earlier):
            continue
        if isinstance(node, ast.FunctionDef) and node.name.startswith("_") and not docstring_of(node):
            templates = [scope.node for scope in factory.definitions()]
            inner = {text for part in templates for text in comments_in(source, first_line(part), last_line(part))}
            if all(comment in written for comment in inner):  # or it stays for the comments of a dropped branch
                comments = comments_in(source, first_line(node), last_line(node))
                yield from (comment for comment in comments if not _PRAGMA.match(comment))
