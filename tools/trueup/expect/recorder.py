"""Compare one test's values with its files, and remember what it used. Nothing here writes."""

from __future__ import annotations

import io
import os
from collections.abc import Callable

from trueup.expect.expectation import Expectation, ExpectError, shown
from trueup.expect.files import fileformat, names
from trueup.expect.files.fileformat import Rendering
from trueup.expect.serialize.values import serialize
from trueup.syntax.source import digest

__unittest = True  # unittest leaves this module's frames out of tracebacks


class Recorder:
    """The expectations of one run of one test."""

    def __init__(
        self, claims: dict[str, Expectation], *, accepting: Callable[[], bool], command: Callable[[], str], colour: bool
    ) -> None:
        """Start a test.

        Args:
            claims: The first use of each file in this run, by key. It is shared with the other tests.
            accepting: Tells whether a difference is kept for writing, rather than raised.
            command: Gives what to run to accept this test's values.
            colour: Whether diffs are coloured.
        """
        self.expectations: list[Expectation] = []
        self._claims = claims
        self._accepting = accepting
        self._command = command
        self._colour = colour

    def check(
        self, value: object, path: str, owner: str, *, bare: bool = False, other_claimant: Callable[[], str] = str
    ) -> None:
        """Compare a value with its file.

        Args:
            value: Anything that can be serialized.
            path: The expect file.
            owner: The test.
            bare: Whether a new text file goes without a header.
            other_claimant: Names another test with a claim to the file, even if it is not in this run.

        Raises:
            ExpectError: They differ and are not being accepted, or the file is unreadable or another test's.
        """
        __tracebackhide__ = True
        result, found = _compare(serialize(value), path, owner, bare=bare)
        first = self._claims.setdefault(result.key, result)
        clash = "" if first is result else result.clash(first)
        if not clash and result.state != "same" and (other := other_claimant()):
            clash = result.clash(result._replace(owner=other))
        if clash:
            result = result._replace(state="shared", detail=clash)
        self.expectations.append(result)
        if result.state == "same" or (result.differs and self._accepting()):
            return
        raise ExpectError(self._failure(result, found))

    def forget(self) -> None:
        """Give up the values seen so far, and the claims to their files."""
        for result in self.expectations:
            if self._claims.get(result.key) is result:
                del self._claims[result.key]
        self.expectations = []

    def _failure(self, result: Expectation, found: str) -> str:
        from trueup.expect.diff import unified

        path = unified.visible(shown(result.path))
        if result.state == "missing":
            return f"{path} is missing\nTo create it, run: {self._command()}"
        if result.state == "shared":
            return f"{path} is ambiguous: {result.detail}\nGive each test and each value a name of its own."
        if result.state == "unreadable":
            return f"{path} cannot be read: {result.detail}"
        diff = unified.diff(found, result.content, colour=self._colour, brief=True)
        parts = [f"{path} is stale", result.detail, diff, f"If the change is right, run: {self._command()}"]
        return "\n".join(filter(None, parts))


def _compare(rendering: Rendering, path: str, owner: str, *, bare: bool) -> tuple[Expectation, str]:
    """Give the outcome, and the file's content."""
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

    from trueup.expect.diff.unified import changes

    detail = "\n".join(changes(found, content))
    return result._replace(state="stale", file_digest=digest(data), content=content, detail=detail), found


def accept_variable_is_set() -> bool:
    return os.environ.get("EXPECTTEST_ACCEPT", "").lower() not in ("", "0", "false", "no", "off")
