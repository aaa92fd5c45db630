"""Match the lines of two texts in close to linear time. `difflib` takes minutes over a large text with many changes."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_LOOKAHEAD = 32


class Difference(NamedTuple):
    """The lines `old` of the first text were replaced by the lines `new` of the second. One may be empty."""

    old: range
    new: range


def differences(old: Sequence[str], new: Sequence[str]) -> Iterator[Difference]:
    """Yield the stretches between the matching lines."""
    next_old = next_new = 0
    for old_index, new_index in [*matching_lines(old, new), (len(old), len(new))]:
        if (old_index, new_index) != (next_old, next_new):
            yield Difference(range(next_old, old_index), range(next_new, new_index))
        next_old, next_new = old_index + 1, new_index + 1


def matching_lines(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield pairs of indexes, in order. As in a patience diff, the lines that each text has once are matched first."""
    next_old = next_new = 0
    for old_index, new_index in _anchors(old, new):
        yield from _match_nearby(old, new, range(next_old, old_index), range(next_new, new_index))
        yield old_index, new_index
        next_old, next_new = old_index + 1, new_index + 1
    yield from _match_nearby(old, new, range(next_old, len(old)), range(next_new, len(new)))


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Pair the unique lines, and keep the longest series of pairs that has the same order in both texts."""
    old_counts, new_counts = Counter(old), Counter(new)
    unique = {line: index for index, line in enumerate(new) if new_counts[line] == old_counts[line] == 1}
    old_index_of = {unique[line]: index for index, line in enumerate(old) if line in unique}
    ends: list[int] = []  # for each length of series, the smallest new index at which one ends
    predecessor = {}
    for new_index in old_index_of:
        length = bisect_left(ends, new_index)
        predecessor[new_index] = ends[length - 1] if length else None
        ends[length : length + 1] = [new_index]
    series = []
    last = ends[-1] if ends else None
    while last is not None:
        series.append((old_index_of[last], last))
        last = predecessor[last]
    return series[::-1]


def _match_nearby(old: Sequence[str], new: Sequence[str], olds: range, news: range) -> Iterator[tuple[int, int]]:
    """Walk two stretches in step, and after a mismatch go on from the nearest lines that agree."""
    tail = 0
    while tail < min(len(olds), len(news)) and old[olds[-1 - tail]] == new[news[-1 - tail]]:
        tail += 1
    old_index, old_stop, new_index, new_stop = olds.start, olds.stop - tail, news.start, news.stop - tail
    while old_index < old_stop and new_index < new_stop:
        if old[old_index] == new[new_index]:
            yield old_index, new_index
            old_index, new_index = old_index + 1, new_index + 1
            continue
        removed, added = _distance_to_agreement(
            old[old_index : min(old_index + _LOOKAHEAD, old_stop)],
            new[new_index : min(new_index + _LOOKAHEAD, new_stop)],
        )
        old_index, new_index = old_index + removed, new_index + added
    yield from zip(range(old_stop, olds.stop), range(new_stop, news.stop), strict=True)


def _distance_to_agreement(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    if old[1:3] == new[1:3]:  # one changed line, among lines that may all be alike
        return 1, 1
    pairs = [(index, new.index(line)) for index, line in enumerate(old) if line in new]
    return min(pairs, key=sum, default=(len(old), len(new)))
