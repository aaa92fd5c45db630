"""From a running call of `expect.inline` to the string literal in its source."""

from __future__ import annotations

import ast
import io
import os
from collections import defaultdict
from functools import cache
from itertools import takewhile
from pathlib import Path
from types import CodeType, FrameType, MethodType
from typing import Any

from trueup.analysis.arguments import BoundArguments, signature
from trueup.analysis.references import uses_of
from trueup.analysis.scopes import Source
from trueup.editing.edits import Declined
from trueup.expect.expectation import Expectation, digest, source_path
from trueup.syntax.documents import SourceError
from trueup.syntax.nodes import identifier, last_line

_NO_LITERAL = "the expected text cannot be traced to a string literal in a call"
_CHANGED = "its file was changed while the tests ran"


class LiteralFinder:
    """Reads each source file once.

    Args:
        started: When the run began. A file that was saved later may not hold the code that is running.
    """

    def __init__(self, started: float) -> None:
        self._started = started
        self._files: dict[str, tuple[Source, dict[int, list[ast.Call]]]] = {}
        self._digest = cache(digest)
        self._positions: dict[int, tuple[CodeType, list[Any]]] = {}

    def locate(self, result: Expectation, callee: FrameType, parameter: str, expected: str, skip: int) -> Expectation:
        """Add the place of its literal to an expectation, or the reason why it cannot be accepted."""
        try:
            source, literal = self._find(callee, parameter, expected, skip)
        except Declined as why:
            return result._replace(state="unwritable", detail=f"{why}\n{result.detail}") if result.differs else result
        path, offset = str(source.path), source.span(literal)[0]
        return result._replace(path=path, line=literal.lineno, offset=offset, file_digest=self._digest(source.data))

    def _find(self, callee: FrameType, parameter: str, expected: str, skip: int) -> tuple[Source, ast.Constant]:
        """Find the literal that a running function was given for a parameter, through helpers that pass it on.

        Args:
            callee: The function's frame.
            parameter: The parameter's name.
            expected: Its value.
            skip: How many helpers are known to pass it on, even if they use it in other ways too.

        Raises:
            Declined: There is no literal that could be rewritten.
        """
        caller = callee.f_back
        if caller is None:
            raise Declined(_NO_LITERAL)
        source, calls = self._calls_at(caller, callee.f_code.co_name)
        arguments = [argument for call in calls if (argument := _argument(call, caller, callee, parameter))]
        match arguments:
            case [ast.Constant(value) as literal] if value == expected:
                if any(line in source.comments for line in range(literal.lineno, last_line(literal))):
                    raise Declined("there is a comment between the parts of its literal")
                if "site-packages" in source.path.parts:
                    raise Declined("its literal is in an installed package")
                return source, literal
            case [ast.Name(name) as variable]:
                scope = source.scope_of(variable)
                is_parameter = [type(binding.node) for binding in scope.bindings.get(name, ())] == [ast.arg]
                # In `def round_trip(text): expect.inline(load(text), text)` the literal is the test's input too.
                if is_parameter and (skip > 0 or len(uses_of(scope, name)) == 1):
                    return self._find(caller, name, expected, skip - 1)
            case [_, _, *_]:
                raise Declined("this Python cannot tell the calls on its line apart")
        raise Declined(_NO_LITERAL)

    def _calls_at(self, frame: FrameType, function: str) -> tuple[Source, list[ast.Call]]:
        """Give the call that a frame is making. Before Python 3.11 only its line is known, so there may be several."""
        path, code = source_path(frame), frame.f_code
        if path not in self._files:
            self._files[path] = self._read(path)
        source, by_line = self._files[path]
        calls = by_line.get(frame.f_lineno, [])
        if id(code) not in self._positions:  # holding the code keeps its id from being reused
            self._positions[id(code)] = code, list(getattr(code, "co_positions", tuple)())
        if positions := self._positions[id(code)][1]:
            _, line, _, column = positions[frame.f_lasti // 2]
            if column is not None:
                return source, [call for call in calls if (call.end_lineno, call.end_col_offset) == (line, column)]
        return source, [call for call in calls if identifier(call.func) == function] or calls

    def _read(self, path: str) -> tuple[Source, dict[int, list[ast.Call]]]:
        try:
            with io.FileIO(path) as file:  # not `open`, which the test may have mocked
                source = Source(Path(path), file.read())
                status = os.fstat(file.fileno())
            calls = [node for node in ast.walk(source.whole_tree()) if isinstance(node, ast.Call)]
        except (OSError, SourceError) as error:
            raise Declined(f"its source cannot be read: {getattr(error, 'strerror', None) or error}") from None
        # A file from an archive can have a time of modification in the future, so the other time must agree.
        if self._started < status.st_mtime and (self._started < status.st_ctime or os.name == "nt"):
            raise Declined(_CHANGED)
        by_line = defaultdict(list)
        for call in calls:
            for line in {call.lineno, last_line(call.func)}:  # Python puts a method call on the line of the method
                by_line[line].append(call)
        return source, by_line


def _argument(call: ast.Call, caller: FrameType, callee: FrameType, parameter: str) -> ast.expr | None:
    names = callee.f_code.co_varnames[: callee.f_code.co_argcount]
    positional = list(takewhile(lambda argument: not isinstance(argument, ast.Starred), call.args))
    keywords = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    if parameter in keywords:
        return keywords[parameter]
    is_bound = _is_bound(call, caller, callee)
    if is_bound is None:
        return None
    return BoundArguments(signature(*(names[1:] if is_bound else names)), positional, {}).positional.get(parameter)


def _is_bound(call: ast.Call, caller: FrameType, callee: FrameType) -> bool | None:
    """Tell `self.check(a)` from `Base.check(self, a)` and `check(a)`. None if the call's arguments cannot be placed."""
    if callee.f_globals.get("__name__", "").startswith("trueup.expect.") and len(call.args) <= 2:
        return True  # one of our methods, whose unbound form takes three
    match call.func:
        case ast.Attribute(ast.Call(ast.Name("super"))):
            return callee.f_code.co_varnames[:1] in (("self",), ("cls",))
    function = _value_of(call.func, caller)
    # A decorator or `partial` in between may add or drop arguments.
    return isinstance(function, MethodType) if getattr(function, "__code__", None) is callee.f_code else None


def _value_of(node: ast.expr, frame: FrameType) -> object:
    if isinstance(node, ast.Attribute):
        return getattr(_value_of(node.value, frame), node.attr, None)
    return frame.f_locals.get(node.id, frame.f_globals.get(node.id)) if isinstance(node, ast.Name) else None
