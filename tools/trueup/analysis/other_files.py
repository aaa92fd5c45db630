"""Whether other files of the project use one of a module's names.

Their text is searched, since a use may be in a string: `mock.patch("shop.cart.total")`. A doubt counts as a use.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from trueup.analysis.project import Project
from trueup.analysis.scopes import Source

# How far before a name the call that patches it may start.
_PATCH_CALL_LENGTH = 200


def module_word(source: Source) -> str:
    """The last part of the name by which a file is imported."""
    return source.path.parent.name if source.path.stem == "__init__" else source.path.stem


def sources_with(project: Project, word: str, worth_parsing: str | re.Pattern[str] = "") -> Iterator[Source]:
    """The other files that hold an identifier, parsed. With a pattern, only those whose text also matches it."""
    for path in project.mentions(word):
        if re.search(worth_parsing, project.text(path) or "") and (source := project.load(path)):
            yield source


def possible_users(project: Project, source: Source, name: str) -> Iterator[tuple[Path, str]]:
    """The text of each other file that mentions one of a module's names, and mentions the module or is part of it."""
    paths = [path for path in [*project.mentions(name), project.path] if path != source.path]
    importers = {*project.mentions(module_word(source)), project.path} if paths else set()
    for path in paths:
        if path in importers or (source.path.stem == "__init__" and path.is_relative_to(source.path.parent)):
            yield path, project.text(path) or ""


def is_used_elsewhere(project: Project, source: Source, name: str) -> bool:
    """Whether another file may import a module's variable or reach it as an attribute, also through star imports."""
    exporters = [source]
    for module in exporters:  # grows
        if _is_taken_from(project, module, name):
            return True
        if not project.mentions(name):
            break
        word = module_word(module)
        importers = sources_with(project, word, worth_parsing=rf"\b{re.escape(word)}\s+import\s+\*")
        exporters += [other for other in importers if all(other.path != known.path for known in exporters)]
    return False


def _is_taken_from(project: Project, source: Source, name: str) -> bool:
    module, word = re.escape(module_word(source)), re.escape(name)
    origin = rf"(?:\b{module}|from\s+\.+)" if source.path.stem == "__init__" else rf"\b{module}"
    # `from cart import *`, `from cart import (a, total)` or `from cart import a, total`
    imported = rf"{origin}(?:[ \t]|\\\n)+import\s+(?:\*|\([^)]*\b{word}\b|(?:[^\n]|\\\n)*\b{word}\b)"
    return any(
        re.search(f"{imported}|{_attribute(module_word(source), name, text)}", text)
        for _, text in possible_users(project, source, name)
    )


def file_that_patches(project: Project, source: Source, owner: str, name: str) -> Path | None:
    """Another file that assigns or patches `owner.name`, where the owner is the module or a class in it."""
    word = re.escape(name)
    for path, text in possible_users(project, source, name):
        hits = re.finditer(rf"{word}(?:\s*[-+*|]?=(?!=)|['\"])", text)  # `total = ` or `total"`
        excerpts = "\n".join(text[max(0, hit.start() - _PATCH_CALL_LENGTH) : hit.end() + 1] for hit in hits)
        if excerpts:
            assigned = rf"\b{_spellings(owner, text)}\.{word}\s*[-+*|]?=(?!=)"  # `cart.total += `
            patched = rf"(?:setattr|patch|patch\.object)\(\s*['\"]?[\w.]*{_attribute(owner, name, text)}['\"]"
            if re.search(f"{assigned}|{patched}", excerpts):
                return path
    return None


def _attribute(owner: str, name: str, text: str) -> str:
    """A pattern for `cart.total`, and for the `cart, "total` of `getattr(cart, "total")`."""
    return rf"\b{_spellings(owner, text)}(?:\.|,\s*['\"]){re.escape(name)}\b"


def _spellings(name: str, text: str) -> str:
    """A pattern for a name, and for whatever a text imports it `as`."""
    word = re.escape(name)
    return "(?:" + "|".join([word, *re.findall(rf"{word}\s+as\s+(\w+)", text)]) + ")"
