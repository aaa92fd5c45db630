"""Find the calls of `torch.equal`, `torch.allclose`, `numpy.array_equal` and `numpy.allclose`, however spelt."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from trueup.analysis.names import External
from trueup.analysis.references import Place, has_match, offsets_of, references
from trueup.analysis.scopes import Binding, Source
from trueup.asserts.assertions import Assertion, arguments_of
from trueup.asserts.file_context import FileContext
from trueup.asserts.inference import Inference
from trueup.asserts.methods import without_not

_LONGEST_TEST = 2000  # characters from `assert` to the name of its predicate
_TOLERANCES = ("rtol", "atol", "equal_nan")
_PARAMETERS = {
    "torch.equal": ("input", "other"),
    "torch.allclose": ("input", "other", *_TOLERANCES),
    "numpy.array_equal": ("a1", "a2", "equal_nan"),
    "numpy.allclose": ("a", "b", *_TOLERANCES),
}


class Predicate(NamedTuple):
    place: Place
    call: ast.Call
    name: str
    """Such as `torch.equal`, also for the method of a tensor."""
    receiver: ast.expr | None

    def arguments(self) -> tuple[ast.expr, ast.expr, dict[str, ast.expr]]:
        """The two operands, and the options by name."""
        parameters, skipped = _PARAMETERS[self.name], int(bool(self.receiver))
        bound = arguments_of(self.call, parameters[skipped:], 2 - skipped)
        return self.receiver or bound.pop(parameters[0]), bound.pop(parameters[1]), bound


class AssertedPredicate(NamedTuple):
    place: Place
    """The `assert` statement or the call."""
    call: Assertion | None
    torch_method: str
    """The method of PyTorch's TestCase that checks the same, if it can be used."""


def predicates(file: FileContext, *, near_asserts: bool = False) -> Iterator[Predicate]:
    """With `near_asserts`, those that cannot be the test of an assertion may be left out, unparsed."""
    text = file.source.text
    if ("torch" not in text and "numpy" not in text) or ("equal" not in text and "allclose" not in text):
        return
    aliases = re.findall(r"equal\s+as\s+(\w+)", text) + re.findall(r"allclose\s+as\s+(\w+)", text)
    for word in dict.fromkeys(["equal", "array_equal", "allclose", *aliases]):
        starts = offsets_of(file.source, word)
        if near_asserts:
            starts = [start for start in starts if text.find("assert", max(0, start - _LONGEST_TEST), start) >= 0]
        for use in _references_at(file.source, word, starts):
            if not (call := use.call) or any(isinstance(node, ast.JoinedStr) for node in use.path):
                continue
            name = (file.names.qualified(call.func, use.scope) or "").replace("torch.Tensor.", "torch.")
            if name in _PARAMETERS:
                yield Predicate(use.parent, call, name, None)
            elif not name and word in ("equal", "allclose") and _is_method_of_tensor(file, use, call):
                assert isinstance(call.func, ast.Attribute)
                yield Predicate(use.parent, call, f"torch.{word}", call.func.value)


def _references_at(source: Source, word: str, starts: list[int]) -> Iterator[Place]:
    return (use for start in starts for use in references(source, word, (start, start + 1)))


def asserted(file: FileContext, predicate: Predicate) -> AssertedPredicate | None:
    """The assertion whose whole test is a predicate, if there is a helper that can take its place."""
    place = predicate.place.parent
    while isinstance(place.node, ast.UnaryOp) and isinstance(place.node.op, ast.Not):
        place = place.parent
    test = predicate.place.path[len(place.path)]
    assert isinstance(test, ast.expr)
    holds = without_not(test, True)[1]
    match place.node:
        case ast.Assert() if place.node.test is test and holds:
            return AssertedPredicate(place, None, "")
        case ast.Call(ast.Attribute(_, "assertTrue" | "assertFalse") as method, [first, *_]) if first is test:
            call = Assertion(file, place, method)
            holds = holds == (call.method == "assertTrue")
            may_use_method = predicate.name == "torch.equal" and file.options["to"] != "pytest"
            if may_use_method and call.hierarchy and call.hierarchy.has_exact_torch_comparison():
                return AssertedPredicate(place, call, "assertEqual" if holds else "assertNotEqual")
            if holds:  # there is no helper, and little to show, for operands that should differ
                return AssertedPredicate(place, call, "")
    return None


def _is_method_of_tensor(file: FileContext, use: Place, call: ast.Call) -> bool:
    """Whether torch made the receiver, or nothing else in sight has a method of that name."""
    if not isinstance(call.func, ast.Attribute) or not has_match(file.source, r"import torch\b|from torch\b"):
        return False
    if len(call.args) > 1 and call.func.attr == "equal":
        return False
    receiver = call.func.value
    origins = Inference(file, use).origins(receiver)
    libraries = {_library(file, use, origin) for origin in origins}
    if libraries == {"torch"}:
        return not isinstance(file.names.resolve_one(receiver, use.scope), External | Source)
    if libraries - {"", "torch"} or ast.unparse(receiver) in ("self", "cls") or len(call.args) != 1:
        return False
    target = file.names.resolve_one(receiver, use.scope)
    if isinstance(target, Source) or (isinstance(target, Binding) and isinstance(target.node, ast.ClassDef)):
        return False
    defined = rf"def {call.func.attr}\b|\b{call.func.attr}\s*=[^=]"
    return not any(has_match(source, defined) for source in file.nearby)


def _library(file: FileContext, place: Place, node: ast.expr) -> str:
    """The package at the root of a chain of calls and attributes."""
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return (file.names.qualified(node, place.scope) or "").partition(".")[0]
