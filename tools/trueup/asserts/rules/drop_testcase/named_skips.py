"""`needs_db = unittest.skipUnless(...)` becomes a mark, so that the classes which use it can be converted.

That is unsafe: a class that stays a TestCase is then skipped only under pytest.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import partial

from trueup.asserts.file_context import FileContext
from trueup.asserts.rules.drop_testcase.convert import Candidate
from trueup.asserts.rules.drop_testcase.draft import Draft
from trueup.editing.edits import Repair

_SKIPS = ("unittest.skip", "unittest.skipIf", "unittest.skipUnless")


def named_skip_repairs(file: FileContext) -> Iterator[Candidate]:
    source = file.source
    for statement in source.tree.body:
        match statement:
            case ast.Assign([ast.Name(name) as target], ast.Call(function) as call):
                dotted = file.names.qualified(function, source.scope)
                if dotted and dotted in _SKIPS and _only_marks_tests(file, name):
                    yield (
                        name,
                        source.span(target),
                        name,
                        partial(_repair, file, call, dotted.removeprefix("unittest.")),
                    )


def _only_marks_tests(file: FileContext, name: str) -> bool:
    """Whether the project does nothing with a name but bind it once, import it, and decorate classes and tests."""
    texts = [file.source.text, *(file.project.text(path) or "" for path in file.project.mentions(name))]
    decorating = rf"@[\w.]*\b{name}\b.*\n(?:\s*@.*\n)*\s*(?:class |def test)"
    importing = r"\bimport (?:\([^)]*\)|(?!.* as ).*)"
    return sum(len(re.findall(rf"\b{name}\b", re.sub(f"{decorating}|{importing}", "", text))) for text in texts) == 1


def _repair(file: FileContext, call: ast.Call, decorator: str) -> Repair:
    from trueup.asserts.rules.drop_testcase.skip_marks import convert_skip

    draft = Draft(file.source, file.names)
    convert_skip(draft, call, decorator)
    return Repair("Make it a pytest mark, which unittest's runner ignores", draft.finish(), safe=False)
