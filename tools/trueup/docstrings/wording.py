"""What the words of two argument names say: that they mean the same, that they may, or that they cannot."""

from __future__ import annotations

import re
from difflib import SequenceMatcher


def _groups(text: str) -> list[set[str]]:
    return [set(group.split()) for group in text.split(",")]


def _set(text: str) -> set[str]:
    return set(text.split())


_NEGATIONS = _set("no not non dont never without skip ignore disable disabled exclude hide")
_CONTRASTS = _groups(
    """min max, minimum maximum, start stop, start end, begin end, first last, left right, top bottom, low high,
    lower upper, in out, input output, src dst, source target, source dst, source dest, source destination, src dest,
    old new, before after, width height depth, row column, row col, rows cols, rows columns, read write, encode decode,
    encoder decoder, encrypt decrypt, ascending descending, verbose quiet, verbose silent, keep drop, copy inplace,
    radius diameter, train test, lat lon, latitude longitude, host port, file dir, file directory, key value,
    keys values, id name, user password, username password"""
)
_SYNONYMS = _groups(
    """size length len, size count number num n, size shape, path file filename fname filepath, dir directory folder,
    fn func function callback f, dim axis, dims axes, scale factor multiplier, retries attempts tries, msg message text,
    url uri, idx index indices position pos, sep separator delimiter, cfg config settings options opts, img image,
    tol tolerance eps epsilon, ctx context, src source, dst dest destination, fmt format, pwd passwd password"""
)
_UNITS = _groups(
    """ns, us usec usecs, ms msec msecs millis milliseconds, s sec secs seconds, minutes, hours, days, kb, mb, gb,
    bytes, deg degrees, rad radians, percent pct"""
)
# Short for whichever word they start. `time` is not short for `timeout`, nor `mode` for `model`.
_ABBREVIATIONS = _set(
    """addr arg args attr auth avg buf calc char cmd coef coeff col conf config conn coord cred cur curr db dec desc
    dict diff dim dir doc elem emb embed enc env err eval exc expr ext feat freq func gen grad ident info init iter lang
    len lib loc max min num obj op opt param pos pred prev prob proc prop ref repo req resp sep seq sig spec stat str
    temp thresh tok val var vec ver vocab"""
)
# With one of these, a name is that of another quantity: `num_items` is not `items`.
_DERIVING = _set(
    """n num number count total max min maximum minimum mean avg std log inv inverse sqrt half is has use with return
    get make per default first last next prev previous parent"""
)
_INFLECTION = re.compile(r"e?[sd]|ing")
_SOUNDS_ALIKE = _groups("a e i o u y, s z c")
_LEAD_IN = re.compile(r"\W*(?:whether (?:or not )?to|if \W*true\W*|(?:the |an? )?(?=(?:number|list) of))", re.I)
_AFTER_SUBJECT = re.compile(
    r"[.,;:(]|\b(?:(?<!number )(?<!list )of|to|for|in|into|from|with|that|which|where|under|by|on|when|if|as|at|is)\b",
    re.IGNORECASE,
)


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[^\W_\d][^\W_\dA-Z]*|\d+", name)]


def same_spelling(old: str, new: str) -> bool:
    return re.sub("[_ ]", "", old).lower() == new.replace("_", "").lower()


def similar(old: str, new: str) -> bool:
    """Whether two names look alike. So do `height` and `weight`."""
    first, second = words(old), words(new)
    if sorted(first) == sorted(second):
        return True
    if len(first) != len(second):
        return SequenceMatcher(None, "".join(first), "".join(second)).ratio() >= 0.9
    return all(
        a == b
        or (min(len(a), len(b)) >= 3 and (a.startswith(b) or b.startswith(a) or sorted(a) == sorted(b)))
        or _is_inflected(a, b)
        or (a.isalpha() and SequenceMatcher(None, a, b).ratio() >= 0.8)
        for a, b in zip(first, second, strict=True)
    )


def related(old: str, new: str) -> bool:
    """Whether two names have a word in common, or a synonym."""
    return any(similar(a, b) or _are_synonyms(a, b) for a in words(old) for b in words(new))


def mentions(description: str, name: str) -> bool:
    return set(words(name)) <= set(words(description)) and len(name) > 2


def is_about(description: str, name: str) -> bool:
    """Whether a description opens by naming this, as "The URI to fetch" does `uri`."""
    return all(_is_among(word, _subject(description)) for word in words(name))


def changes_meaning(old: str, new: str) -> bool:
    """Whether the old description would be false under the new name, as for `disable` and `enabled`."""
    first, second = set(words(old)), set(words(new))
    gone, came = first - second, second - first
    if bool(gone & _NEGATIONS) != bool(came & _NEGATIONS) or any(gone & each and came & each for each in _CONTRASTS):
        return True
    if len(first) > 1 and any(gone & unit and not came & unit for unit in _UNITS) and not same_spelling(old, new):
        return True
    return any(_are_opposed(a, b) for a in gone for b in came)


def means_the_same(old: str, new: str, description: str) -> bool:
    """Whether the names, or the description, show that both stand for one thing."""
    first, second = words(old), words(new)
    if same_spelling(old, new) or _is_misspelt("".join(first), "".join(second)):
        return True
    gone = [a for a in first if not any(_is_same_word(a, b) for b in second)]
    came = [b for b in second if not any(_is_same_word(a, b) for a in first)]
    if not gone and not came:
        shared = [word for word in first if word in second]
        is_directed = {"to", "2", "per", "by", "from"} & set(shared)  # `a_to_b` is not `b_to_a`
        return not is_directed or shared == [word for word in second if word in first]
    subject = _subject(description)
    if came and all(_is_among(b, subject) for b in came) and not any(_is_among(a, subject) for a in gone):
        return len(new) > 2
    # One name qualifies the other. The last word says what a thing is, so `user_id` is not `user`.
    heads = [[word for word in name if not word.isdigit()][-1:] for name in (first, second)]
    same_head = all(heads) and _is_same_word(heads[0][0], heads[1][0])
    return same_head and not (gone and came) and _DERIVING.isdisjoint(gone + came)


def _subject(description: str) -> list[str]:
    lead_in = _LEAD_IN.match(description)
    return words(_AFTER_SUBJECT.split(description[lead_in.end() if lead_in else 0 :], maxsplit=1)[0])


def _is_among(word: str, others: list[str]) -> bool:
    return any(word == other or _is_inflected(word, other) or _is_shortened(word, other) for other in others)


def _is_same_word(a: str, b: str) -> bool:
    return _is_among(a, [b]) or _is_misspelt(a, b) or _are_synonyms(a, b)


def _are_synonyms(a: str, b: str) -> bool:
    return any(a in group and b in group for group in (*_SYNONYMS, *_UNITS))


def _is_inflected(a: str, b: str) -> bool:
    short, long = sorted((a, b), key=len)
    return long == f"{short[:-1]}ies" or (long.startswith(short) and bool(_INFLECTION.fullmatch(long, len(short))))


def _is_shortened(a: str, b: str) -> bool:
    short, long = sorted((a, b), key=len)
    return any(stem in _ABBREVIATIONS and long.startswith(stem) for stem in (short, short.removesuffix("s")))


def _is_misspelt(a: str, b: str) -> bool:
    """One slip inside a word. Another first or last letter, or another consonant, too often makes another word."""
    short, long = sorted((a, b), key=len)
    if len(short) < 5 or a[0] != b[0] or not (a + b).isalpha():
        return False
    if len(short) < len(long):
        places = (index for index in range(1, len(long)) if index < len(short) or long[index] == long[index - 1])
        return any(long[:index] + long[index + 1 :] == short for index in places)
    slips = [index for index, (x, y) in enumerate(zip(a, b, strict=True)) if x != y]
    if len(slips) == 2:
        return slips[0] + 1 == slips[1] and sorted(a) == sorted(b)
    return len(slips) == 1 and len(a) >= 7 and any({a[slips[0]], b[slips[0]]} <= group for group in _SOUNDS_ALIKE)


def _are_opposed(a: str, b: str) -> bool:
    """As `safe` and `unsafe`, `1` and `2`, or `minsize` and `maxsize`."""
    if (a.isdigit() and b.isdigit()) or {a[:3], b[:3]} == {"min", "max"}:
        return True
    return any(prefix + a == b or prefix + b == a for prefix in ("un", "in", "non", "no", "dis", "a"))
