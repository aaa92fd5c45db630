"""`self.subTest` becomes the `subtests` fixture, which pytest has had since version 9."""

from __future__ import annotations

import ast
import re

from trueup.analysis.project import Project
from trueup.analysis.tool_settings import folders_around
from trueup.asserts.rules.drop_testcase.draft import Drafts
from trueup.asserts.rules.drop_testcase.fixtures import Fixture
from trueup.asserts.rules.drop_testcase.hierarchy import Hierarchy
from trueup.asserts.rules.drop_testcase.marks import as_text
from trueup.asserts.rules.drop_testcase.members import Use, words
from trueup.syntax.nodes import first_line, is_none, keyword_value

_REQUIREMENT_FILES = words(
    "pyproject.toml setup.cfg setup.py tox.ini noxfile.py Pipfile *.lock environment.y*ml *requirements*.txt "
    "*requirements*.in constraints*.txt requirements/*.txt requirements/*.in"
)
_PINS_OLD_PYTEST = re.compile(
    r"""
    ^[^#\n]*?(?<![\w.-])pytest(?:\[\w+\])?[ \t]*
    (?:=[ \t]*(?:\{[ \t]*version[ \t]*=[ \t]*)?["']|\()?                            # Poetry's `= "`
    (?:[ \t]*(?:>=?|!=)[ \t]*[\d.*]+[ \t]*,)*[ \t]*                                 # `>=7,`
    (?:(?:===?|~=?|\^|<=?|=|(?<=["']))[ \t]*[1-8](?!\d)|<[ \t]*9(?:\.0)*(?![\d.]))  # `==8.3` or `<9`
    |^name[ ]=[ ]"pytest"\nversion[ ]=[ ]"[1-8]\.                                   # in a lock file
    """,
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)
# `redirect_stdout(`, `sys.stdout = `, `patch("sys.stdout")`, `patch.object(sys, "stdout")`
_REDIRECTS = re.compile(r"""(?:redirect|captured?)_std|sys\.std\w+\s*=(?!=)|["']sys\.std|sys,\s*["']std""")


def convert_subtests(hierarchy: Hierarchy, drafts: Drafts) -> None:
    uses = hierarchy.inherited_uses_of("subTest")
    if uses and (file := _file_that_pins(hierarchy.project)):
        raise uses[0].declined(f"uses `subTest`, which needs pytest 9, and {file} pins an older one")
    fixture = Fixture(hierarchy, drafts, "subtests")
    for use in sorted(uses, key=lambda use: len(hierarchy.order(use.member))):
        if not (call := use.call) or any(isinstance(argument, ast.Starred) for argument in call.args):
            raise use.declined("uses `subTest` other than in a plain call")
        _require_no_redirection(hierarchy, use)
        draft = drafts[use.member.source]
        draft.replace(use.node, f"{fixture.at(use)}.test")
        message = call.args[0] if call.args else keyword_value(call, "msg")
        if message and not is_none(message):
            as_text(draft, message)


def _file_that_pins(project: Project) -> str:
    for folder in folders_around(project):
        for path in (path for pattern in sorted(_REQUIREMENT_FILES) for path in sorted(folder.glob(pattern))):
            if _PINS_OLD_PYTEST.search(project.text(path) or ""):
                return path.name
    return ""


def _require_no_redirection(hierarchy: Hierarchy, use: Use) -> None:
    """pytest captures each subtest's output anew, and so takes it from a stream that was put in place outside."""
    relatives = hierarchy.relatives(use.member)
    for member in relatives:
        if not member.source.once((_REDIRECTS, member.node), lambda: _REDIRECTS.search(member.text)):  # noqa: B023
            continue
        callers = hierarchy.callers(use.method, relatives)
        blocks = [
            member.source.span(block)
            for one in hierarchy.uses_of("subTest")
            if one.member is member
            for block in list(member.ancestors(one.node))[2:3]
            if isinstance(block, ast.With)
        ]
        unrelated = [
            (member.source.line_starts[first_line(method) - 1], member.source.span(method)[1])
            for method in member.methods
            if method.name.startswith("test") and method not in callers
        ]
        for match in _REDIRECTS.finditer(member.source.text, *member.span):
            if not any(start <= match.start() < end for start, end in (*blocks, *unrelated)):
                raise use.declined("redirects output around a subtest, which pytest would capture in its place")
