"""`assertLogs` and `assertNoLogs` become `caplog`. That leaves the logger's own handlers in place, so it is unsafe."""

from __future__ import annotations

import ast
import re

from trueup.analysis.references import uses_of
from trueup.analysis.scopes import Binding, Scope
from trueup.asserts.assertions import arguments_of
from trueup.asserts.rules.drop_testcase.draft import Draft, Drafts
from trueup.asserts.rules.drop_testcase.fixtures import Fixture
from trueup.asserts.rules.drop_testcase.hierarchy import WholeHierarchy
from trueup.asserts.rules.drop_testcase.members import Use
from trueup.editing.lines import indent_unit, indentation
from trueup.syntax.nodes import contains, identifier, is_none, last_line, last_name

_CHECKS = ("assertLogs", "assertNoLogs")
# `logger.propagate = False` and `"propagate": False`
_STOPS_PROPAGATION = re.compile(r"""propagate["']?\s*[=:]\s*(?:False|0)""")


def convert_logs(hierarchy: WholeHierarchy, drafts: Drafts) -> None:
    uses, project = hierarchy.inherited_uses_of(*_CHECKS), hierarchy.project
    for path in [project.path, *project.mentions("propagate")] if uses else ():
        if _STOPS_PROPAGATION.search(project.text(path) or ""):
            raise uses[0].declined(f"uses `{uses[0].name}`, and {path.name} keeps a logger's records from `caplog`")
    fixture = Fixture(hierarchy, drafts, "caplog")
    for use in sorted(uses, key=lambda use: len(hierarchy.order(use.member))):
        block = _block_of(use)
        relatives = hierarchy.relatives(use.member)
        inside = {node.attr for one in block.body for node in ast.walk(one) if isinstance(node, ast.Attribute)}
        callers = {caller.name for other in uses for caller in hierarchy.callers(other.method, relatives)}
        if not inside.isdisjoint({*_CHECKS, *callers}):
            raise use.declined(f"has one `{use.name}` inside another, and there is only one `caplog`")
        _convert(drafts[use.member.source], use, block, fixture.at(use))


def _block_of(use: Use) -> ast.With:
    """The `with` statement, if a check on the line below it runs whenever unittest's did."""
    ancestors = list(use.member.ancestors(use.node))
    match ancestors[:3]:
        case [ast.Call(), ast.withitem() as item, ast.With([first, *others]) as block] if item is first:
            is_alone = not any(last_name(other.context_expr) in _CHECKS for other in others)
            if is_alone and not contains(block, ast.Return, ast.Break, ast.Continue, ast.Yield):
                return block
    raise use.declined(f"uses `{use.name}` other than to open a `with` block that runs to its end")


def _convert(draft: Draft, use: Use, block: ast.With, caplog: str) -> None:
    source, call, variable = draft.source, use.call, block.items[0].optional_vars
    assert call
    draft.is_safe = False
    scope = source.scope_of(call)
    given = {name: node for name, node in arguments_of(call, ["logger", "level"], 0).items() if not is_none(node)}
    logger = _logger_name(draft, use, given["logger"], scope) if "logger" in given else ""
    level = source.segment(given["level"]) if "level" in given else '"INFO"'
    new_call = f"{caplog}.at_level({level}, logger={logger})" if logger else f"{caplog}.at_level({level})"
    draft.patch(source.span(call)[0], source.segment(call), new_call)
    draft.insert_above(block, [f"{caplog}.clear()"] if block is not use.method.body[0] or "." in caplog else [])

    # A logger gets the records of its children too.
    prefix = f"{logger[:-1]}.{logger[-1]}" if logger.endswith(("'", '"')) else f'f"{{{logger}}}."'
    condition = f'if f"{{record.name}}.".startswith({prefix})' if logger else ""
    if variable and not isinstance(variable, ast.Name):
        raise use.declined(f"stores the result of `{use.name}` outside the method")
    text = source.segment(use.method)
    has_rivals = len(set(re.findall(r"assertLogs\(.*\bas (\w+)", text))) > 1 or "assertNoLogs" in text
    records = _unused_name(f"{identifier(variable)}_records" if variable and has_rivals else "records", text)
    lines = []
    if logger:
        lines = _list_of(draft, block, records, "record", f"for record in {caplog}.records", condition)
    elif variable:
        lines = [f"{records} = list({caplog}.records)"]
    else:
        records = f"{caplog}.records"
    lines.append(f"assert {records}" if use.name == "assertLogs" else f"assert not {records}")
    if variable:
        draft.replace_span(source.span(call)[1], source.span(variable)[1], "")
        if output := _convert_readers(draft, use, scope, identifier(variable), records):
            logging = draft.module("logging", block)
            line = f"{logging}.Formatter({logging}.BASIC_FORMAT).format(record)"
            lines += _list_of(draft, block, output, line, f"for record in {records}")
    draft.insert_below(block, lines)


def _list_of(draft: Draft, block: ast.With, name: str, *clauses: str) -> list[str]:
    """The lines that assign a list comprehension."""
    line = f"{name} = [{' '.join(clauses)}]"
    if len(indentation(draft.source, block.lineno) + line) <= draft.line_length:
        return [line]
    return [f"{name} = [", *(indent_unit(draft.source) + clause for clause in clauses), "]"]


def _unused_name(name: str, text: str) -> str:
    while re.search(rf"(?<![\w.]){name}\b", text):
        name = f"log_{name}"
    return name


def _logger_name(draft: Draft, use: Use, node: ast.expr, scope: Scope) -> str:
    """Code for the name of the logger, which may be given as a name or as an object. Nothing for the root."""
    code = use.member.source.segment(node)
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return "" if node.value in ("", "root") else f'"{node.value}"' if re.fullmatch(r"[\w.-]+", node.value) else code
    if re.fullmatch(r"[\w.]+", code):
        if identifier(node) in ("__name__", "name") or draft.is_text(node):
            return code
        target = draft.names.resolve_one(node, scope)
        if (
            isinstance(target, Binding)
            and isinstance(made := target.value, ast.Call)
            and last_name(made) == "getLogger"
        ):
            return f"{code}.name" if made.args or made.keywords else ""
    raise use.declined(f"gives `{use.name}` a logger whose name cannot be told")


def _convert_readers(draft: Draft, use: Use, scope: Scope, name: str, records: str) -> str:
    """`logs.records` and `logs.output` become variables. This gives the name of the second, if it is needed."""
    output = ""
    blocks = [
        node
        for node in scope.statements
        if isinstance(node, ast.With)
        and identifier(node.items[0].optional_vars) == name
        and last_name(node.items[0].context_expr) == "assertLogs"
    ]
    for place in uses_of(scope, name):
        reader, line = place.path[-2], getattr(place.node, "lineno", 0)
        if any(place.node is block.items[0].optional_vars for block in blocks):
            continue
        is_early = any(block.lineno <= line <= last_line(block) for block in blocks)
        if is_early or not isinstance(reader, ast.Attribute) or reader.attr not in ("records", "output"):
            raise use.declined(f"uses `{name}` other than to read its `records` or `output` after the block")
        if reader.attr == "records":
            draft.replace(reader, records)
        else:
            output = _unused_name(records.removesuffix("records") + "output", draft.source.segment(use.method))
            draft.replace(reader, output)
    return output
