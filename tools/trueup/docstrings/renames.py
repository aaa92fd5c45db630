"""Which argument a stale entry was meant for. A pair needs evidence for it, and none against it."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trueup.docstrings import wording
from trueup.docstrings.entries import Entry, Name
from trueup.docstrings.signature import Parameter, Signature
from trueup.docstrings.type_names import contradicts
from trueup.engine.checker import Context

_MOST_PAIRS = 10_000
_DESCRIBES_A_FLAG = re.compile(r"\b(?:whether|if|when|true|false|bool\w*|flag|enabl\w+|toggle\w*)\b", re.IGNORECASE)


class Rename(NamedTuple):
    new: str
    is_certain: bool
    """Whether the names differ only in spelling. If not, one argument may have replaced another."""


def find_renames(
    listed: Sequence[tuple[Entry, Name]],
    stale: Sequence[Name],
    candidates: Sequence[Parameter],
    signature: Signature,
    types: Mapping[Name, str],
    context: Context,
) -> dict[Name, Rename]:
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
        if name.stars or name.is_part or counts[name.text] > 1:
            return False
        return wording.same_letters(name.text, parameter.name) or not (
            wording.changes_meaning(name.text, parameter.name) or contradicts(types[name], parameter, context)
        )

    renames: dict[Name, str] = {}
    for alike in (wording.same_letters, wording.similar):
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
        if len(written) == len(open_names) == 1 and wording.mentions(entries[by_text[old]].description, *open_names):
            new = list(open_names)
        if not more and len(new) == 1:
            name, parameter = by_text[old], signature.parameters[new[0]]
            if plausible(name, parameter) and _suits(entries[name], name, types[name], parameter, signature):
                renames[name] = parameter.name
    found = {
        name: Rename(new, wording.is_respelling(name.text, new, entries[name].description))
        for name, new in renames.items()
    }
    if len(stale) > len(candidates):  # after a wrong guess, the entry that was really meant would be deleted
        return {name: rename for name, rename in found.items() if rename.is_certain}
    return found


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


def _suits(entry: Entry, name: Name, type_text: str, parameter: Parameter, signature: Signature) -> bool:
    """Whether more than its position speaks for a pair. One argument often goes where an unrelated one comes."""
    default = parameter.default.value if isinstance(parameter.default, ast.Constant) else None
    annotation = ast.unparse(parameter.annotation) if parameter.annotation else ""
    if wording.is_about(entry.description, parameter.name):
        return True
    if (isinstance(default, bool) or annotation == "bool") and not _DESCRIBES_A_FLAG.search(
        f"{type_text} {entry.description}"
    ):
        return False
    is_value = type(default) in (int, float, str) or annotation in ("int", "float", "str")
    if is_value and re.match(r"(?i)whether\b|if\W+(?:true|false|set)\b", entry.description):
        return False
    if wording.share_a_word(name.text, parameter.name):
        return True
    classes = _classes(parameter)
    others = (_classes(other) for other in signature.parameters.values() if other.name != parameter.name)
    if classes.difference(*others) & set(re.findall(r"\w+", f"{type_text} {entry.description}")):
        return True
    if wording.is_about(entry.description, name.text):
        return False
    # A required argument had an entry when the docstring was written, unless both sides say too much to be the same.
    is_one_word = len(wording.words(name.text)) == len(wording.words(parameter.name)) == 1
    is_vague = not annotation or (is_one_word and not classes) or min(len(name.text), len(parameter.name)) <= 2
    return parameter.default is None and is_vague


def _classes(parameter: Parameter) -> set[str]:
    names = re.findall(r"\b[A-Z]\w+", ast.unparse(parameter.annotation)) if parameter.annotation else []
    return set(names) - {"Optional", "Union", "Any", "None", "List", "Dict", "Tuple"}
