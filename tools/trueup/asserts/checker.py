"""The asserts checker: its options, and the text test that spares most files a parse."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from trueup.analysis.scopes import Source
from trueup.asserts import rules
from trueup.engine.checker import Change, Checker, Context, Option, Problem
from trueup.syntax.source import Edit, SourceError

# Each pattern opens with a literal, which `re` finds many times faster than a choice.
_TRUTH = re.compile(r"assert(?:True|False|DictContainsSubset)\b")
_ALIASES = (re.compile(r"assert(?:(?<=\.assert)_|\w*Equals|\w*Regexp\w*)\b"), re.compile(r"fail(?:If|Unless)"))
_METHODS = re.compile(r"assert[A-Z_]|fail(?:\b|If|Unless)")
_PREDICATES = (re.compile(r"equal(?:(?<!\wequal)|(?<=\barray_equal))\s*(?:[()#\\]|as\b)"), re.compile(r"allclose\b"))
_NO_COMMAND = "\0"  # unlike the empty string of an unset shell variable, no command line can hold it


class AssertsChecker(Checker[Source]):
    name = "asserts"
    summary = "make assertions show their values, or move them between unittest and pytest"
    rules = rules.RULES
    options = (
        Option("to", "", "move assertions to this style", choices=("pytest", "unittest")),
        Option("strict-dtype", False, "write shorter tensor and array assertions, which also compare dtypes"),
        Option(
            "verify",
            _NO_COMMAND,
            "with --fix: run this test command before and after, and restore the files whose tests changed",
            metavar="COMMAND",
            setting=False,
        ),
        Option("test-cases", (), "classes from other packages whose assertions are unittest's", flag=False),
        Option("torch-test-cases", (), "classes whose `assertEqual` is that of PyTorch's TestCase", flag=False),
    )

    def wants(self, text: str, context: Context) -> bool:
        style = context.options["to"]
        if style == "pytest" and _METHODS.search(text):
            return True
        if style == "unittest" and "class" in text and ("assert" in text or "pytest" in text):
            return True
        if context.enabled(rules.tensor_equal_value) and "torch" in text and _PREDICATES[0].search(text):
            return True
        return (
            bool(_TRUTH.search(text))
            or any(pattern.search(text) for pattern in _ALIASES)
            or (context.enabled(rules.array_predicate) and _may_assert_on_arrays(text))
        )

    def check(self, source: Source, context: Context) -> Iterable[Problem]:
        from trueup.asserts.survey import problems

        return problems(source, context)

    def confirm(self, before: Source, after: Source) -> None:
        if _comment_words(before) != _comment_words(after):
            raise SourceError("the fix would lose a comment")

    def tidy(self, before: Source, after: Source, context: Context) -> Iterable[Edit]:
        from trueup.editing.tidy_imports import drop_unused_imports, sort_added_imports

        return [*sort_added_imports(before, after), *drop_unused_imports(before, after, context.project)]

    def supervises(self, options: Mapping[str, Any]) -> bool:
        return options.get("verify") not in (None, _NO_COMMAND)

    def write(self, changes: Sequence[Change], options: Mapping[str, Any]) -> dict[Path, str]:
        from trueup.asserts.verify import write_verified

        return write_verified(changes, options["verify"])


def _may_assert_on_arrays(text: str) -> bool:
    if "assert" not in text or ("torch" not in text and "numpy" not in text):
        return False
    return any(pattern.search(text) for pattern in _PREDICATES)


def _comment_words(source: Source) -> list[str]:
    return sorted(" ".join(source.comments.values()).split())
