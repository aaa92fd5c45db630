"""A record on disk of the files that `--verify` is trying out, so that they can be restored if the run is killed."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from trueup.diagnostics.finding import repository_root
from trueup.engine.checker import Change, UsageError
from trueup.engine.writing import replace_file

_NAME = ".trueup-verify.json"
_FORMAT = 1
_BYTES_AS_TEXT = "latin-1"  # maps each byte to one character


@contextlib.contextmanager
def recording(changes: Sequence[Change]) -> Iterator[None]:
    """Keep the journal while a block runs. A block that raises must restore the files, or the journal stays."""
    path = _location()
    files = [
        [os.path.relpath(file, path.parent), before.decode(_BYTES_AS_TEXT), after.decode(_BYTES_AS_TEXT)]
        for file, before, after, _ in changes
    ]
    path.touch(mode=0o600)  # it holds copies of files that may be private
    replace_file(path, json.dumps({"format": _FORMAT, "files": files}).encode())
    with _locked(path):
        try:
            yield
        except BaseException:
            if not _unverified(changes):
                path.unlink(missing_ok=True)
            raise
        path.unlink(missing_ok=True)


def unfinished() -> str:
    """What to tell the user if a `--verify` run has left fixes in place that it did not verify, or else nothing."""
    path = _location()
    if not path.exists():
        return ""
    with _locked(path) as is_abandoned:
        if not is_abandoned:
            return "a --verify run is trying out fixes in this project; wait until it ends"
    if not (changes := _unverified(_read(path))):
        return ""
    files = os.path.relpath(changes[0].path) + (f" and {len(changes) - 1} more" if changes[1:] else "")
    return (
        f"a --verify run was killed, and left unverified fixes in {files}; "
        f"run `trueup restore` to undo them, or delete {os.path.relpath(path)} to keep them"
    )


def restore() -> tuple[list[Path], list[str]]:
    """Undo the fixes of a killed run. Give the files that were restored, and a message for each that was not."""
    path = _location()
    restored: list[Path] = []
    problems = []
    if not path.exists():
        return [], []
    with _locked(path) as is_abandoned:
        if not is_abandoned:
            raise UsageError(unfinished())
        for change in _unverified(_read(path)):
            try:
                replace_file(change.path, change.before, expected=change.after)
                restored.append(change.path)
            except OSError as error:
                cause = error.strerror if _content(change.path) == change.after else "it has been edited since"
                problems.append(
                    f"could not restore {os.path.relpath(change.path)}: {cause}; "
                    f"its old text is in {os.path.relpath(path)}, which you can delete once you have what you need"
                )
        if not problems:
            path.unlink()
    return restored, problems


def _location() -> Path:
    return (repository_root(Path.cwd()) or Path.cwd()) / _NAME


def _unverified(changes: Sequence[Change]) -> list[Change]:
    return [change for change in changes if _content(change.path) not in (change.before, None)]


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _read(path: Path) -> list[Change]:
    try:
        stored = json.loads(path.read_bytes() or f'{{"format": {_FORMAT}, "files": []}}')
        if stored["format"] != _FORMAT:
            raise UsageError(f"{path} was written by another version of trueup; run `trueup restore` with that one")
        return [
            Change(path.parent / name, before.encode(_BYTES_AS_TEXT), after.encode(_BYTES_AS_TEXT))
            for name, before, after in stored["files"]
        ]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UsageError(f"{path}, the record of a --verify run, is damaged; delete it to go on") from None


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[bool]:
    """Lock the journal, and say whether that worked. The system frees the lock of a process that is killed."""
    if sys.platform == "win32":  # no `flock`: every journal counts as abandoned
        yield True
        return
    import fcntl

    with open(path, "rb") as file:
        is_free = True
        with contextlib.suppress(OSError):  # a file system without locks
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                is_free = False
        yield is_free
