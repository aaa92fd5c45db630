"""Which undocumented argument a stale entry was meant for. A pair needs evidence for it, and none against it."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from trueup.docstrings.fixing import spelling
from trueup.docstrings.parsing.argument_list import ArgumentList
from trueup.docstrings.parsing.entries import DocName
from trueup.docstrings.signatures.signature import CallParameter, CallSignature
from trueup.docstrings.signatures.types import contradicts
from trueup.engine.checker import Context

_MOST_PAIRS = 10_000
_MAY_DESCRIBE_A_FLAG = re.compile(r"\b(?:whether|if|when|true|false|bool\w*|flag|enabl\w+|toggle\w*)\b", re.IGNORECASE)
_OPENS_LIKE_A_FLAG = re.compile(r"whether\b|if\W+(?:true|false|set)\b", re.IGNORECASE)


class Renaming(NamedTuple):
    new: str
    is_certain: bool
    """Whether the names differ only in spelling. If not, one argument may have replaced another."""


def find_renames(
    listed: ArgumentList,
    stale: Sequence[DocName],
    undocumented: Sequence[CallParameter],
    signature: CallSignature,
    context: Context,
) -> dict[DocName, Renaming]:
    """The new name for each stale name that has just one: first by spelling, then by position."""
    stale = [name for name in stale if listed.entry_of[name].kind == "argument"]
    if len(stale) * len(undocumented) > _MOST_PAIRS:
        return {}
    occurrences = Counter(name.text for name in stale)
    found: dict[DocName, str] = {}

    def accept(pairs: Iterable[tuple[DocName, CallParameter]]) -> None:
        for name, parameter in pairs:
            is_plain = not name.stars and not name.is_part and occurrences[name.text] == 1
            if is_plain and not _is_ruled_out(name, listed, parameter, context):
                found[name] = parameter.name

    for alike in (spelling.same_letters, spelling.similar):
        free = [parameter for parameter in undocumented if parameter.name not in found.values()]
        accept(_by_spelling([name for name in stale if name not in found], free, alike))
    accept(list(_by_position(listed, stale, undocumented, signature, found)))

    # With more stale entries than arguments, a wrong guess would have the entry that was really meant deleted.
    may_guess = len(stale) <= len(undocumented)
    certain = {
        name for name, new in found.items() if spelling.is_respelling(name.text, new, listed.entry_of[name].description)
    }
    return {name: Renaming(new, name in certain) for name, new in found.items() if may_guess or name in certain}


def find_type_renames(listed: ArgumentList, stale: Collection[DocName]) -> dict[DocName, Renaming]:
    """The argument for each stale `:type x:` that stands beside an entry of a like name which has no type."""
    found = {}
    for above, below in (pair for section in listed.sections for pair in pairwise(section.entries)):
        field, entry = (above, below) if above.kind == "type" else (below, above)
        if (field.kind, entry.kind) == ("type", "argument") and len(field.names) == len(entry.names) == 1:
            (old,), (new,) = field.names, entry.names
            is_free = old in stale and new not in stale and not listed.type_of(new)
            if (
                is_free
                and spelling.share_a_word(old.text, new.text)
                and not spelling.changes_meaning(old.text, new.text)
            ):
                found[old] = Renaming(new.text, is_certain=False)
    uses = Counter(found.values())
    return {old: renaming for old, renaming in found.items() if uses[renaming] == 1}


def _is_ruled_out(old: DocName, listed: ArgumentList, parameter: CallParameter, context: Context) -> bool:
    documented_type, description = listed.type_of(old), listed.entry_of[old].description
    if spelling.same_letters(old.text, parameter.name):
        return False
    if spelling.changes_meaning(old.text, parameter.name):
        return True
    is_guess = not spelling.is_respelling(old.text, parameter.name, description)
    if is_guess and _only_one_is_a_flag(documented_type, description, parameter):
        return True
    return contradicts(documented_type, parameter, context)


def _only_one_is_a_flag(documented_type: str, description: str, parameter: CallParameter) -> bool:
    if spelling.is_about(description, parameter.name):
        return False
    annotation = ast.unparse(parameter.annotation) if parameter.annotation else ""
    types = {annotation, type(parameter.default.value).__name__ if isinstance(parameter.default, ast.Constant) else ""}
    if "bool" in types:
        return not _MAY_DESCRIBE_A_FLAG.search(f"{documented_type} {description}")
    return bool(types & {"int", "float", "str"} and _OPENS_LIKE_A_FLAG.match(description))


def _by_spelling(
    stale: Sequence[DocName], parameters: Sequence[CallParameter], alike: Callable[[str, str], bool]
) -> list[tuple[DocName, CallParameter]]:
    """The pairs in which each side is like the other and like nothing else."""
    pairs = [(name, parameter) for name in stale for parameter in parameters if alike(name.text, parameter.name)]
    uses = Counter(side for pair in pairs for side in pair)
    return [(name, parameter) for name, parameter in pairs if uses[name] == uses[parameter] == 1]


def _by_position(
    listed: ArgumentList,
    stale: Sequence[DocName],
    undocumented: Sequence[CallParameter],
    signature: CallSignature,
    found: dict[DocName, str],
) -> Iterator[tuple[DocName, CallParameter]]:
    """The pairs that stand alone between the same two neighbours, in the docstring and in the signature."""
    order = [found.get(name, name.text) for name in listed.names()]
    anchors = signature.parameters.keys() & order
    old_names = {name.text: name for name in stale if name not in found}
    new_names = {parameter.name for parameter in undocumented} - anchors
    in_docstring = _between_anchors(order, anchors, old_names)
    in_signature = _between_anchors(signature.parameters, anchors, new_names)
    for neighbours, old in in_docstring.items():
        name, new = old_names[old[0]], in_signature.get(neighbours, [])
        description = listed.entry_of[name].description
        if len(in_docstring) == len(new_names) == 1 and spelling.mentions(description, *new_names):
            new = list(new_names)  # the only candidate, and the description names it: its place does not matter
        if len(old) == len(new) == 1:
            parameter = signature.parameters[new[0]]
            if _suits(name.text, listed.type_of(name), description, parameter, signature):
                yield name, parameter


def _between_anchors(
    names: Iterable[str], anchors: Collection[str], wanted: Collection[str]
) -> dict[tuple[str, str], list[str]]:
    """The wanted names, by the anchors on either side of them. The two ends count as the anchor ""."""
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


def _suits(
    old: str, documented_type: str, description: str, parameter: CallParameter, signature: CallSignature
) -> bool:
    """Whether more than its position speaks for a pair. One argument often goes where an unrelated one comes."""
    new, text = parameter.name, f"{documented_type} {description}"
    if spelling.is_about(description, new):
        return True
    classes = _annotated_classes(parameter)
    of_others = (_annotated_classes(other) for other in signature.parameters.values() if other.name != new)
    if spelling.share_a_word(old, new) or classes.difference(*of_others) & set(re.findall(r"\w+", text)):
        return True
    is_named_after_type = len(old) > 2 and old.lower() in documented_type.lower()  # `bert (BertModel)`
    if parameter.default or is_named_after_type or spelling.is_about(description, old):
        return False
    # A required argument had an entry when the docstring was written, unless both sides say too much to be the same.
    are_single_words = len(spelling.words(old)) == len(spelling.words(new)) == 1
    return not parameter.annotation or (are_single_words and not classes) or min(len(old), len(new)) <= 2


def _annotated_classes(parameter: CallParameter) -> set[str]:
    names = re.findall(r"\b[A-Z]\w+", ast.unparse(parameter.annotation)) if parameter.annotation else []
    return set(names) - {"Optional", "Union", "Any", "None", "List", "Dict", "Tuple"}
