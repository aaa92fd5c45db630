"""Compare one test's values with its files, and remember what it used. Nothing here writes."""

from __future__ import annotations

import hashlib
import io
import os
from collections.abc import Callable
from typing import Literal, NamedTuple

from trueup.expect import fileformat, names
from trueup.expect.fileformat import Rendering
from trueup.expect.serializers import serialize

__unittest = True  # unittest leaves this module's frames out of tracebacks

State = Literal["same", "missing", "stale", "shared", "unreadable"]


class ExpectError(AssertionError):
    """A value does not match its expect file, or the file is missing or cannot be used."""


class Use(NamedTuple):
    """One value and its file. The fields are strings, so that it can travel between processes."""

    state: State
    path: str
    key: str
    """Equal for paths that may be one file."""
    owner: str
    """The test, as the real path of its module and its name there."""
    value: str
    """A digest of the value."""
    before: str = ""
    """A digest of the file that was found, if it differs."""
    content: str = ""
    """What the file should hold, if it differs."""
    detail: str = ""

    def clash(self, other: Use) -> str:
        """Say why this use cannot share a file with `other`, which has the same key, if it cannot."""
        if self.owner != other.owner:
            return f"both {shown(other.owner)} and {shown(self.owner)} use it"
        if os.path.basename(self.path) != os.path.basename(other.path):
            return f"{shown(self.owner)} also uses {os.path.basename(other.path)}, the same file on some systems"
        return f"{shown(self.owner)} gives it two different values" if self.value != other.value else ""


class Recorder:
    """The expectations of one run of one test."""

    def __init__(
        self, claims: dict[str, Use], *, accepting: Callable[[], bool], command: Callable[[], str], colour: bool
    ) -> None:
        """Start a test.

        Args:
            claims: The first use of each file in this run, by key. It is shared with the other tests.
            accepting: Tells whether a difference is kept for writing, rather than raised.
            command: Gives what to run to accept this test's values.
            colour: Whether diffs are coloured.
        """
        self.uses: list[Use] = []
        self._claims = claims
        self._accepting = accepting
        self._command = command
        self._colour = colour

    def check(
        self, value: object, path: str, owner: str, *, bare: bool = False, rival: Callable[[], str] = str
    ) -> None:
        """Compare a value with its file.

        Args:
            value: Anything that can be serialized.
            path: The expect file.
            owner: The test.
            bare: Whether a new text file goes without a header.
            rival: Names another test with a claim to the file, even if it is not in this run.

        Raises:
            ExpectError: They differ and are not being accepted, or the file is unreadable or another test's.
        """
        __tracebackhide__ = True
        use, found = _compare(serialize(value), path, owner, bare=bare)
        first = self._claims.setdefault(use.key, use)
        clash = "" if first is use else use.clash(first)
        if not clash and use.state != "same" and (other := rival()):
            clash = use.clash(use._replace(owner=other))
        if clash:
            use = use._replace(state="shared", detail=clash)
        self.uses.append(use)
        if use.state == "same" or (use.state in ("missing", "stale") and self._accepting()):
            return
        raise ExpectError(self._failure(use, found))

    def forget(self) -> None:
        """Give up the values seen so far, and the claims to their files."""
        for use in self.uses:
            if self._claims.get(use.key) is use:
                del self._claims[use.key]
        self.uses = []

    def _failure(self, use: Use, found: str) -> str:
        from trueup.expect import difference

        path = difference.visible(shown(use.path))
        if use.state == "missing":
            return f"{path} is missing\nTo create it, run: {self._command()}"
        if use.state == "shared":
            return f"{path} is ambiguous: {use.detail}\nGive each test and each value a name of its own."
        if use.state == "unreadable":
            return f"{path} cannot be read: {use.detail}"
        diff = difference.diff(found, use.content, colour=self._colour, brief=True)
        parts = [f"{path} is stale", use.detail, diff, f"If the change is right, run: {self._command()}"]
        return "\n".join(filter(None, parts))


def _compare(rendering: Rendering, path: str, owner: str, *, bare: bool) -> tuple[Use, str]:
    """Give the outcome, and the file's content."""
    content = fileformat.encode(rendering)
    encoded = content.encode()
    use = Use("same", path, names.file_key(path), owner, digest(encoded))
    bare = bare and fileformat.can_be_bare(rendering)
    try:
        with io.FileIO(path) as file:  # not `open`, which the test may have mocked
            data = file.read()
        if data == encoded:
            return use, content
        found = fileformat.decode(data)
    except FileNotFoundError:
        return use._replace(state="missing", content=rendering.text if bare else content), ""
    except UnicodeDecodeError:
        stale = use._replace(state="stale", before=digest(data), detail="the file is not UTF-8 text")
        return stale._replace(content=rendering.text if bare else content), ""
    except (OSError, fileformat.NewerFormatError) as error:
        return use._replace(state="unreadable", detail=getattr(error, "strerror", None) or str(error)), ""

    if fileformat.has_header(found):
        if found == content:
            return use, found
    elif rendering == ("text", found):
        return use, found
    elif bare and fileformat.trimmed(found) != fileformat.trimmed(rendering.text):
        # Otherwise a whitespace fixer has been at the file, and only a header will keep it from doing so again.
        content = rendering.text

    from trueup.expect.difference import changes

    detail = "\n".join(changes(found, content))
    return use._replace(state="stale", before=digest(data), content=content, detail=detail), found


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def shown(path: str) -> str:
    """Shorten a path that is under the working directory."""
    try:
        return path.removeprefix(os.path.join(os.getcwd(), ""))
    except OSError:  # a test has removed the directory that it was in
        return path


def accept_variable_is_set() -> bool:
    return os.environ.get("EXPECTTEST_ACCEPT", "").lower() not in ("", "0", "false", "no", "off")
