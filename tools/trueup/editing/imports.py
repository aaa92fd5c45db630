"""Add the import that a fix needs, where an import sorter would put it."""

from __future__ import annotations

import ast
import sys
from enum import IntEnum
from typing import NamedTuple

from trueup.analysis.project import Project
from trueup.editing.lines import top_of_comments
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import Definition, docstring_of, first_line, last_line
from trueup.syntax.source import SourceText

Import = ast.Import | ast.ImportFrom


class ImportSection(IntEnum):
    FUTURE = 0
    STANDARD_LIBRARY = 1
    THIRD_PARTY = 2
    FIRST_PARTY = 3
    RELATIVE = 4


class ImportOrder(NamedTuple):
    """Sorts imports as isort and ruff do."""

    section: ImportSection
    is_from: bool
    module: str


def order_of(statement: Import, project: Project | None) -> ImportOrder:
    if isinstance(statement, ast.Import):
        return _order(statement.names[0].name, False, project)
    return _order("." * statement.level + (statement.module or ""), True, project)


def _order(module: str, is_from: bool, project: Project | None) -> ImportOrder:
    top = module.partition(".")[0]
    if not top:
        section = ImportSection.RELATIVE
    elif top in sys.stdlib_module_names:
        section = ImportSection.FUTURE if top == "__future__" else ImportSection.STANDARD_LIBRARY
    elif project and project.locate(project.path, top):
        section = ImportSection.FIRST_PARTY
    else:
        section = ImportSection.THIRD_PARTY
    return ImportOrder(section, is_from, module.lower())


def add_import(
    source: SourceText,
    module: str,
    name: str | None = None,
    alias: str | None = None,
    before: int = 0,
    project: Project | None = None,
) -> Edit:
    """An edit that adds `import module` or `from module import name` among the file's opening imports.

    The caller makes sure that the name it binds is free. The same request gives the same edit, so repairs can share it.

    Args:
        source: The file.
        module: Its dotted name, with leading dots if relative.
        name: What to import from it.
        alias: The name to bind instead.
        before: A line by which the import must have run, if that may be among the opening imports.
        project: Tells the project's own modules from other packages, which are sorted above them.
    """
    line = (f"from {module} import {name}" if name else f"import {module}") + (f" as {alias}\n" if alias else "\n")
    order = _order(module, name is not None, project)
    opening = {statement: order_of(statement, project) for statement in opening_imports(source, before)}
    earlier = [statement for statement in opening if opening[statement] <= order]
    later = [statement for statement in opening if not earlier or statement.lineno > earlier[-1].lineno]
    if earlier and opening[earlier[-1]].section == order.section:
        return _insert_below(source, earlier[-1], line, starts_section=False)
    if later and opening[later[0]].section == order.section:
        return _insert_above(source, later[0], line)
    if earlier or (docstring_of(source.tree) and not later):
        return _insert_below(source, earlier[-1] if earlier else source.tree.body[0], line, starts_section=True)
    following = later[0] if later else source.tree.body[0]
    return _insert_above(source, following, line + ("\n\n" if isinstance(following, Definition) else "\n"))


def opening_imports(source: SourceText, before: int = 0) -> list[Import]:
    """The imports at the top of a file, up to a line if one is given."""
    opening: list[Import] = []
    for statement in source.tree.body[1 if docstring_of(source.tree) else 0 :]:
        if before and statement.lineno >= before:
            break
        if isinstance(statement, Import):
            opening.append(statement)
        elif opening or not _is_metadata(statement):
            break
    return opening


def _is_metadata(statement: ast.stmt) -> bool:
    """As `__all__` and `__version__` are, which PEP 8 puts above the imports."""
    return isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]).startswith("__")


def _insert_below(source: SourceText, statement: ast.stmt, line: str, starts_section: bool) -> Edit:
    body = source.tree.body
    if any(following.lineno == statement.end_lineno for following in body[body.index(statement) + 1 :][:1]):
        end = source.span(statement)[1]  # `import a; b()`
        return Edit(end, end, f"; {line.rstrip()}")
    end = source.line_starts[last_line(statement)]
    if starts_section and source.text[end : end + 1] == "\n":
        return Edit(end + 1, end + 1, f"{line}\n")  # below whatever another fix adds to the section above
    text = f"\n{line}" if starts_section else line
    if end > len(source.text):  # the file has no final newline
        return Edit(end - 1, end - 1, f"\n{text}".rstrip("\n"))
    return Edit(end, end, text)


def _insert_above(source: SourceText, statement: ast.stmt, text: str) -> Edit:
    line = first_line(statement)
    if line == statement.lineno and statement.col_offset and source.lines[line - 1][0] != "\f":  # `a(); import b`
        start = source.span(statement)[0]
        return Edit(start, start, f"{text.rstrip()}; ")
    while line < statement.lineno and not source.lines[line - 1].lstrip().startswith("@"):  # `@(` on a line above
        line -= 1
    start = source.line_starts[top_of_comments(source, line) - 1]
    return Edit(start, start, text)
