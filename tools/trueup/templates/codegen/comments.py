"""Carry the comments of a site, and of the factories that it is the first to use, over to its definitions."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from trueup.analysis.scopes import Scope
from trueup.editing.edits import Declined
from trueup.editing.lines import comments_in, top_of_comments
from trueup.syntax.nodes import docstring_of, first_line, last_line, loose_string
from trueup.syntax.parser import parse, parse_quietly
from trueup.templates.codegen.placement import Chunk
from trueup.templates.interpreter.machine import AbstractMachine
from trueup.templates.safety.site_checks import Neighbours

_PRAGMA = re.compile(r"#\s*(?:noqa|type:|pragma:|pylint:|pyright:|pyrefly:|ty:|fmt:)")
# On a line of its own, `# type: ignore` is an error and `# pylint: disable` silences the rest of the file.
_LINE_PRAGMA = re.compile(r"#\s*(?:type:|pylint:)")


def holds_comment(code: str, comment: str) -> bool:
    """Whether a line ends in a comment. A longer comment that starts with the same words does not count."""
    return bool(re.search(rf"{re.escape(comment)}[ \t]*$", code, re.MULTILINE))


def carry_over(machine: AbstractMachine, neighbours: Neighbours, chunks: dict[Scope, list[Chunk]]) -> None:
    site, source = machine.site, machine.scope.source
    written = "\n".join(chunk.code for found in chunks.values() for chunk in found)
    own, index = next((own, index) for own in chunks.values() for index, chunk in enumerate(own) if chunk.is_definition)
    code, remark = own[index].code, source.comments.get(site.lineno, "").rstrip()
    if not holds_comment(written, remark) and (site.lineno == last_line(site) or _PRAGMA.match(remark)):
        code = _with_remark(code, remark)
    top = site.lineno if chunks[machine.scope] else top_of_comments(source, site.lineno)
    every = [*_of_factories(machine, neighbours, written), *comments_in(source, top, last_line(site))]
    lost = [comment for comment in dict.fromkeys(every) if not holds_comment(f"{written}\n{code}", comment)]
    own[index] = Chunk("\n".join([*map(_on_own_line, lost), code]), is_definition=True)


def require_docstrings_kept(machine: AbstractMachine, chunks: dict[Scope, list[Chunk]]) -> None:
    """Decline if the site itself holds a docstring that no new definition has, or is made from."""
    nodes = list(ast.walk(machine.site))
    if texts := set(map(loose_string, nodes)) - {None}:
        new = (node for found in chunks.values() for chunk in found for node in ast.walk(parse(chunk.code)))
        reads_docstring = any(
            node.attr == "__doc__" and isinstance(node.ctx, ast.Load)
            for node in nodes
            if isinstance(node, ast.Attribute)
        )
        if not reads_docstring and not texts <= set(map(loose_string, new)):
            raise Declined("a docstring in it would be lost")


def of_rows(machine: AbstractMachine) -> dict[int, list[str]]:
    """The comments on and above each row of a table in the loop's header, by the index of the row's first step."""
    table, rounds = getattr(machine.site, "iter", None), machine.trace.rounds
    match table:
        case ast.List(elts=rows) | ast.Tuple(elts=rows) | ast.Dict(values=rows):
            pass
        case ast.Call(ast.Attribute(ast.Dict(values=rows), "items")):
            pass
        case _:
            return {}
    if len(rows) != len(rounds):
        return {}
    found, top = {}, table.lineno + all(row.lineno > table.lineno for row in rows)
    for row, step in zip(rows, rounds, strict=True):
        bottom = min(last_line(row), last_line(table) - 1)
        found[step] = [_on_own_line(comment) for comment in comments_in(machine.scope.source, top, bottom)]
        top = bottom + 1
    return found


def _on_own_line(comment: str) -> str:
    return f"# {comment}" if _LINE_PRAGMA.match(comment) else comment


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
            if all(
                holds_comment(written, comment) for comment in inner
            ):  # or it stays for the comments of a dropped branch
                comments = comments_in(source, first_line(node), last_line(node))
                yield from (comment for comment in comments if not _PRAGMA.match(comment))
