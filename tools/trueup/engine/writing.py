"""Replace a file so that a reader, a crash or a full disk sees either all of the old bytes or all of the new."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from pathlib import Path

from trueup.engine.signals import termination_as_interrupt


@termination_as_interrupt()
def replace_file(path: Path, data: bytes, *, expected: bytes | None = None) -> None:
    """Create or replace a file atomically, keeping its mode, its owner and any symbolic link to it.

    Args:
        path: The file. Its folder must exist.
        data: The new content.
        expected: What the file must still hold, so that someone else's edit is never overwritten.

    Raises:
        OSError: The file is read-only, has changed or cannot be written. It is then left as it was.
    """
    target = Path(os.path.realpath(path))
    old = target.stat() if target.exists() else None
    if old and not os.access(target, os.W_OK):  # a rename would go through regardless
        raise PermissionError(errno.EACCES, "the file is read-only", str(path))

    temporary = target.with_name(f".trueup-{os.urandom(8).hex()}.tmp")
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    try:
        with open(os.open(temporary, flags, 0o600 if old else 0o666), "wb") as file:
            file.write(data)
            if old:  # only a file that had content has something to lose in a power cut
                file.flush()
                os.fsync(file.fileno())
        if old:
            if hasattr(os, "chown"):
                with contextlib.suppress(PermissionError):
                    os.chown(temporary, old.st_uid, old.st_gid)
            os.chmod(temporary, stat.S_IMODE(old.st_mode))
        if expected is not None and target.read_bytes() != expected:
            raise OSError(errno.EBUSY, "the file changed while trueup was working on it", str(path))
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
