"""Tell from text alone, without parsing any file, whether a statement may stamp out a function."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path

from trueup.engine.project import Project

_MAX_HOPS = 5
_REST_OF_BLOCK = r".*(?:\n(?:\1[ \t)\]}].*|[ \t]*(?:#.*)?(?=\n)))*"
_HEADER = re.compile(r"def (\w+)")
_STATEMENT = re.compile(
    r"\n([ \t\f]*)(?:(for\b|\[\s*[\w.]+\(|(?:globals|locals|vars)\(\)|[\w.]+\[.*\] *=(?!=)|(?!class\b)[\w.]+\()"
    rf"|\(?[\w.][\w., ]*\)?(?: *= *[\w.]+)* *=[ (\\\n]*[\w.]+[( ]|\w+(?:, *\w+)+ *= *\[){_REST_OF_BLOCK}"
)
_IMPORT = re.compile(r"\n[ \t]*(?:from (\.*)([\w.]*) +)?import +(\([^)]*\)|(?:.*\\\n)*.*)")
_ALIAS = re.compile(r"([\w.*]+)(?: +as +(\w+))?")
_CALLEE = re.compile(r"(?<![\w.])([\w.]+)\((?=\s*([\w.]*))")
_NAMESPACE = re.compile(r"\n[ \t]*(\w+) = (?:(?:globals|locals|vars)\(|.*\.__dict__\b)")
_NAMESPACE_WORDS = ("globals(", "locals(", "vars(", "__dict__")
_INSTALLS = re.compile(
    r"(?<![\w.])(?:setattr\((?!\s*self\b)|exec\("
    r"|(?:globals|locals|vars)\([\w.\[\]]*\)(?:\[.*\] *=(?!=)|\.(?:update|setdefault)\(|\n))|\]\.__dict__\["
)
_INSTALLING_WORDS = ("setattr(", "exec(", "globals(", "locals(", "vars(", "].__dict__[")
_OPENS_STRING = re.compile(r"(?:\n[ \t]*|[=(,+] *)[rf]?\Z")
_NOT_CODE = re.compile(r'"""(?s:.*?)"""|#.*')


class _Module:
    def __init__(self, text: str) -> None:
        self.text = text
        outline, self.functions = _cut_functions(f"\n{text}")
        pieces = outline.split('"""')
        is_paired = len(pieces) % 2 and all(_OPENS_STRING.search(piece[-40:]) for piece in pieces[:-1:2])
        self.outline = '""'.join(pieces[::2]) if is_paired and "'''" not in outline else outline
        """The text outside functions, with its long strings emptied where they can be told from code."""

    @cached_property
    def imports(self) -> dict[str, tuple[int, str, str]]:
        """By the name that it binds: the level, the module, and the name taken from it, if any."""
        imports = {}
        for dots, module, listed in _IMPORT.findall(self.outline):
            for name, alias in _ALIAS.findall(re.sub("#.*", "", listed) if "#" in listed else listed):
                if dots or module:
                    imports[alias or name] = (len(dots), module, name)
                else:
                    top = name.partition(".")[0]
                    imports[alias or top] = (0, name if alias else top, "")
        return imports

    @cached_property
    def stars(self) -> list[tuple[int, str]]:
        found = _IMPORT.findall(self.outline) if "*" in self.imports else []
        return [(len(dots), module) for dots, module, listed in found if listed.startswith("*")]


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


@lru_cache(maxsize=4096)
def _never_expands(body: str) -> bool:
    """Whether a factory is sure to be left: it has an effect of its own, or it only wraps a function."""
    header, _, rest = _NOT_CODE.sub("", body).partition(":\n")
    margin = re.search(r"\n([ \t]+)\S", rest := f"\n{rest}")
    if not margin or header.count("(") != header.count(")") or len(_HEADER.findall(header)) != 1:
        return False
    outline = _cut_functions(rest)[0]
    always = re.split(r"\breturn\b", outline, maxsplit=1)[0]
    if re.search(rf"\n{margin[1]}[\w.]+\.(?:add|append|extend)\(", always):
        return True
    wrapper = re.search(r"@(?:functools\.)?wraps\(.*\n\s*def (\w+)\((?:\w+, )?\*\w+(?:, \*\*\w+)?\)", rest)
    results = set(re.findall(r"\breturn\b *(.*)", outline))
    return wrapper is not None and results == {wrapper[1]} and len(_HEADER.findall(rest)) == 1


_read = lru_cache(maxsize=512)(_Module)


def is_written_with_at(name: str, text: str) -> bool:
    return name in _written_with_at(text)


@lru_cache(maxsize=64)
def _written_with_at(text: str) -> set[str]:
    """The decorators of a file, each with and without the names before its dots."""
    written = {tuple(name.split(".")) for name in re.findall(r"@([\w.]+)[ \t]*[(#\n]", text)}
    return {".".join(parts[index:]) for parts in written for index in range(len(parts))}


def _is_an_argument(match: re.Match[str]) -> bool:
    """Whether what looks like a statement continues a line with an open bracket."""
    text, start = match.string, match.start()
    if not match[1] or not text.endswith(("(", "[", ","), 0, start):
        return False
    return "#" not in text[text.rfind("\n", 0, start) + 1 : start] and match[0].rstrip().endswith(",")


class Sniffer:
    """May answer yes in error. It answers no in error only for code that no formatter would leave as it is."""

    def __init__(self, project: Project, explains: bool) -> None:
        self._project = project
        self._explains = explains
        self._module = _read(project.text(project.path) or "")
        self._installers: dict[tuple[Path, str, int], bool] = {}
        self._found: dict[tuple[Path, str], tuple[Path, _Module, str] | None] = {}
        outline = self._module.outline
        self._namespaces = _NAMESPACE.findall(outline) if any(word in outline for word in _NAMESPACE_WORDS) else []

    def has_site(self) -> bool:
        matches = (match for match in _STATEMENT.finditer(self._module.outline) if not _is_an_argument(match))
        return any(self.may_install(match[0]) if match[2] else self.may_make(match[0]) for match in matches)

    def may_install(self, code: str) -> bool:
        """Whether a loop, call or item assignment may store something in a module or class."""
        if any(re.search(rf"\b{name}(?:\[|\.(?:update|setdefault)\()", code) for name in self._namespaces):
            return True
        return self._installs(code, self._project.path, self._module, 3)

    def may_make(self, code: str) -> bool:
        """Whether an assignment may call a factory."""
        return self._makes(code, self._project.path, self._module, 3)

    def finds_function(self, path: Path, dotted: str) -> bool:
        """Whether an imported name in a file leads to a function of the project that has a body."""
        return self._found_once(path, _read(self._project.text(path) or ""), dotted) is not None

    def _installs(self, code: str, path: Path, module: _Module, depth: int) -> bool:
        if (path, code, depth) not in self._installers:
            self._installers[path, code, depth] = self._reaches_installer(code, path, module, depth)
        return self._installers[path, code, depth]

    def _reaches_installer(self, code: str, path: Path, module: _Module, depth: int) -> bool:
        if any(word in code for word in _INSTALLING_WORDS) and _INSTALLS.search(code):
            return True
        called = self._called(code, path, module) if depth else ()
        return any(self._installs(body, file, other, depth - 1 if file == path else 0) for file, other, body in called)

    def _makes(self, code: str, path: Path, module: _Module, depth: int) -> bool:
        for callee, first in _callees(code) if "partial" in module.outline else ():
            if "partial" not in (callee.rpartition(".")[2], module.imports.get(callee, "   ")[2]):
                continue
            if depth == 3 and self._is_decorator(code.partition("=")[0].strip(), module):
                continue
            if first == "lambda" or depth < 3 or self._find(path, module, first, _MAX_HOPS):
                return True
        for other_path, other, body in self._called(code, path, module) if depth else ():
            header = _HEADER.search(body)
            if header and any(self._is_decorator(header[1], file) for file in (other, self._module)):
                continue
            if not self._explains and _never_expands(body):
                continue
            is_factory, given = _results(body)
            if is_factory or self._makes(given, other_path, other, depth - 1):
                return True
        return False

    def _is_decorator(self, name: str, module: _Module) -> bool:
        """An assignment that makes or calls a decorator always stays, so it matters only where it is explained."""
        return not self._explains and is_written_with_at(name, module.text)

    def _called(self, code: str, path: Path, module: _Module) -> Iterator[tuple[Path, _Module, str]]:
        """The project's functions that a piece of code calls by name."""
        for callee in dict.fromkeys(callee for callee, _ in _callees(code)):
            if (found := self._found_once(path, module, callee)) and found[2] is not code:
                yield found

    def _found_once(self, path: Path, module: _Module, dotted: str) -> tuple[Path, _Module, str] | None:
        if (path, dotted) not in self._found:
            self._found[path, dotted] = self._find(path, module, dotted, _MAX_HOPS)
        return self._found[path, dotted]

    def _find(self, path: Path, module: _Module, dotted: str, hops: int) -> tuple[Path, _Module, str] | None:
        first, _, rest = dotted.partition(".")
        if dotted in module.functions or (rest in module.functions and f"class {first}" in module.outline):
            return path, module, module.functions[rest or first]
        if not hops or dotted.rpartition(".")[2].lstrip("_")[:1].isupper():  # no other file is read for a class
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
        text = self._project.text(path) if path and path.suffix != ".pyi" else None
        if not path or not text or not (first in text or "import *" in text):
            return None
        return self._find(path, _read(text), dotted, hops)
