"""The only code that changes expect files."""

from __future__ import annotations

import errno
import os
from pathlib import Path

from trueup.engine.writing import replace_file
from trueup.expect.expectation import digest


def write(path: str, content: str, before: str) -> None:
    """Write a file atomically, keeping its line endings.

    Args:
        path: The expect file.
        content: Its new content, with LF endings.
        before: The digest of the file that the test saw, or empty if it saw none.

    Raises:
        OSError: The file cannot be written, or is no longer what the test saw.
    """
    file, data = Path(path), content.encode()
    old = read_unchanged(file, before)
    if old and 0 < old.count(b"\n") == old.count(b"\r\n"):
        data = data.replace(b"\n", b"\r\n")
    if old is None and not os.path.isdir(os.path.dirname(path)):
        file.parent.mkdir(exist_ok=True)
    replace_file(file, data, expected=old)


def delete(path: str, before: str) -> None:
    """Delete a file, unless it has changed since it had the digest `before`."""
    read_unchanged(Path(path), before)
    Path(path).unlink()


def read_unchanged(file: Path, before: str) -> bytes | None:
    """Read a file, if there is one, and raise OSError unless it still has the digest `before`."""
    data = file.read_bytes() if file.exists() else None
    if ("" if data is None else digest(data)) != before:
        raise OSError(errno.EAGAIN, "it was changed while the tests ran", str(file))
    return data
