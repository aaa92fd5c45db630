"""The asserts checker: its options, and which finding stands when several rules report one assertion."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trueup.analysis.scopes import Source
from trueup.engine.checker import Change, Checker, Context, Need, Option, Problem
from trueup.syntax.documents import SourceError

if TYPE_CHECKING:
    from trueup.asserts.file_context import FileContext

_NO_COMMAND = "\0"  # unlike the empty string of an unset shell variable, no command line can hold it
_AFTER_A_HASH = re.compile(r"#.*")
# As an `assert`, these mistakes would no longer be seen, so the assertion is not moved.
_MISTAKES = ("value-as-message", "always-true")
# The fix of a rule on the left does the work of those on the right too.
_GOES_FURTHER = {
    "array-predicate": ("unittest-style", "pytest-style"),
    "unittest-style": ("vague-assertion", "removed-alias"),
}


class AssertsChecker(Checker["FileContext"]):
    name = "asserts"
    summary = "make assertions show their values, or move them between unittest and pytest"
    options = (
        Option("to", "", "move assertions to this style", choices=("pytest", "unittest")),
        Option(
            "idiomatic",
            False,
            "with --to pytest: write assertions as people do, even if a little more lenient",
            needs=Need("to", "pytest"),
        ),
        Option(
            "drop-testcase",
            False,
            "with --to pytest: turn TestCase classes into plain pytest classes",
            needs=Need("to", "pytest"),
        ),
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

    def subjects(self, source: Source, context: Context) -> Iterable[FileContext]:
        from trueup.asserts.file_context import FileContext

        if context.options["to"]:
            source.whole_tree()
        yield (file := FileContext(source, context))
        # Both are in reference cycles, through which the garbage collector would have to walk whole trees.
        vars(file.hierarchies).clear()
        vars(file).clear()

    def check(self, source: Source, context: Context) -> Iterable[Problem]:
        problems = list(super().check(source, context))
        keys = [(problem.message.rule.name, problem.span[0]) for problem in problems]
        dropped = {("unittest-style", start) for name, start in keys if name in _MISTAKES}
        for problem, (name, start) in zip(problems, keys, strict=True):
            if name in _GOES_FURTHER and _will_be_fixed(problem, context) and (name, start) not in dropped:
                dropped.update((other, start) for other in _GOES_FURTHER[name])
        kept = [problem for problem, key in zip(problems, keys, strict=True) if key not in dropped]
        return _counts_before_classes(kept, context) if context.options["drop-testcase"] else kept

    def confirm(self, before: Source, after: Source) -> None:
        after.whole_tree()
        may_differ = _AFTER_A_HASH.findall(before.text) != _AFTER_A_HASH.findall(after.text)  # quicker than lexing
        if may_differ and _comment_words(before) - _comment_words(after):
            raise SourceError("the fix would lose a comment")

    def tidy(self, before: Source, after: Source, context: Context) -> Source:
        from trueup.asserts.rewriting.unused_aliases import without_unused_aliases
        from trueup.editing.tidy_imports import tidy_imports

        return tidy_imports(before, without_unused_aliases(before, after), context.project)

    def supervises(self, options: Mapping[str, Any]) -> bool:
        return options.get("verify") not in (None, _NO_COMMAND)

    def write(self, changes: Sequence[Change], options: Mapping[str, Any]) -> dict[Path, str]:
        from trueup.asserts.verify.runs import write_verified

        return write_verified(changes, options["verify"])


def _will_be_fixed(problem: Problem, context: Context) -> bool:
    return problem.repair is not None and (problem.repair.safe or context.unsafe_fixes)


def _counts_before_classes(problems: list[Problem], context: Context) -> list[Problem]:
    """A class can keep `assertCountEqual` without TestCase, but only where that cannot become an `assert`."""
    if not any(problem.name == "assertCountEqual" and _will_be_fixed(problem, context) for problem in problems):
        return problems
    reason = "not fixed: it follows once the file's `assertCountEqual` is converted"
    return [one._replace(repair=None, help=reason) if one.repair and one.repair.joint else one for one in problems]


def _comment_words(source: Source) -> Counter[str]:
    return Counter(" ".join(source.comments.values()).split())
