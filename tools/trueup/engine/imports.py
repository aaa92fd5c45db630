"""Edits that add the imports which a fix needs, and drop those that it leaves unused."""

from __future__ import annotations

import ast
import re
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby

from trueup.engine.project import Project
from trueup.engine.source import Edit, Source

_INERT_DECORATORS = ("cache", "lru_cache", "contextmanager", "dataclass", "overload", "final", "total_ordering")


def add_import(
    source: Source,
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
    body = source.tree.body
    has_docstring = ast.get_docstring(source.tree, clean=False) is not None
    opening = opening_imports(source, before)
    key = _sort_key(module, name is not None, source, project)

    def key_of(statement: ast.Import | ast.ImportFrom) -> tuple[int, bool, str]:
        return _key_of(statement, source, project)

    earlier = [statement for statement in opening if key_of(statement) <= key]
    if earlier or (has_docstring and not opening):
        previous = earlier[-1] if earlier else body[0]
        index = body.index(previous)
        if index + 1 < len(body) and body[index + 1].lineno == previous.end_lineno:  # `import a; b()`
            end = source.span(previous)[1]
            return Edit(end, end, f"; {line.rstrip()}")
        end = source.line_starts[previous.end_lineno or 0]
        same_section = bool(earlier) and key_of(earlier[-1])[0] == key[0]
        following = opening[opening.index(earlier[-1]) + 1 :] if earlier else []
        if not same_section and following and key_of(following[0])[0] == key[0]:
            return _insert_above(source, following[0], line)
        if not same_section and end < len(source.text) and source.text[end] == "\n":
            return Edit(end + 1, end + 1, f"{line}\n")  # below whatever is added to the section above
        text = line if same_section else f"\n{line}"
        return Edit(end, end, text) if end <= len(source.text) else Edit(end - 1, end - 1, f"\n{text}".rstrip("\n"))
    if opening:
        return _insert_above(source, opening[0], line if key_of(opening[0])[0] == key[0] else f"{line}\n")
    is_definition = isinstance(body[0], ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    return _insert_above(source, body[0], line + ("\n\n" if is_definition else "\n"))


def opening_imports(source: Source, before: int = 0) -> list[ast.Import | ast.ImportFrom]:
    """The imports at the top of a file, up to a line if one is given."""
    opening: list[ast.Import | ast.ImportFrom] = []
    for statement in source.tree.body[ast.get_docstring(source.tree, clean=False) is not None :]:
        if before and statement.lineno >= before:
            break
        if isinstance(statement, ast.Import | ast.ImportFrom):
            opening.append(statement)
        elif opening or not _is_metadata(statement):
            break
    return opening


def _is_metadata(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]).startswith("__")


def _sort_key(module: str, is_from: bool, source: Source, project: Project | None) -> tuple[int, bool, str]:
    """The order that import sorters use: the future, the standard library, packages, the project, relative imports."""
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names:
        section = 0 if top == "__future__" else 1
    elif top:
        section = 3 if project and project.locate(source.path, top) else 2
    else:
        section = 4
    return section, is_from, module.lower()


def _key_of(statement: ast.Import | ast.ImportFrom, source: Source, project: Project | None) -> tuple[int, bool, str]:
    if isinstance(statement, ast.Import):
        return _sort_key(statement.names[0].name, False, source, project)
    return _sort_key("." * statement.level + (statement.module or ""), True, source, project)


def _insert_above(source: Source, statement: ast.stmt, text: str) -> Edit:
    line = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
    if line == statement.lineno and statement.col_offset and source.lines[line - 1][0] != "\f":  # `a(); import b`
        start = source.span(statement)[0]
        return Edit(start, start, f"{text.rstrip()}; ")
    while line < statement.lineno and not source.lines[line - 1].lstrip().startswith("@"):  # `@(` on a line above
        line -= 1
    top = line
    while top > 1 and source.lines[top - 2].startswith("#"):
        top -= 1
    # Comments directly above belong to the statement, unless they open the file: a licence, shebang or coding line.
    start = source.line_starts[(line if top == 1 else top) - 1]
    return Edit(start, start, text)


def tidy_imports(before: Source, after: Source, project: Project) -> Source:
    """`after` without the imports that a pass of fixes has left unused, repeated or out of order."""
    while edits := _merge_an_added_import(before, after):
        after = after.edited(edits)
    after = after.edited(sort_added_imports(before, after, project))
    return after.edited(drop_unused_imports(before, after, project))


def line_edits(old: Source, new: Source) -> Iterator[Edit]:
    """The edits that turn one version of a file into another."""
    old_lines, new_lines = (re.findall(r".*\n|.+", source.text) for source in (old, new))
    for kind, first, last, start, end in SequenceMatcher(None, old_lines, new_lines).get_opcodes():
        if kind != "equal":
            offsets = [min(old.line_starts[line], len(old.text)) for line in (first, last)]
            yield Edit(offsets[0], offsets[1], "".join(new_lines[start:end]))


def _added_imports(before: Source, after: Source) -> list[ast.Import | ast.ImportFrom]:
    old = {before.segment(node) for node in before.tree.body if isinstance(node, ast.Import | ast.ImportFrom)}
    return [
        node
        for node in after.tree.body
        if isinstance(node, ast.Import | ast.ImportFrom)
        and after.lines[node.lineno - 1] == after.segment(node)
        and after.segment(node) not in old
    ]


def _merge_an_added_import(before: Source, after: Source) -> list[Edit]:
    """Turn an added `from a import c` and a `from a import b` in the same run of imports into `from a import b, c`."""
    added = _added_imports(before, after)
    for _, statements in groupby(after.tree.body, key=lambda node: isinstance(node, ast.Import | ast.ImportFrom)):
        plain = [node for node in statements if isinstance(node, ast.ImportFrom) and node.names[0].name != "*"]
        for new in (node for node in plain if node in added and len(node.names) == 1 and not node.names[0].asname):
            for host in plain:
                is_same_module = host is not new and (host.module, host.level) == (new.module, new.level)
                if is_same_module and not all(alias.asname for alias in host.names):
                    return [_with_name(after, host, new.names[0].name), *_without_lines(after, {new.lineno})]
    return []


def _with_name(source: Source, statement: ast.ImportFrom, name: str) -> Edit:
    def order(name: str) -> tuple[bool, bool, str]:
        """Constants, then classes, then the rest."""
        return not (name.isupper() and len(name) > 1), not name[0].isupper(), name.lower()

    following = next((alias for alias in statement.names if order(alias.name) > order(name)), None)
    neighbour = following or statement.names[-1]
    start, end = source.span(neighbour)
    margin = source.text[source.line_starts[neighbour.lineno - 1] : start]
    has_own_line = (
        margin.isspace() and source.text[end : end + 1] == "," and neighbour.lineno < (statement.end_lineno or 0)
    )
    if has_own_line:
        line_start = source.line_starts[neighbour.lineno - bool(following)]
        return Edit(line_start, line_start, f"{margin}{name},\n")
    return Edit(start, start, f"{name}, ") if following else Edit(end, end, f", {name}")


def sort_added_imports(before: Source, after: Source, project: Project | None = None) -> Iterator[Edit]:
    """Edits to `after` that order the imports which several repairs added at one place."""
    added = _added_imports(before, after)
    runs: list[list[ast.Import | ast.ImportFrom]] = []
    for node in added:
        if runs and not "".join(after.lines[runs[-1][-1].lineno : node.lineno - 1]):
            runs[-1].append(node)
        else:
            runs.append([node])
    for run in runs:
        keys = {node: _key_of(node, after, project) for node in run}
        sections = groupby(sorted(run, key=keys.__getitem__), key=lambda node: keys[node][0])
        text = "\n\n".join("\n".join(map(after.segment, section)) for _, section in sections)
        start, end = after.span(run[0])[0], after.span(run[-1])[1]
        if text != after.text[start:end]:
            yield Edit(start, end, text)


def drop_unused_imports(before: Source, after: Source, project: Project) -> Iterator[Edit]:
    """Edits to `after` that remove the module-level imports which `before` used and nothing uses any more.

    An import stays if a comment would go with it, or if it may be re-exported. One that may be there for what
    importing it does is marked as such.
    """
    body = after.tree.body
    doomed: set[int] = set()
    for index, statement in enumerate(body):
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            continue
        if after.path.stem == "__init__" and _key_of(statement, after, None)[0] != 1:
            continue  # what a package imports is its interface, unless it is from the standard library
        lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
        neighbours = [other for other in body[max(0, index - 1) : index + 2] if other is not statement]
        remarks = [after.comments[line] for line in lines if line in after.comments]
        shares_a_line = any(other.lineno in lines or other.end_lineno in lines for other in neighbours)
        if shares_a_line or any("noqa" in remark for remark in remarks):
            continue
        unused = [
            alias
            for alias in statement.names
            if alias.asname != alias.name
            and after.text.count(name := alias.asname or alias.name.partition(".")[0]) < before.text.count(name)
            and not _uses(after, name)
            and _uses(before, name)
            and not _may_be_taken_from(after, name, project)
        ]
        if len(unused) < len(statement.names):
            edits = _without_aliases(after, statement.names, unused)
            yield from (edit for edit in edits if "#" not in after.text[edit.start : edit.end])
        elif _is_only_a_name(statement, after, project):
            doomed.update(lines if not remarks else ())
        elif not remarks and len(lines) == 1:
            end = after.span(statement)[1]
            yield Edit(end, end, "  # noqa: F401 (importing it has effects)")
    yield from _without_lines(after, doomed)


def _without_lines(source: Source, doomed: set[int]) -> Iterator[Edit]:
    """Delete lines. Of the blank lines above and below them, the longer stretch stays."""
    count = len(source.lines) - (not source.lines[-1])

    def blanks(line: int, step: int) -> int:
        start = line
        while 1 <= line <= count and not source.lines[line - 1].strip():
            line += step
        return abs(line - start)

    last = 0
    for first in sorted(doomed):
        if first <= last:
            continue
        last = first
        while (following := last + 1 + blanks(last + 1, 1)) in doomed:
            last = following
        above, below = blanks(first - 1, -1), blanks(last + 1, 1)
        end = last + (below if first - above == 1 else min(above, below))
        yield Edit(source.line_starts[first - 1], min(source.line_starts[end], len(source.text)), "")


def _is_only_a_name(statement: ast.Import | ast.ImportFrom, source: Source, project: Project) -> bool:
    """Whether removing the whole statement cannot skip what a module of the project does when imported."""
    modules = list(_modules_run_by(statement, source, project))
    for module in modules:  # grows
        for node in module.scope.statements:
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules += [
                    other for other in _modules_run_by(node, module, project) if other not in (source, *modules)
                ]
            elif _acts(node):
                return False
    return True


def _modules_run_by(statement: ast.Import | ast.ImportFrom, source: Source, project: Project) -> Iterator[Source]:
    if isinstance(statement, ast.ImportFrom):
        base, level = statement.module or "", statement.level
        names = [base, *(f"{base}.{alias.name}".lstrip(".") for alias in statement.names if alias.name != "*")]
    else:
        names, level = [alias.name for alias in statement.names], 0
    return (module for name in names if (module := project.module(source, name, level)) and module is not source)


def _acts(statement: ast.stmt) -> bool:
    """Whether a statement may change something outside its module, such as a registry."""
    match statement:
        case ast.Expr(value):
            return isinstance(value, ast.Call)
        case ast.Assign(targets) | ast.Delete(targets):
            return any(isinstance(target, ast.Attribute | ast.Subscript) for target in targets)
        case ast.AugAssign(target) | ast.AnnAssign(target):
            return not isinstance(target, ast.Name)
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            called = (node.func if isinstance(node, ast.Call) else node for node in statement.decorator_list)
            return any(ast.unparse(node).rpartition(".")[2] not in _INERT_DECORATORS for node in called)
    return False


def _uses(source: Source, name: str) -> bool:
    """Whether code uses a name, or a string may: annotations, `__all__`, doctests and patch targets are strings."""
    word = re.compile(rf"{re.escape(name)}\b(?<!\w{re.escape(name)})")
    lines = sorted({source.line_number(match.start()) for match in word.finditer(source.text)})
    if source.masked:
        return any(not source.lines[line - 1].startswith(("import ", "from ")) for line in lines)
    stack: list[ast.AST] = [source.tree]
    while stack:
        node = stack.pop()
        if isinstance(node, ast.stmt):
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
            if bisect_left(lines, first) == bisect_right(lines, node.end_lineno or 0):
                continue
        if isinstance(node, ast.Name) and node.id == name:
            return True
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            if word.search(node.value) and not _is_prose(node.value):
                return True
        else:
            stack += ast.iter_child_nodes(node)
    return False


def _is_prose(text: str) -> bool:
    return ">>>" not in text and bool(re.search(r"\w +\w+ +\w", text))


def _may_be_taken_from(source: Source, name: str, project: Project) -> bool:
    """Whether another file may reach an imported name through this module."""
    stem = source.path.parent.name if source.path.stem == "__init__" else source.path.stem
    module, word = re.escape(stem), re.escape(name)
    imported = rf"(?:\b{module}|from\s+\.+)\s+import\s+(?:\*|\([^)]*\b{word}\b|(?:[^\n]|\\\n)*\b{word}\b)"
    reached = re.compile(rf"{imported}|\b{module}\.{word}\b|\b{module},\s*['\"]{word}\b")
    for path in {*project.mentions(stem), *(project.mentions(name) if stem != source.path.stem else ())}:
        text = project.text(path) or ""
        aliases = re.findall(rf"\b{module}\s+as\s+(\w+)", text)
        if reached.search(text) or any(re.search(rf"\b{alias}(?:\.|,\s*['\"]){word}\b", text) for alias in aliases):
            return True
    return False


def _without_aliases(source: Source, aliases: list[ast.alias], unused: list[ast.alias]) -> Iterator[Edit]:
    last_kept = max(index for index, alias in enumerate(aliases) if alias not in unused)
    for index, alias in enumerate(aliases):
        if alias in unused and index < last_kept:
            yield Edit(source.span(alias)[0], source.span(aliases[index + 1])[0], "")
        elif alias in unused:
            yield Edit(source.span(aliases[index - 1])[1], source.span(alias)[1], "")
