"""Tell from text alone, without parsing any file, whether a statement may stamp out a function."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from trueup.engine.project import Project

_MAX_HOPS = 5
_REST_OF_BLOCK = r".*(?:\n(?:\1[ \t)\]}].*|[ \t]*(?:#.*)?(?=\n)))*"
_HEADER = re.compile(r"def (\w+)")
_STATEMENT = re.compile(
    r"\n([ \t\f]*)(?:(for\b|(?:globals|locals|vars)\(\)|[\w.]+\[.*\] *=(?!=)|(?!class\b)[\w.]+\()"
    rf"|\(?[\w.][\w., ]*\)?(?: *= *[\w.]+)* *=[ (\\\n]*[\w.]+[( ]){_REST_OF_BLOCK}"
)
_IMPORT = re.compile(r"\n[ \t]*(?:from (\.*)([\w.]*) +)?import +(\([^)]*\)|(?:.*\\\n)*.*)")
_ALIAS = re.compile(r"([\w.*]+)(?: +as +(\w+))?")
_CALLEE = re.compile(r"(?<![\w.])((?:\w+\.)*_*[^\W\d_A-Z]\w*)\((?=\s*([\w.]*))")
_NAMESPACE = re.compile(r"\n[ \t]*(\w+) = (?:(?:globals|locals|vars)\(|.*\.__dict__\b)")
_INSTALLS = re.compile(
    r"(?<![\w.])(?:setattr\((?!\s*self\b)|exec\(|(?:globals|locals|vars)\([\w.\[\]]*\)(?:\[.*\] *=(?!=)|\.update\(|\n))"
    r"|\]\.__dict__\["
)
_INSTALLING_WORDS = ("setattr(", "exec(", "globals(", "locals(", "vars(", "].__dict__[")
_NOT_CODE = re.compile(r'"""(?s:.*?)"""|#.*')


class _Module(NamedTuple):
    outline: str
    """The text outside functions, without docstrings."""
    functions: dict[str, str]
    imports: dict[str, tuple[int, str, str]]
    """By the name that it binds: the level, the module, and the name taken from it, if any."""
    stars: list[tuple[int, str]]


@lru_cache(maxsize=32)
def _end_of_block(margin: str) -> re.Pattern[str]:
    return re.compile(rf"\n(?!{margin}[ \t)\]}}])[ \t]*[^\s#]")


def _cut_functions(text: str) -> tuple[str, dict[str, str]]:
    """The text without its functions, and those by name."""
    functions: dict[str, str] = {}
    pieces, kept, offset = [], 0, 0
    while header := _HEADER.search(text, offset):
        start, offset = text.rfind("\n", offset, header.start()), header.end()
        if start < 0 or (margin := text[start + 1 : header.start()].removesuffix("async ")).strip(" \t"):
            continue
        following = _end_of_block(margin).search(text, offset)
        pieces.append(text[kept:start])
        kept = offset = following.start() if following else len(text)
        functions[header[1]] = functions.get(header[1], "") + text[start:offset]
    return "".join([*pieces, text[kept:]]), functions


@lru_cache(maxsize=4096)
def _callees(code: str) -> list[tuple[str, str]]:
    """What a piece of code calls, each with the start of its first argument."""
    return _CALLEE.findall(code)


@lru_cache(maxsize=4096)
def _results(body: str) -> tuple[bool, str]:
    """Whether a function may return one that it defines, and the code that gives its results."""
    returns = "\n".join(re.findall(r"\b(?:return|lambda)\b(?:.*[(,]\n)*.*", _NOT_CODE.sub("", body)))
    results = set(re.findall(r"\w+", returns))
    assigned = [value for name, value in re.findall(r"\n\s+(\w+) = (.*)", body) if name in results]
    given = "\n".join([*re.findall(r"(?:\breturn\b|:)(?:.*[(,]\n)*.*", returns), *assigned])
    return bool(results & set(re.findall(r"\bdef (\w+)", body)[1:]) or re.search(r"(?<!=)\blambda\b", given)), given


@lru_cache(maxsize=256)
def _read(text: str) -> _Module:
    outline, functions = _cut_functions(f"\n{text}")
    if outline.count('"""') % 2 == 0 and not re.search(r'[=(] *\w*"""', outline):
        outline = re.sub(r'\n[ \t]*r?"""(?s:.*?)"""(?=\n)', "", outline)
    imports, stars = {}, []
    for dots, module, listed in _IMPORT.findall(outline):
        for name, alias in _ALIAS.findall(re.sub("#.*", "", listed)):
            if name == "*":
                stars.append((len(dots), module))
            elif dots or module:
                imports[alias or name] = (len(dots), module, name)
            else:
                top = name.partition(".")[0]
                imports[alias or top] = (0, name if alias else top, "")
    return _Module(outline, functions, imports, stars)


class Sniffer:
    """May answer yes in error. It answers no in error only for code that no formatter would leave as it is."""

    def __init__(self, project: Project, text: str) -> None:
        self._project = project
        self._module = _read(text)
        self._found: dict[tuple[Path, str], tuple[Path, _Module, str] | None] = {}
        self._namespaces = _NAMESPACE.findall(self._module.outline)

    def has_site(self) -> bool:
        matches = _STATEMENT.finditer(self._module.outline)
        return any(self.may_install(match[0]) if match[2] else self.may_make(match[0]) for match in matches)

    def may_install(self, code: str) -> bool:
        """Whether a loop, call or item assignment may store something in a module or class."""
        if any(re.search(rf"\b{name}(?:\[|\.update\()", code) for name in self._namespaces):
            return True
        return self._installs(code, self._project.path, self._module, 3)

    def may_make(self, code: str) -> bool:
        """Whether an assignment may call a factory."""
        return self._makes(code, self._project.path, self._module, 3)

    def _installs(self, code: str, path: Path, module: _Module, depth: int) -> bool:
        if any(word in code for word in _INSTALLING_WORDS) and _INSTALLS.search(code):
            return True
        called = self._called(code, path, module) if depth else ()
        return any(self._installs(body, file, other, depth - 1 if file == path else 0) for file, other, body in called)

    def _makes(self, code: str, path: Path, module: _Module, depth: int) -> bool:
        for callee, first in _callees(code) if "partial" in module.outline else ():
            is_partial = "partial" in (callee.rpartition(".")[2], module.imports.get(callee, "   ")[2])
            if is_partial and (first == "lambda" or depth < 3 or self._find(path, module, first, _MAX_HOPS)):
                return True
        for other_path, other, body in self._called(code, path, module) if depth else ():
            is_factory, given = _results(body)
            if is_factory or self._makes(given, other_path, other, depth - 1):
                return True
        return False

    def _called(self, code: str, path: Path, module: _Module) -> Iterator[tuple[Path, _Module, str]]:
        """The project's functions that a piece of code calls by name."""
        for callee in dict.fromkeys(callee for callee, _ in _callees(code)):
            if (path, callee) not in self._found:
                self._found[path, callee] = self._find(path, module, callee, _MAX_HOPS)
            if (found := self._found[path, callee]) and found[2] is not code:
                yield found

    def _find(self, path: Path, module: _Module, dotted: str, hops: int) -> tuple[Path, _Module, str] | None:
        first, _, rest = dotted.partition(".")
        if dotted in module.functions or (rest in module.functions and f"class {first}" in module.outline):
            return path, module, module.functions[rest or first]
        if not hops:
            return None
        if first in module.imports:
            level, name, member = module.imports[first]
            return self._find_in(path, level, name, ".".join(filter(None, [member, rest])), hops - 1)
        if f"{dotted} = lambda" in module.outline:
            return path, module, module.outline.partition(f"{dotted} = ")[2].partition("\n\n")[0]
        found = (self._find_in(path, level, name, dotted, hops - 1) for level, name in module.stars if hops > 3)
        return next(filter(None, found), None)

    def _find_in(
        self, importer: Path, level: int, name: str, dotted: str, hops: int
    ) -> tuple[Path, _Module, str] | None:
        first, _, rest = dotted.partition(".")
        child = f"{name}.{first}".removeprefix(".")
        if rest and self._project.locate(importer, child, level):
            return self._find_in(importer, level, child, rest, hops)
        path = self._project.locate(importer, name, level) if dotted else None
        text = self._project.text(path) if path else None
        if not path or not text or not (first in text or "import *" in text):
            return None
        return self._find(path, _read(text), dotted, hops)
