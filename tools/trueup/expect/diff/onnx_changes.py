"""Say how two ONNX texts differ in the graph's terms, such as `Conv #3: pads [0,0] -> [1,1]`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from trueup.expect.diff.matching import differences, matching_lines

_STRING = r'"(?:[^"\\]|\\.)*"'
_LABEL = re.compile(rf"(?:{_STRING}|[\w.:])+#\d+")  # Conv#3, or com.microsoft::Gelu#1


class _NodeLine(NamedTuple):
    label: str
    inputs: list[str]
    attributes: dict[str, str]
    results: str
    place: str
    """The subgraph that holds the node, such as `If#1.then_branch`."""

    @property
    def operator(self) -> str:
        return self.label.rpartition("#")[0]


@dataclass
class _GraphText:
    """The main graph or a function, with the contents of its subgraphs."""

    nodes: list[_NodeLine] = field(default_factory=list)
    entries: defaultdict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    """For `opset`, `input`, `initializer` and so on: what the text says of each name, in order."""


def onnx_changes(before: str, after: str) -> list[str]:
    """List the changes. Lines that cannot be read, as after a botched merge, are left to the diff."""
    old, new = _parse(before), _parse(after)
    changes = [f"{name}: removed" for name in old if name not in new]
    for name, body in new.items():
        if name not in old:
            changes.append(f"{name}: added")
        else:
            changes += [f"{name}: {change}" if name else change for change in _compare(old[name], body)]
    return changes


def _compare(old: _GraphText, new: _GraphText) -> Iterator[str]:
    pairs = _pair(old.nodes, new.nodes)
    renamed = {node.label: f"removed {node.label}" for node in old.nodes} | {a.label: b.label for a, b in pairs}
    previous = {b.label: a for a, b in pairs}

    def renumber(text: str) -> str:
        return _LABEL.sub(lambda match: renamed.get(match[0], match[0]), text)

    yield from (f"{_title(node)}: removed" for node in old.nodes if renamed[node.label].startswith("removed "))
    for node in new.nodes:
        if (was := previous.get(node.label)) is None:
            yield f"{_title(node)}: added"
            continue
        for name in sorted(was.attributes.keys() | node.attributes.keys()):
            first, second = was.attributes.get(name, "unset"), node.attributes.get(name, "unset")
            if first != second:
                yield f"{_title(node)}: {name} {first} -> {second}"
        if [renumber(name) for name in was.inputs] != node.inputs:
            yield f"{_title(node)}: inputs ({renumber(', '.join(was.inputs))}) -> ({', '.join(node.inputs)})"
        if was.results != node.results:
            yield f"{_title(node)}: type {was.results} -> {node.results}"
        if renumber(was.place) != node.place:
            yield f"{_title(node)}: moved from {was.place or 'the outer graph'}"
    for kind in dict.fromkeys([*old.entries, *new.entries]):
        before = {renumber(name): renumber(text) for name, text in old.entries[kind].items()}
        yield from _compare_entries(kind, before, new.entries[kind])


def _compare_entries(kind: str, old: dict[str, str], new: dict[str, str]) -> Iterator[str]:
    yield from (f"{kind} {name}: removed" for name in old if name not in new and "removed " not in name)
    for name, text in new.items():
        if name not in old:
            yield f"{kind} {name}: added"
        elif old[name] != text:
            yield f"{kind} {name}: {old[name]} -> {text}"
    first, second = [name for name in old if name in new], [name for name in new if name in old]
    if first != second:
        yield f"{kind} order: ({', '.join(first)}) -> ({', '.join(second)})"


def _pair(old: list[_NodeLine], new: list[_NodeLine]) -> list[tuple[_NodeLine, _NodeLine]]:
    """Match nodes that are alike but for their numbers, then nodes of one operator in the stretches between."""
    if [node.label for node in old] == [node.label for node in new]:
        return list(zip(old, new, strict=True))
    first, second = ([f"{node.operator} {node.attributes} {node.results}" for node in nodes] for nodes in (old, new))
    pairs = [(old[old_index], new[new_index]) for old_index, new_index in matching_lines(first, second)]
    for change in differences(first, second):
        waiting = defaultdict(list)
        for index in reversed(change.old):
            waiting[old[index].operator].append(old[index])
        replacements = new[change.new.start : change.new.stop]
        pairs += [(waiting[node.operator].pop(), node) for node in replacements if waiting[node.operator]]
    return pairs


def _title(node: _NodeLine) -> str:
    return " #".join(node.label.rsplit("#", 1)) + (f" in {node.place}" if node.place else "")


def _parse(content: str) -> dict[str, _GraphText]:
    bodies = {"": _GraphText()}
    body = bodies[""]
    places: dict[int, str] = {}  # by indentation
    owners: dict[int, str] = {}
    for line in content.split("\n"):
        text = line.lstrip(" ")
        indent = len(line) - len(text)
        keyword, _, rest = text.partition(" ")
        place = places.get(indent, "")
        if keyword == "function" and not indent:
            body = bodies[text.removesuffix(":")] = _GraphText()
            places.clear()
        elif keyword in ("opset", "input", "init", "output", "attribute"):
            for item in _split(rest, ", "):
                kind = "initializer" if keyword == "init" else keyword
                name, *said = _split(item, ": " if keyword == "input" else " = " if " = " in item else "=")
                if keyword == "output" and not said:  # of a subgraph or function, which only has a position
                    kind = f"{place} output".lstrip()
                    name, said = str(len(body.entries[kind])), [item]
                body.entries[kind][name] = "".join(said)
        elif (label := _LABEL.match(text)) and text[label.end() :].startswith("("):
            call, *results = _split(text[label.end() :], " -> ")
            arguments, *words = _split(call, " ")
            attributes = {name: value for name, _, value in (word.partition("=") for word in words)}
            body.nodes.append(
                _NodeLine(label[0], _split(arguments[1:-1], ", "), attributes, "".join(results) or "?", place)
            )
            owners[indent] = label[0]
        elif text.endswith(":"):
            places[indent + 2] = f"{owners.get(indent - 2, '')}.{text[:-1]}"
    return bodies


def _split(text: str, separator: str) -> list[str]:
    """Split at the separators that are outside brackets and strings."""
    pieces, start, depth = [], 0, 0
    for token in re.finditer(rf"{_STRING}|[(\[{{}}\])]|{re.escape(separator)}", text):
        if token[0] == separator and not depth:
            pieces.append(text[start : token.start()])
            start = token.end()
        depth += (token[0] in "([{") - (token[0] in ")]}")
    return [*pieces, text[start:]]
