"""Path patterns in the syntax of `.gitignore`, used for ignore files, excludes and per-file ignores alike."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathspec import PathSpec


class Patterns:
    """Patterns that are relative to one folder."""

    def __init__(self, lines: Iterable[str], base: Path) -> None:
        self.lines = [line for line in lines if line.strip() and not line.startswith("#")]
        self.base = base
        self._prefix = os.path.join(base, "")

    @classmethod
    def from_file(cls, path: Path, base: Path) -> list[Patterns]:
        """The patterns of an ignore file, if there is one. As in git, a malformed line matches nothing."""
        try:
            lines = path.read_text(encoding="utf-8-sig", errors="surrogateescape").split("\n")
        except OSError:
            return []
        return [cls(lines, base)]

    def match(self, path: Path | str, is_folder: bool = False) -> bool | None:
        """True if the patterns cover the path, False if a `!` pattern takes it back, None if none speaks of it."""
        name = str(path)
        if not self.lines or not name.startswith(self._prefix):
            return None
        relative = name[len(self._prefix) :].replace(os.sep, "/") + "/" * is_folder
        return _compile(tuple(self.lines), is_folder).check_file(relative).include

    def apart_from(self, folder: Path) -> Patterns:
        """Without the patterns that cover a folder itself."""
        if not self.match(folder, True):
            return self
        return Patterns([line for line in self.lines if not Patterns([line], self.base).match(folder, True)], self.base)


def is_valid(line: str) -> bool:
    from pathspec import GitIgnoreSpec

    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True


@cache
def _compile(lines: tuple[str, ...], for_folders: bool) -> PathSpec[Any]:
    """For a folder the last match decides. `GitIgnoreSpec` would let `*` outrank a later `!*/`, which git does not."""
    from pathspec import GitIgnoreSpec, PathSpec

    spec = GitIgnoreSpec.from_lines(filter(is_valid, lines))
    return PathSpec(spec.patterns) if for_folders else spec
