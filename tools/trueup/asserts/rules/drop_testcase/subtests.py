"""`self.subTest` becomes the `subtests` fixture, which pytest has had since version 9."""

from __future__ import annotations

import ast
import re

from trueup.analysis.project import Project
from trueup.analysis.tool_settings import folders_around
from trueup.asserts.rules.drop_testcase.draft import Drafts
from trueup.asserts.rules.drop_testcase.fixtures import Fixture
from trueup.asserts.rules.drop_testcase.hierarchy import WholeHierarchy
from trueup.asserts.rules.drop_testcase.members import words
from trueup.asserts.rules.drop_testcase.phases import require_lasting_in_subtest
from trueup.syntax.nodes import is_literal, keyword_value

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


def convert_subtests(hierarchy: WholeHierarchy, drafts: Drafts) -> None:
    uses = hierarchy.inherited_uses_of("subTest")
    if uses and (file := _file_that_pins(hierarchy.project)):
        raise uses[0].declined(f"uses `subTest`, which needs pytest 9, and {file} pins an older one")
    for use in {use.method: use for use in reversed(uses)}.values():  # the first of each method
        require_lasting_in_subtest(hierarchy, use)
    fixture = Fixture(hierarchy, drafts, "subtests")
    for use in sorted(uses, key=lambda use: len(hierarchy.order(use.member))):
        if not (call := use.call) or any(isinstance(argument, ast.Starred) for argument in call.args):
            raise use.declined("uses `subTest` other than in a plain call")
        draft = drafts[use.member.source]
        draft.replace_callee(call, f"{fixture.at(use)}.test")
        message = call.args[0] if call.args else keyword_value(call, "msg")
        if message and not is_literal(message):
            draft.make_text(message)


def _file_that_pins(project: Project) -> str:
    for folder in folders_around(project):
        for path in (path for pattern in sorted(_REQUIREMENT_FILES) for path in sorted(folder.glob(pattern))):
            if _PINS_OLD_PYTEST.search(project.text(path) or ""):
                return path.name
    return ""
