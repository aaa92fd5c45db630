"""Write a traced value as code."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from trueup.analysis.names import External
from trueup.analysis.scopes import Binding, Scope
from trueup.templates import decorators, fstrings
from trueup.templates.constants import NotConstant
from trueup.templates.destination import Destination
from trueup.templates.evaluator import Evaluator
from trueup.templates.text import (
    ATOM,
    LAMBDA,
    at_least,
    brief,
    in_place_of,
    indentation,
    is_name,
    literal,
    reindent,
    splice,
    standalone,
    usual_quote,
)
from trueup.templates.values import (
    Code,
    Const,
    Container,
    Function,
    Namespace,
    Ref,
    Refusal,
    Stamped,
    Text,
    Unknown,
    Value,
    Wrapped,
    is_immutable,
)

READ_THE_FRAME = {"locals", "vars", "dir", "eval", "exec"}
COUNTS_FRAMES = re.compile(r"stacklevel|_getframe|currentframe|f_back|\b(?:inspect\.|extract_)stack\b")
_NEVER_PATCHED = {"builtins", "operator", "math"}
_OFTEN_PATCHED = {"builtins.open", "builtins.input", "builtins.print"}
_LITERALS = ast.Constant | ast.UnaryOp | ast.BinOp | ast.JoinedStr | ast.Tuple | ast.List | ast.Set | ast.Dict
_EXPORTS = re.compile(r"__all__\b[^\])]*")  # `__all__ = ["LIMIT"`
_STATEFUL = {
    "bytearray",
    "count",
    "cycle",
    "defaultdict",
    "deque",
    "dict",
    "iter",
    "list",
    "next",
    "object",
    "open",
    "set",
}


class Spot(NamedTuple):
    """Where code goes."""

    late: bool
    """Whether it runs at each call of a new function, rather than when that is defined."""
    hides: Callable[[str], bool]
    """Whether a global name means something else there."""


class Shadowed(Refusal):
    def __init__(self, name: str) -> None:
        super().__init__(f"the global `{name}` would be hidden by a parameter or attribute of the same name")
        self.name = name


class Writer:
    """Writes the values of one site, and records what the new code evaluates while it is being defined.

    Args:
        destination: Where the code goes.
        evaluator: What traced the site.
        home: The module or class that the code stands in.
    """

    def __init__(self, destination: Destination, evaluator: Evaluator, home: Scope) -> None:
        self.destination = destination
        self.evaluator = evaluator
        self.home = home
        self.quote = usual_quote(destination.source)
        self.events: list[Code | Wrapped] = []
        self.deferred: list[Code] = []
        self.named: dict[Stamped, str] = {}
        """The functions written so far."""
        self.roots: set[str] = set()
        """The global names in what was written."""
        self.members: set[str] = set()
        """The attributes that new code has added to a class."""
        self.write_lambda: Callable[[Function, Spot], Text] | None = None
        self._mutables: set[Container] = set()

    @property
    def early(self) -> Spot:
        """The place of a decorator or default."""
        home, line = self.home, self.evaluator.site.lineno

        def hides(name: str) -> bool:
            earlier = any(getattr(binding.node, "lineno", 0) < line for binding in home.bindings.get(name, ()))
            return bool(home.parent) and (earlier or name in self.members)

        return Spot(False, hides)

    def code(self, value: Value, spot: Spot) -> str:
        return at_least(self.text(value, spot), LAMBDA)

    def text(self, value: Value, spot: Spot) -> Text:
        match value:
            case Text():
                return value
            case Const(spelling=Code() as code) if code.node.lineno == code.node.end_lineno and _is_placed(code):
                return self._spelt(code, spot)
            case Const():
                return literal(value.value, self.quote)
            case Ref():
                return self._reference(value, spot)
            case Container():
                return self._container(value, spot)
            case Code():
                return self._call(value, spot)
            case Unknown():
                raise Refusal(value.reason)
            case Namespace():
                raise Refusal("it hands a namespace to code that cannot be followed")
        if value in self.named and not spot.late:
            return Text(self.named[value], ATOM)
        if isinstance(value, Function) and isinstance(value.node, ast.Lambda) and self.write_lambda:
            is_shared = spot.late or value.foreign or value.attributes
            if not is_shared:
                return self.write_lambda(value, spot)
        raise Refusal("shared state: it keeps another function that is made along with it")

    def global_name(self, scope: Scope, name: str, spot: Spot) -> str:
        code = self.destination.reach(scope.source, name)
        root = code.partition(".")[0]
        if spot.hides(root):
            raise Shadowed(root)
        self.roots.add(root)
        return code

    def _reference(self, ref: Ref, spot: Spot) -> Text:
        destination, site = self.destination, self.evaluator.site
        if not all(map(is_name, [ref.name, *ref.attributes])):
            raise Refusal(f"`{ref.dotted}` cannot be written as a name")
        if ref.scope.parent:
            if spot.late or ref.scope is not self.home or ref.at != site.lineno:
                return self._instead(ref, Refusal(f"a method cannot see the class variable `{ref.name}`"))
            return Text(ref.dotted, ATOM)
        is_local = ref.scope.source is destination.source
        if spot.late or (is_local and ref.at < site.lineno) or (not is_local and ref.at <= len(ref.scope.source.lines)):
            destination.keeps_its_value(ref)
        if spot.late and self._may_be_patched(ref):
            destination.doubts.append(f"`{ref.dotted}` would be looked up at each call, and a test may patch it")
        if (
            not spot.late
            and is_local
            and destination.line < site.lineno
            and not destination.is_defined_in_time(ref.name)
        ):
            return self._instead(ref, Refusal(f"`{ref.name}` is not defined yet in the body of the class"))
        try:
            return Text(".".join([self.global_name(ref.scope, ref.name, spot), *ref.attributes]), ATOM)
        except Shadowed as refusal:
            return self._instead(ref, refusal)

    def _may_be_patched(self, ref: Ref) -> bool:
        """Whether a test may replace what a name stands for, which a function that holds the old value ignores."""
        uses = self.evaluator.uses
        target = uses.resolve(ref)
        if isinstance(target, External):
            module, _, name = target.name.partition(".")
            if target.name in _OFTEN_PATCHED:
                return any("builtins" in text for text in uses.texts_with(name))
            return module not in _NEVER_PATCHED
        if not isinstance(target, Binding):
            return True
        is_member = isinstance(target.scope.node, ast.ClassDef) and isinstance(target.value, ast.Constant | ast.Call)
        is_data = isinstance(target.node, ast.ClassDef) or isinstance(target.value, _LITERALS) or is_member
        # Patching data takes its name, in a string or as an attribute that is assigned.
        word = re.escape(ref.dotted.rpartition(".")[2])
        patch = re.compile(rf"""[.'"]{word}['"]|[.,]\s*{word}\s*=(?!=)""")
        texts = uses.texts_with(ref.dotted.rpartition(".")[2]) if is_data else []
        return not is_data or any(patch.search(_EXPORTS.sub("", text)) for text in texts)

    def _instead(self, ref: Ref, refusal: Refusal) -> Text:
        """The value of a constant whose name cannot be used."""
        if isinstance(known := self.evaluator.force(ref), Const):
            return literal(known.value, self.quote)
        raise refusal

    def _container(self, table: Container, spot: Spot) -> Text:
        if table.lazy:
            raise Refusal("shared state: it keeps an iterator")
        if not is_immutable(table) and table.kind is not tuple:
            if table.foreign or (table.escaped if spot.late else table in self._mutables):
                raise Refusal(f"shared state: other code holds the same {table.kind.__name__}")
            if not spot.late:
                self._mutables.add(table)
        if table.spelling and _is_placed(table.spelling):
            return self._spelt(table.spelling, spot)
        items = [self.code(item, spot) for item in table.items]
        if table.kind is dict:
            items = [f"{self.code(key, spot)}: {item}" for key, item in zip(table.keys, items, strict=True)]
        if table.kind is set and not items:
            raise Refusal("it keeps an empty set")
        brackets = "()" if table.kind is tuple else "[]" if table.kind is list else "{}"
        comma = "," if table.kind is tuple and len(items) == 1 else ""
        return Text(brackets[0] + ", ".join(items) + comma + brackets[1], ATOM)

    def _call(self, code: Code, spot: Spot) -> Text:
        self._check_frame(code)
        if not code.repeatable and code not in self.evaluator.trace.events:
            self.destination.doubts.append(f"{brief(code.node)} would be evaluated again")
        if spot.late:
            callee = code.parts.get(getattr(code.node, "func", code.node))
            word = callee.dotted.rpartition(".")[2] if isinstance(callee, Ref) else ""
            if word in _STATEFUL or word.lstrip("_")[:1].isupper():
                raise Refusal(f"shared state: {brief(code.node)} is evaluated once, and every call sees that object")
            self.destination.doubts.append(f"{brief(code.node)} would be evaluated at each call instead of once")
            self.deferred.append(code)
        text = self._spelt(code, spot)
        if not spot.late and not code.repeatable:
            self.events.append(code)
        return text

    def _check_frame(self, code: Code) -> None:
        """Refuse a call that sees the variables around it, or that counts the frames of a factory."""
        callee = code.parts.get(getattr(code.node, "func", code.node))
        if not isinstance(callee, Ref):
            return
        uses, is_moved = self.evaluator.uses, code.scope is not self.home
        name, given = uses.qualified(callee).removeprefix("builtins."), len(code.parts) - 1
        if name in READ_THE_FRAME and given == (name in ("eval", "exec")):
            raise Refusal(f"`{name}()` would no longer see the same variables")
        helper = decorators.definition(uses, callee) if is_moved else None
        texts = [callee.dotted, ast.unparse(code.node), ast.unparse(helper.node) if helper else ""]
        if is_moved and any(map(COUNTS_FRAMES.search, texts)):
            raise Refusal(f"{brief(code.node)} depends on the depth of the stack")

    def _spelt(self, code: Code, spot: Spot) -> Text:
        """An expression as it was written, with the values of its operands put in."""
        source, node = code.scope.source, code.node
        if not _is_placed(code):
            raise Refusal(f"{brief(node)} cannot be taken out of its f-string")
        if isinstance(node, ast.JoinedStr):

            def constant(part: ast.expr) -> Any:
                if isinstance(value := code.parts[part], Const):
                    return value.value
                raise NotConstant("it is no constant")

            edits = list(fstrings.edits(source, node, constant, lambda part: self.text(code.parts[part], spot)))
        else:
            edits = []
            for part, value in code.parts.items():
                assert isinstance(part, ast.expr)
                text = self.text(value, spot)
                if text.code != source.segment(part):
                    edits.append(in_place_of(source, part, text))
        written = reindent(splice(source, *source.span(node), edits), indentation(source, node.lineno), "")
        return standalone(node, written) if isinstance(node, ast.expr) else Text(written, ATOM)


def _is_placed(code: Code) -> bool:
    """Whether the position of a node can be trusted."""
    return not any(isinstance(outer, ast.JoinedStr) for outer in code.scope.source.ancestors(code.node))
