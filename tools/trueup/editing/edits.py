"""A repair as a set of edits, and the exception that declines one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from trueup.syntax.documents import Edit
from trueup.syntax.source import Located, SourceText


class Declined(Exception):
    """Why no fix can be shown to keep the meaning. The reason is written to follow "not fixed: " in the report."""


Part: TypeAlias = tuple[str, int]
"""The real path of a file, and the offset at which a problem in it starts."""


class Rename(NamedTuple):
    """A class that gets another name, and so gives its tests other ids."""

    file: str
    old: str
    new: str


class Joint(NamedTuple):
    """Problems, perhaps in several files, that are all repaired or none. A file's first has all of its edits."""

    parts: frozenset[Part]
    renames: frozenset[Rename] = frozenset()

    @property
    def files(self) -> tuple[str, ...]:
        return _files_of(self.parts)


@lru_cache(maxsize=16)  # each of a thousand parts may ask
def _files_of(parts: frozenset[Part]) -> tuple[str, ...]:
    return tuple(sorted({file for file, _ in parts}))


class Repair(NamedTuple):
    """Edits that are made together or not at all. One that several repairs share, such as an import, is made once."""

    title: str
    edits: tuple[Edit, ...]
    safe: bool = True
    joint: Joint | None = None


def splice(source: SourceText, start: int, end: int, edits: Iterable[Edit]) -> str:
    """A stretch of the text, with the edits inside it made."""
    pieces = []
    for edit in sorted(edits, key=lambda edit: edit[:2]):
        if edit.start < start:
            raise Declined("two of its edits overlap")
        pieces += [source.text[start : edit.start], edit.text]
        start = edit.end
    return "".join([*pieces, source.text[start:end]])


def remove_items(source: SourceText, items: Sequence[Located], doomed: Sequence[Located]) -> Iterator[Edit]:
    """Take items with their commas out of a list such as `import a, b` or `del a, b`. At least one must stay."""
    last_kept = max(index for index, item in enumerate(items) if item not in doomed)
    for index, item in enumerate(items):
        if item in doomed and index < last_kept:
            yield Edit(source.span(item)[0], source.span(items[index + 1])[0], "")
        elif item in doomed:
            yield Edit(source.span(items[index - 1])[1], source.span(item)[1], "")
