"""Compare two argument names: are they one name spelt in two ways, alike, or opposed?"""

from __future__ import annotations

import re
from difflib import SequenceMatcher


def _groups(text: str) -> list[set[str]]:
    return [set(group.split()) for group in text.split(",")]


# These lists only ever rule a rename out.
_NEGATIONS = _groups("no not non dont never without skip ignore disable disabled exclude hide")[0]
_CONTRASTS = _groups(
    """min max, minimum maximum, start stop, start end, begin end, first last, left right, top bottom, low high,
    lower upper, in out, input output, src dst, source target, source dst, source dest, source destination, src dest,
    old new, before after, width height depth, row column, row col, rows cols, rows columns, read write, encode decode,
    encoder decoder, encrypt decrypt, ascending descending, verbose quiet, verbose silent, keep drop, copy inplace,
    radius diameter, train test, lat lon, latitude longitude, host port, file dir, file directory, key value,
    keys values, id name, user password, username password"""
)
_UNITS = _groups(
    """ns, us usec usecs, ms msec msecs millis milliseconds, s sec secs seconds, minutes, hours, days, kb, mb, gb,
    bytes, deg degrees, rad radians, percent pct"""
)
_VOWELS = set("aeiouy")
# The endings of `colour`, `normalise` and `centre`, and their American spelling.
_BRITISH = [(r"(?<=\w{3})our", "or"), (r"(?<=\w{3}[iy])s(?=e|ation|ing)", "z"), (r"(?<=\w{2}[tb])re(?=s?$)", "er")]
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W_\d][^\W_\dA-Z]*|\d+")  # `HTTP`, `Server` and `2` in `HTTPServer_2`
# What comes before and after the subject in "Whether to *sort* by name" and "The number of *classes* to use".
_LEAD_IN = re.compile(r"\W*(?:whether (?:or not )?to|if \W*true\W*|(?:the |an? )?(?=(?:number|list) of))", re.I)
_AFTER_SUBJECT = re.compile(
    r"[.,;:(]|\b(?:(?<!number )(?<!list )of|to|for|in|into|from|with|that|which|where|under|by|on|when|if|as|at|is)\b",
    re.IGNORECASE,
)


def words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def same_letters(old: str, new: str) -> bool:
    """Whether two names differ only in letter case and separators."""
    return re.sub("[_ ]", "", old).lower() == new.replace("_", "").lower()


def is_respelling(old: str, new: str, description: str) -> bool:
    """Whether two names differ only in spelling: a typo, letter case, a plural or separators."""
    if same_letters(old, new):
        return True
    first, second = words(old), words(new)
    meant = words(description)  # whoever writes `states: The states` has not mistyped `stats`
    return len(first) == len(second) and all(
        _american(a) == _american(b) or _is_plural(a, b) or (is_typo(a, b) and a not in meant)
        for a, b in zip(first, second, strict=True)
    )


def similar(old: str, new: str) -> bool:
    """Whether two names look alike. So do `intent` and `indent`."""
    first, second = words(old), words(new)
    if sorted(first) == sorted(second):
        return True
    if len(first) != len(second):
        return SequenceMatcher(None, "".join(first), "".join(second)).ratio() >= 0.9
    return all(
        _share_a_stem(a, b)
        or (len(a) >= 3 and sorted(a) == sorted(b))
        or (a.isalpha() and SequenceMatcher(None, a, b).ratio() >= 0.8)
        for a, b in zip(first, second, strict=True)
    )


def share_a_word(old: str, new: str) -> bool:
    return any(similar(a, b) for a in words(old) for b in words(new))


def mentions(description: str, name: str) -> bool:
    return set(words(name)) <= set(words(description)) and len(name) > 2


def is_about(description: str, name: str) -> bool:
    """Whether a description opens by naming this, as "The URI to fetch" does `uri`."""
    lead_in = _LEAD_IN.match(description)
    subject = words(_AFTER_SUBJECT.split(description[lead_in.end() if lead_in else 0 :], maxsplit=1)[0])
    return all(any(word == other or _is_plural(word, other) for other in subject) for word in words(name))


def changes_meaning(old: str, new: str) -> bool:
    """Whether the old description would be false under the new name, as for `disable` and `enabled`."""
    first, second = set(words(old)), set(words(new))
    gone, came = first - second, second - first
    if bool(gone & _NEGATIONS) != bool(came & _NEGATIONS) or any(gone & each and came & each for each in _CONTRASTS):
        return True
    if any(gone & unit and not came & unit for unit in _UNITS):
        return True
    return any(_are_opposed(a, b) for a in gone for b in came)


def is_typo(a: str, b: str) -> bool:
    """One slip inside a word. The shorter the word, the likelier a slip gives another: `stats`, `states`, `starts`."""
    short, long = sorted((a, b), key=len)
    size = len(re.sub("(?:ed|er|ing|s)$", "", short))
    first = next((index for index, letter in enumerate(short) if letter != long[index]), len(short))  # where they part
    if size < 5 or not first or not (a + b).isalpha() or a == b:
        return False
    if long[:first] + long[first + 1 :] == short:  # a letter too many or too few
        is_doubled = long[first] == long[first - 1]
        return is_doubled or (first < len(short) and size >= (6 if long[first] in _VOWELS else 7))
    if len(a) != len(b):
        return False
    pair = a[first : first + 2]
    if b == a[:first] + pair[::-1] + a[first + 2 :]:  # `widht` and `wieght`, but not `trail` for `trial`
        return size >= 7 or pair in ("ie", "ei") or _VOWELS.isdisjoint(pair)
    is_other_vowel = a[first + 1 :] == b[first + 1 :] and {a[first], b[first]} <= _VOWELS
    is_first_syllable = _VOWELS.isdisjoint(a[:first])  # `seperator`, but not `friction` for `fraction`
    return is_other_vowel and size >= 7 and first < len(a) - 1 and not is_first_syllable


def _american(word: str) -> str:
    for british, american in _BRITISH:
        word = re.sub(british, american, word)
    return word


def _is_plural(a: str, b: str) -> bool:
    one, many = sorted((a, b), key=len)
    if one.endswith(("s", "x", "ch", "sh")):
        return many == f"{one}es"
    is_word = len(one) > 1 and not _VOWELS.isdisjoint(one) and one != "new"  # `https` is no plural, nor is `news`
    return is_word and many in (f"{one}s", re.sub("y$", "ies", one))


def _share_a_stem(a: str, b: str) -> bool:
    short, long = sorted((a, b), key=len)
    return long in (short, f"{short}s") or _is_plural(a, b) or (len(short) >= 3 and long.startswith(short))


def _are_opposed(a: str, b: str) -> bool:
    """As `safe` and `unsafe`, `1` and `2`, or `minsize` and `maxsize`."""
    if (a.isdigit() and b.isdigit()) or {a[:3], b[:3]} == {"min", "max"}:
        return True
    # Slips are rare in the first letter, so these are two words: `import` and `export`, `weight` and `height`.
    if len(a) > 4 and a[0] != b[0] and a[2:] == b[2:]:
        return True
    return any(prefix + a == b or prefix + b == a for prefix in ("un", "in", "non", "no", "dis", "a"))
