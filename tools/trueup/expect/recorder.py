"""Compare one test's values with its files and literals, and remember what it used. Nothing here writes."""

from __future__ import annotations

import ast
import io
import os
from collections.abc import Callable
from functools import cached_property
from itertools import count
from types import FrameType
from typing import TYPE_CHECKING, NamedTuple

from trueup.expect.actual import Actual
from trueup.expect.expectation import Expectation, ExpectError, digest, shown, source_path
from trueup.expect.files import fileformat, names
from trueup.expect.inline.form import InlineForm

if TYPE_CHECKING:
    from trueup.expect.inline.finding import LiteralFinder

__unittest = True  # unittest leaves this module's frames out of tracebacks


class RunRecord:
    """What the tests of one run share in one process."""

    def __init__(self, started: float) -> None:
        self._started = started
        self._process = f"{os.getpid()} {started}"
        self._numbers = count()
        self.claims: dict[str, Expectation] = {}
        """The first use of each file and literal, by key."""

    def unique_key(self) -> str:
        """Give a key that no other expectation has, in this process or in another worker."""
        return f"{self._process} {next(self._numbers)}"

    @cached_property
    def literals(self) -> LiteralFinder:
        from trueup.expect.inline.finding import LiteralFinder

        return LiteralFinder(self._started)


class InlineCall(NamedTuple):
    """The running method that was given an expected text."""

    frame: FrameType
    parameter: str
    skip: int = 0
    """How many helpers are known to pass the text on."""


class Recorder:
    """The expectations of one run of one test."""

    def __init__(
        self, run: RunRecord, *, accepting: Callable[[], bool], command: Callable[[Expectation], str], colour: bool
    ) -> None:
        """Start a test.

        Args:
            run: What it shares with the other tests.
            accepting: Tells whether a difference is kept for writing, rather than raised.
            command: Gives what to run to accept one of this test's values.
            colour: Whether diffs are coloured.
        """
        self.expectations: list[Expectation] = []
        self._run = run
        self._accepting = accepting
        self._command = command
        self._colour = colour

    def check(
        self, actual: Actual, path: str, owner: str, *, bare: bool = False, other_claimant: Callable[[], str] = str
    ) -> None:
        """Compare a value with its file.

        Args:
            actual: The value.
            path: The expect file.
            owner: The test.
            bare: Whether a new text file goes without a header.
            other_claimant: Names another test with a claim to the file, even if it is not in this run.

        Raises:
            ExpectError: They differ and are not being accepted, or the file is unreadable or another test's.
        """
        __tracebackhide__ = True
        result, found = _compare(actual, path, owner, bare=bare)
        if result.state != "same" and (other := other_claimant()):
            result = result._replace(state="shared", detail=result.clash(result._replace(owner=other)))
        self._record(result, found, result.content)

    def check_inline(self, actual: Actual, expected: str, call: InlineCall, owner: str, *, typed: bool = False) -> None:
        """Compare a value with a string literal. Raises as `check` does. For `typed`, see `InlineForm`."""
        __tracebackhide__ = True
        if not isinstance(expected, str):
            raise TypeError(f'the expected text must be a string literal such as """""", not {type(expected).__name__}')
        form = InlineForm(actual, typed=typed)
        same, detail = form.matches(expected)
        text = expected if same else form.text
        caller = call.frame.f_back or call.frame
        result = Expectation("same", source_path(caller), self._run.unique_key(), owner, line=caller.f_lineno or 1)
        if not same:
            result = result._replace(state="stale", old_content=ascii(expected), detail=detail)
        if not same or self._accepting():
            result = self._run.literals.locate(result, call.frame, call.parameter, expected, call.skip)
        if result.file_digest and self._accepting():  # only values that are being accepted can clash
            result = result._replace(key=f"{result.path}:{result.offset}")
            first = self._run.claims.get(result.key)
            if not same and first and first.differs and form.matches(earlier := ast.literal_eval(first.content))[0]:
                text = earlier  # another case or turn of a loop gave this, within tolerance
        content = ascii(text)
        self._record(result._replace(value_digest=digest(content.encode()), content=content), expected, text)

    def _record(self, result: Expectation, stored: str, new: str) -> None:
        __tracebackhide__ = True
        if result.content and not (result.differs and self._accepting()):
            result = result._replace(content="")  # it can be large, and will not be written
        first = self._run.claims.setdefault(result.key, result)
        if first is not result and (clash := result.clash(first)):
            result = result._replace(state="shared", detail=clash)
        self.expectations.append(result)
        if result.state != "same" and not (result.differs and self._accepting()):
            raise ExpectError(self._failure(result, stored, new))

    def forget(self) -> None:
        """Give up the values seen so far, and the claims to their files."""
        for result in self.expectations:
            if self._run.claims.get(result.key) is result:
                del self._run.claims[result.key]
        self.expectations = []

    def _failure(self, result: Expectation, stored: str, new: str) -> str:
        from trueup.diagnostics.text import printable
        from trueup.expect.diff import unified

        what = ("the inline value at " if result.is_inline else "") + printable(shown(result.place))
        if result.state == "missing":
            return f"{what} is missing\nTo create it, run: {self._command(result)}"
        if result.state == "shared":
            return f"{what} is ambiguous: {result.detail}\n{result.remedy_for_sharing}."
        if result.state == "unreadable":
            return f"{what} cannot be read: {result.detail}"
        detail, advice = result.detail, f"If the change is right, run: {self._command(result)}"
        if result.state == "unwritable":
            reason, _, detail = detail.partition("\n")
            advice = f"It cannot be accepted, because {reason}."
        diff = unified.diff(stored, new, colour=self._colour, brief=True)
        return "\n".join(filter(None, [f"{what} is stale", detail, diff, advice]))


def _compare(actual: Actual, path: str, owner: str, *, bare: bool) -> tuple[Expectation, str]:
    """Give the outcome, and the file's content."""
    rendering = actual.rendering
    content = fileformat.encode(rendering)
    encoded = content.encode()
    result = Expectation("same", path, names.file_key(path), owner, digest(encoded))
    bare = bare and fileformat.can_be_bare(rendering)
    try:
        with io.FileIO(path) as file:  # not `open`, which the test may have mocked
            data = file.read()
        if data == encoded:
            return result, content
        found = fileformat.decode(data)
    except FileNotFoundError:
        return result._replace(state="missing", content=rendering.text if bare else content), ""
    except UnicodeDecodeError:
        stale = result._replace(state="stale", file_digest=digest(data), detail="the file is not UTF-8 text")
        return stale._replace(content=rendering.text if bare else content), ""
    except (OSError, fileformat.NewerFormatError) as error:
        return result._replace(state="unreadable", detail=getattr(error, "strerror", None) or str(error)), ""

    if fileformat.has_header(found):
        if found == content:
            return result, found
    elif rendering == fileformat.Rendering("text", found):
        return result, found
    elif bare and fileformat.trimmed(found) != fileformat.trimmed(rendering.text):
        # Otherwise a whitespace fixer has been at the file, and only a header will keep it from doing so again.
        content = rendering.text

    is_close, worst = actual.is_close_to(fileformat.rendering_of(found))
    if is_close:
        return result._replace(value_digest=digest(data)), found

    from trueup.expect.diff.unified import changes

    detail = worst or "\n".join(changes(found, content))
    return result._replace(state="stale", file_digest=digest(data), content=content, detail=detail), found


def accept_variable_is_set() -> bool:
    return os.environ.get("EXPECTTEST_ACCEPT", "").lower() not in ("", "0", "false", "no", "off")
