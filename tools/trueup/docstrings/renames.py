"""Which argument a stale entry was meant for. A pair needs evidence for it, and none against it."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from trueup.docstrings.entries import Entry, Name
from trueup.docstrings.signature import Parameter, Signature
from trueup.docstrings.type_names import contradicts
from trueup.engine.checker import Context

_MOST_PAIRS = 10_000
_NEGATIONS = {
    "no",
    "not",
    "non",
    "dont",
    "never",
    "without",
    "skip",
    "ignore",
    "disable",
    "disabled",
    "exclude",
    "hide",
}
_OPPOSITES = [
    {"min", "max"},
    {"minimum", "maximum"},
    {"start", "stop"},
    {"start", "end"},
    {"first", "last"},
    {"left", "right"},
    {"low", "high"},
    {"lower", "upper"},
    {"in", "out"},
    {"input", "output"},
    {"src", "dst"},
    {"source", "target"},
    {"old", "new"},
    {"before", "after"},
    {"width", "height"},
    {"row", "column"},
    {"rows", "cols"},
    {"read", "write"},
    {"encode", "decode"},
    {"encoder", "decoder"},
    {"ascending", "descending"},
    {"verbose", "quiet"},
    {"verbose", "silent"},
    {"keep", "drop"},
    {"copy", "inplace"},
    {"radius", "diameter"},
]
_SYNONYMS = [
    group.split()
    for group in (
        "size length len shape count number num n",
        "path file filename fname",
        "dir directory folder",
        "fn func function callback f",
        "dim axis",
        "scale factor multiplier",
        "retries attempts tries",
        "msg message text",
        "url uri address",
        "idx index position pos",
        "sep separator delimiter",
        "cfg config settings options opts",
        "tol tolerance eps epsilon",
    )
]
_UNITS = {"ns", "us", "ms", "millis", "sec", "secs", "seconds", "minutes", "hours", "days", "kb", "mb", "gb", "bytes"}
_UNITS |= {"deg", "degrees", "rad", "radians", "percent"}
_DESCRIBES_A_FLAG = re.compile(r"\b(?:whether|if|when|true|false|bool\w*|flag|enabl\w+|toggle\w*)\b", re.IGNORECASE)


def find_renames(
    listed: Sequence[tuple[Entry, Name]],
    stale: Sequence[Name],
    candidates: Sequence[Parameter],
    signature: Signature,
    types: Mapping[Name, str],
    context: Context,
) -> dict[Name, str]:
    """The new name for each stale name that has just one.

    Args:
        listed: Every name in the docstring, in order.
        stale: Those that no caller can pass.
        candidates: The parameters that the docstring does not list.
        signature: All the parameters.
        types: The documented type of each name.
        context: For resolving types.
    """
    entries = {name: entry for entry, name in listed}
    counts: dict[str, int] = {}
    for name in stale:
        counts[name.text] = counts.get(name.text, 0) + 1
    if len(stale) * len(candidates) > _MOST_PAIRS:
        return {}

    def plausible(name: Name, parameter: Parameter) -> bool:
        if name.stars or name.is_part or counts[name.text] > 1 or _changes_meaning(name.text, parameter.name):
            return False
        return _same_spelling(name.text, parameter.name) or not contradicts(types[name], parameter, context)

    renames: dict[Name, str] = {}
    for alike in (_same_spelling, _similar):
        taken = set(renames.values())
        pairs = [
            (n, p)
            for n in stale
            if n not in renames
            for p in candidates
            if p.name not in taken and alike(n.text, p.name)
        ]
        for name, parameter in pairs:
            if sum(other is name or rival is parameter for other, rival in pairs) == 1 and plausible(name, parameter):
                renames[name] = parameter.name

    # What is left is paired by position: alone between the same two neighbours, in the docstring and the signature.
    anchors = {renames.get(name, name.text) for _, name in listed} & signature.parameters.keys()
    open_names = {parameter.name for parameter in candidates} - anchors
    written = _gaps(
        [renames.get(name, name.text) for _, name in listed], anchors, {n.text for n in stale if n not in renames}
    )
    declared = _gaps(list(signature.parameters), anchors, open_names)
    by_text = {name.text: name for name in stale}
    for neighbours, (old, *more) in written.items():
        new = declared.get(neighbours, [])
        if len(written) == len(open_names) == 1 and _mentions(entries[by_text[old]].description, *open_names):
            new = list(open_names)
        if not more and len(new) == 1:
            name, parameter = by_text[old], signature.parameters[new[0]]
            if plausible(name, parameter) and _suits(entries[name], name, types[name], parameter):
                renames[name] = parameter.name
    return renames


def _gaps(names: Sequence[str], anchors: set[str], wanted: set[str]) -> dict[tuple[str, str], list[str]]:
    """The wanted names, by the anchors on either side of them."""
    gaps: dict[tuple[str, str], list[str]] = {}
    previous, run = "", []
    for name in [*names, ""]:
        if name in wanted:
            run.append(name)
        elif name in anchors or not name:
            if run:
                gaps.setdefault((previous, name), []).extend(run)
            previous, run = name, []
    return gaps


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[^\W_\d][^\W_\dA-Z]*|\d+", name)]


def _same_spelling(old: str, new: str) -> bool:
    return old.replace("_", "").lower() == new.replace("_", "").lower()


def _similar(old: str, new: str) -> bool:
    """A slip of the keyboard, a plural, or the same words shortened or in another order."""
    first, second = _words(old), _words(new)
    if sorted(first) == sorted(second):
        return True
    if len(first) != len(second):
        return SequenceMatcher(None, "".join(first), "".join(second)).ratio() >= 0.9
    return all(
        a == b
        or (min(len(a), len(b)) >= 3 and (a.startswith(b) or b.startswith(a) or sorted(a) == sorted(b)))
        or (a.isalpha() and SequenceMatcher(None, a, b).ratio() >= 0.8)
        for a, b in zip(first, second, strict=True)
    )


def _changes_meaning(old: str, new: str) -> bool:
    """Whether the old description would be false under the new name, as for `disable` and `enabled`."""
    first, second = set(_words(old)), set(_words(new))
    gone, came = first - second, second - first
    if bool(gone & _NEGATIONS) != bool(came & _NEGATIONS) or any(gone & pair and came & pair for pair in _OPPOSITES):
        return True
    if gone & _UNITS and not _similar(old, new):
        return True
    return any(
        prefix + a == b or prefix + b == a
        for a in gone
        for b in came
        for prefix in ("un", "in", "non", "no", "dis", "a")
    )


def _mentions(description: str, name: str) -> bool:
    return set(_words(name)) <= set(_words(description)) and len(name) > 2


def _suits(entry: Entry, name: Name, type_text: str, parameter: Parameter) -> bool:
    """Whether more than its position speaks for a pair. One argument often goes where an unrelated one comes."""
    default = parameter.default.value if isinstance(parameter.default, ast.Constant) else None
    annotation = ast.unparse(parameter.annotation) if parameter.annotation else ""
    if _mentions(entry.description, parameter.name):
        return True
    if (isinstance(default, bool) or annotation == "bool") and not _DESCRIBES_A_FLAG.search(
        f"{type_text} {entry.description}"
    ):
        return False
    is_value = type(default) in (int, float, str) or annotation in ("int", "float", "str")
    if is_value and re.match(r"(?i)whether\b|if\W+(?:true|false|set)\b", entry.description):
        return False
    old, new = _words(name.text), _words(parameter.name)
    if any(_related(a, b) for a in old for b in new):
        return True
    classes = set(re.findall(r"\b[A-Z]\w+", annotation)) - {"Optional", "Union", "Any", "None", "List", "Dict", "Tuple"}
    if classes & set(re.findall(r"\w+", f"{type_text} {entry.description}")):
        return True
    # A required argument had an entry when the docstring was written, unless both sides say too much to be the same.
    is_vague = (
        not annotation or (len(old) == len(new) == 1 and not classes) or min(len(name.text), len(parameter.name)) <= 2
    )
    return parameter.default is None and is_vague


def _related(a: str, b: str) -> bool:
    return _similar(a, b) or any(a in group and b in group for group in _SYNONYMS)
