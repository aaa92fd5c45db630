"""Searches of a whole file, remembered so that asking at every assertion does not cost a pass over the text each."""

from __future__ import annotations

import re
from weakref import WeakKeyDictionary

from trueup.analysis.scopes import Source

_SCANS_BEFORE_INDEXING = 300


class _Memory:
    def __init__(self) -> None:
        self.matches: dict[str | re.Pattern[str], bool] = {}
        self.offsets: dict[str, list[int]] = {}
        self.is_indexed = False


_MEMORIES: WeakKeyDictionary[Source, _Memory] = WeakKeyDictionary()


def _memory_of(source: Source) -> _Memory:
    return _MEMORIES.get(source) or _MEMORIES.setdefault(source, _Memory())


def has_match(source: Source, pattern: str | re.Pattern[str]) -> bool:
    """Whether a regular expression matches anywhere in a file."""
    matches = _memory_of(source).matches
    if pattern not in matches:
        matches[pattern] = bool(re.search(pattern, source.text))
    return matches[pattern]


def offsets_of(source: Source, word: str) -> list[int]:
    """Where a word stands in a file, in order. Places where it is part of a longer word may be among them."""
    memory, text = _memory_of(source), source.text
    if not memory.is_indexed and len(memory.offsets) > _SCANS_BEFORE_INDEXING:
        memory.offsets, memory.is_indexed = {}, True
        for match in re.finditer(r"[\w\x80-\U0010ffff]+", text):
            memory.offsets.setdefault(match[0], []).append(match.start())
    if not memory.is_indexed and word not in memory.offsets:
        found = memory.offsets[word] = []
        start = -1
        while (start := text.find(word, start + 1)) >= 0:
            found.append(start)
    return memory.offsets.get(word, [])
