"""A Jupyter notebook as one module: its code cells in order, with two blank lines between them."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

from trueup.diagnostics import CellPlace
from trueup.syntax.documents import MAX_CODE_BYTES, Edit, SourceError
from trueup.syntax.magics import may_bind, replace_magics, stand_in

_GAP = "\n\n\n"
_LINES = re.compile(r".*\n|.+")
# The line that opens a cell such as `%%bash`. With the magics that are named, the rest is Python.
# Colab allows comments above it, such as `#@title`, and Databricks writes `%sql` on a line of its own.
_CELL_MAGIC = re.compile(
    r"(?:[ \t]*(?:#.*)?\n)*[ \t]*"
    r"(?:%%(?P<python>(?:capture|debug|prun|time|timeit)\b)?.*|%(?:fs|md|r|scala|sh|sql)[ \t]*(?=\n))\n?"
)
_INDENTED = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]+[^\s#]")  # the first line of code is
_BLOCK_OPENER = "if __magic__:\n"
_PUNCTUATION = re.compile(r"[\s,:]*")  # between two values of JSON
_DECODER = json.JSONDecoder()


class _Cell:
    def __init__(self, index: int, source: str) -> None:
        self.index = index
        self.newline = "\r\n" if "\r\n" in source else "\n"
        source = source.replace("\r\n", "\n")
        magic = _CELL_MAGIC.match(source)
        self.is_python = not magic or bool(magic["python"])
        self.header = magic[0] if magic else ""
        if self.is_python:
            self.code, self._magics = replace_magics(source.removeprefix(self.header))
        else:
            self.code, self._magics = stand_in(source), []
        magics = [self.header.strip().rpartition("\n")[2], *(text for _, text in self._magics)]
        self.binding_magic = next(filter(may_bind, filter(None, magics)), "")
        self.lines_above = self.header.count("\n")
        if _INDENTED.match(self.code):  # IPython runs such a cell as if it were not indented
            self.code, self.lines_above = _BLOCK_OPENER + self.code, self.lines_above - 1
            self._magics.insert(0, (_BLOCK_OPENER, ""))

    def source_for(self, text: str) -> str:
        """The cell's new source, given what edits have made of its code and of the gap after it."""
        if not self.is_python:
            raise SourceError(f"a fix would change cell {self.index + 1}, which is not Python")
        leading = self.code[: len(self.code) - len(self.code.lstrip("\n"))]
        code = leading + text.strip("\n") + self.code[len(self.code.rstrip("\n")) :]
        pieces = []
        for replacement, magic in self._magics:
            before, found, code = code.partition(replacement)
            if not found or (replacement is _BLOCK_OPENER and before.strip()):
                raise SourceError(f"a fix would change a magic or the indentation of cell {self.index + 1}")
            pieces += [before, magic]
        return "".join([self.header, *pieces, code])


class Notebook:
    """An edit rewrites only those lines of the JSON that hold the lines it changes."""

    def __init__(self, data: bytes) -> None:
        self._mark = data[:3] if data.startswith(b"\xef\xbb\xbf") else b""
        try:
            self._stored = data.decode("utf-8-sig")
            notebook = json.loads(self._stored) if self._stored.strip() else {"cells": []}
            cells = list(_code_cells(notebook))
            self.is_python = bool(cells) or _is_python(_language(notebook))
        except UnicodeDecodeError:
            raise SourceError("a notebook must be saved as UTF-8") from None
        except (ValueError, RecursionError) as error:
            raise SourceError(f"not a notebook: {error}") from None
        except (LookupError, TypeError, AttributeError):
            raise SourceError("not a notebook in format 4, which has a list of `cells`, each with a `source`") from None
        # Other languages go last. They are there for the names that they may use, and no import should land in them.
        self._cells = sorted(cells, key=lambda cell: not cell.is_python)
        self.text = "".join(cell.code + _GAP for cell in self._cells)
        self.binding_magic = next((cell.binding_magic.split()[0] for cell in cells if cell.binding_magic), "")
        self._starts = [0, *accumulate(len(cell.code + _GAP) for cell in self._cells)]
        self._first_lines = [*accumulate(((cell.code + _GAP).count("\n") for cell in self._cells), initial=1)]

    def newline_at(self, offset: int) -> str:
        return "\n"

    def cell_at(self, line: int) -> CellPlace:
        number = min(bisect_right(self._first_lines, line), len(self._cells)) - 1
        cell = self._cells[number]
        inside = line - self._first_lines[number] + cell.lines_above
        start, end, first_line = self._sources[cell.index]
        # Jupyter writes one item of the list for each line of the cell, each on a line of its own.
        stored_line = first_line + min(inside + 1, self._stored.count("\n", start, end))
        return CellPlace(cell.index + 1, inside + 1, stored_line)

    def edited(self, edits: Sequence[Edit]) -> bytes:
        pieces, done = [], 0
        for cell, text in sorted(self._edited_cells(edits), key=lambda pair: pair[0].index):
            start, end, _ = self._sources[cell.index]
            pieces += [self._stored[done:start], self._encoded(cell.source_for(text), cell, start, end)]
            done = end
        return self._mark + "".join([*pieces, self._stored[done:]]).encode()

    def _edited_cells(self, edits: Sequence[Edit]) -> Iterator[tuple[_Cell, str]]:
        by_cell: dict[int, list[Edit]] = {}
        for start, end, text in edits:
            # An edit may take blank lines from the gap before its cell.
            old = self.text[start:end]
            anchor = start + (len(old) - len(old.lstrip("\n")) if old.strip("\n") else 0)
            number = min(bisect_right(self._starts, anchor), len(self._cells)) - 1
            if self.text[self._starts[number + 1] : end].strip():
                raise SourceError("a fix would move code from one cell to another")
            by_cell.setdefault(number, []).append(Edit(start, end, text))
        for number, own in by_cell.items():
            pieces, done = [], self._starts[number]
            for start, end, text in own:
                pieces += [self.text[done:start], text]
                done = end
            yield self._cells[number], "".join([*pieces, self.text[done : self._starts[number + 1]]])

    def _encoded(self, source: str, cell: _Cell, start: int, end: int) -> str:
        """A cell's source as JSON, in the layout of the old one."""
        escapes_all = self._stored.isascii()
        source = source.replace("\n", cell.newline)
        items = list(_members(self._stored, start)) if self._stored[start] == "[" else []
        if not items:
            return json.dumps(source, ensure_ascii=escapes_all)
        old = {line: self._stored[first:last] for line, first, last in items}
        lines = [old.get(line) or json.dumps(line, ensure_ascii=escapes_all) for line in _LINES.findall(source)]
        opening, closing = self._stored[start : items[0][1]], self._stored[items[-1][2] : end]
        separator = self._stored[items[0][2] : items[1][1]] if len(items) > 1 else f",{opening[1:]}"
        return opening + separator.join(lines) + closing if lines else "[]"

    @cached_property
    def _sources(self) -> list[tuple[int, int, int]]:
        """Where the `source` of each cell starts and ends in the stored text, and the line on which it starts."""
        found, line, counted = [], 1, 0
        cells, _ = _value_of(self._stored, self._stored.index("{"), "cells")
        for _, cell, _ in _members(self._stored, cells):
            start, end = _value_of(self._stored, cell, "source")
            line, counted = line + self._stored.count("\n", counted, start), start
            found.append((start, end, line))
        return found


def _language(notebook: Any) -> str:
    metadata = notebook.get("metadata") or {}
    names = (metadata.get("kernelspec") or {}).get("language"), (metadata.get("language_info") or {}).get("name")
    return next(filter(None, names), "python")


def _is_python(language: str) -> bool:
    return "python" in language.lower() or language.lower() == "pyspark"


def _code_cells(notebook: Any) -> Iterator[_Cell]:
    language = _language(notebook)
    sources = ["".join(cell["source"]) for cell in notebook["cells"]]
    for index, (cell, source) in enumerate(zip(notebook["cells"], sources, strict=True)):
        own_language = ((cell.get("metadata") or {}).get("vscode") or {}).get("languageId")
        if cell["cell_type"] == "code" and _is_python(own_language or language):
            if len(source.encode()) > MAX_CODE_BYTES:  # which also rejects half of a surrogate pair
                raise SourceError(f"cell {index + 1} is larger than the limit of {MAX_CODE_BYTES >> 20} MiB")
            yield _Cell(index, source)


def _members(text: str, opening: int) -> Iterator[tuple[Any, int, int]]:
    """The items of a JSON list, or the keys and values of an object in turn, each with its start and end."""
    end = opening + 1
    while (gap := _PUNCTUATION.match(text, end)) and text[gap.end()] not in "]}":
        value, end = _DECODER.raw_decode(text, gap.end())
        yield value, gap.end(), end


def _value_of(text: str, opening: int, key: str) -> tuple[int, int]:
    members = _members(text, opening)
    return {name: (start, end) for (name, _, _), (_, start, end) in zip(members, members, strict=True)}[key]
