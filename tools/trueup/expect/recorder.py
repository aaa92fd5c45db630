"""Compare one test's values with its files and literals, and remember what it used. Nothing here writes."""

from __future__ import annotations

import io
import os
from collections.abc import Callable
from functools import cached_property
from itertools import count
from types import FrameType
from typing import TYPE_CHECKING, NamedTuple

from trueup.editing.edits import Declined
from trueup.expect.actual import Actual
from trueup.expect.expectation import Expectation, ExpectError, shown, source_path
from trueup.expect.files import fileformat, names
from trueup.syntax.source import digest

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
    """The running method that was given an expected text. See `LiteralFinder.find`."""

    frame: FrameType
    parameter: str
    skip: int = 0


class Recorder:
    """The expectations of one run of one test."""

    def __init__(
        self, run: RunRecord, *, accepting: Callable[[], bool], command: Callable[[], str], colour: bool
    ) -> None:
        """Start a test.

        Args:
            run: What it shares with the other tests.
            accepting: Tells whether a difference is kept for writing, rather than raised.
            command: Gives what to run to accept this test's values.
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

    def check_inline(self, actual: Actual, expected: str, call: InlineCall, owner: str) -> None:
        """Compare a value with the text of a string literal. Raises as `check` does."""
        __tracebackhide__ = True
        if not isinstance(expected, str):
            raise TypeError(f'the expected text must be a string literal such as """""", not {type(expected).__name__}')
        kind, text = actual.rendering
        text = text if kind == "text" else text.removesuffix("\n")
        same, detail = True, ""
        if text != expected:
            same, detail = actual.is_close_to(fileformat.Rendering(kind, expected + "\n"))
        caller = call.frame.f_back or call.frame
        key = self._run.unique_key()  # only values that are being accepted can clash
        result = Expectation("same", source_path(caller), key, owner, line=caller.f_lineno or 1)
        result = result._replace(value_digest=digest(ascii(expected if same else text).encode()))
        if not same:
            result = result._replace(state="stale", content=ascii(text), old_content=ascii(expected), detail=detail)
        if not same or self._accepting():
            result = self._with_literal(result, expected, call)
        self._record(result, expected, text)

    def _with_literal(self, result: Expectation, expected: str, call: InlineCall) -> Expectation:
        try:
            source, literal = self._run.literals.find(call.frame, call.parameter, expected, call.skip)
        except Declined as reason:
            return (
                result._replace(state="unwritable", detail=f"{reason}\n{result.detail}") if result.differs else result
            )
        path, offset = str(source.path), source.span(literal)[0]
        result = result._replace(path=path, line=literal.lineno, offset=offset, file_digest=source.digest)
        return result._replace(key=f"{path}:{offset}") if self._accepting() else result

    def _record(self, result: Expectation, stored: str, new: str) -> None:
        __tracebackhide__ = True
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
        from trueup.expect.diff import unified

        what = ("the inline value at " if result.is_inline else "") + unified.visible(shown(result.place))
        if result.state == "missing":
            return f"{what} is missing\nTo create it, run: {self._command()}"
        if result.state == "shared":
            return f"{what} is ambiguous: {result.detail}\n{result.remedy_for_sharing}."
        if result.state == "unreadable":
            return f"{what} cannot be read: {result.detail}"
        detail, advice = result.detail, f"If the change is right, run: {self._command()}"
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
    elif rendering == ("text", found):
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
