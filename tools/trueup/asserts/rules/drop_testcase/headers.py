"""Take TestCase out of the bases of each class."""

from __future__ import annotations

import ast
import re

from trueup.asserts.rules.drop_testcase.draft import Draft, Drafts
from trueup.asserts.rules.drop_testcase.hierarchy import TEST_CASES, WholeHierarchy
from trueup.asserts.rules.drop_testcase.members import Member
from trueup.editing.edits import remove_items
from trueup.syntax.nodes import position

_OPENING = re.compile(r"[ \t]*\(\s*\Z")
_CLOSING = re.compile(r"\s*,?\s*\)(?=\s*:)")
# What may follow a base that has a line of its own: `,` or `,  # why`
_REST_OF_LINE = re.compile(r",?[ \t]*(?=[#\n])")


def drop_bases(hierarchy: WholeHierarchy, drafts: Drafts) -> None:
    for member in hierarchy.test_cases:
        assert member.scope.parent
        for base in member.node.bases:
            if hierarchy.names.resolve_one(base, member.scope.parent) in TEST_CASES:
                _drop(drafts[member.source], member, base)


def _drop(draft: Draft, member: Member, base: ast.expr) -> None:
    source, text = member.source, member.source.text
    items: list[ast.expr | ast.keyword] = sorted([*member.node.bases, *member.node.keywords], key=position)
    start, end = source.span(base)
    line_start = source.line_starts[base.lineno - 1]
    opening, closing = _OPENING.search(text, source.span(member.node)[0], start), _CLOSING.match(text, end)
    if len(items) == 1 and opening and closing:
        draft.replace_span(opening.start(), closing.end(), "")
    elif text[line_start:start].isspace() and (rest := _REST_OF_LINE.match(text, end)):
        has_comment = text[rest.end()] == "#"
        draft.replace_span(start if has_comment else line_start - 1, rest.end(), "")
    else:
        edits = list(remove_items(source, items, [base])) if len(items) > 1 else []
        if not edits or re.search(r"[#()]", text[edits[0].start : edits[0].end]):
            raise member.declined("has a comment or parentheses between its bases")
        draft.replace_span(*edits[0])
