"""`assertRaises` clears the frames of the exception's traceback, and `pytest.raises` keeps them.

Clearing a frame frees its local variables, and closes it if it is a suspended generator or coroutine. This module finds
the tests that can tell.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from enum import Flag, auto

from trueup.analysis.references import Place
from trueup.analysis.scopes import Source
from trueup.asserts.file_context import FileContext
from trueup.editing.edits import Declined
from trueup.syntax.nodes import Definition, Function, identifier, is_generator, own_nodes, statements

_WORD = re.compile(r"\w+")
_READS_TRACEBACK = re.compile(
    r"__traceback__|traceback\.\w|TracebackException|tb_frame|tb_next|(?:format|print)_exception\("
)
# `__del__` counts where it is defined or used, and not in a list of names or a comment.
_WATCHES_LIFETIME = re.compile(
    r"""(?:def |\.|setattr\(.*)__del__|__del__(?: *=|["'] *:)|weakref\b|Weak[A-Z]|ResourceWarning"""
)
# What holds a resource until it is freed: `log = open(path, "w")`, `rows = db.execute(...)`, `memoryview(buffer)`
_UNMANAGED = re.compile(r" \w+ *= *(?:[\w.]+\.)?(?:open|(?:Named)?Temporary\w+|connect|cursor|execute|socket|mmap)\(")
_LOCKS_BUFFER = re.compile(r"memoryview\(|from_?buffer\(|getbuffer\(")
_RAISES_VARIABLE = re.compile(r"raise (?:self\.)?[a-z_]\w*\s*(?:\n|$|#|from\b)")  # `raise error`
_NAMES_EXCEPTION = re.compile(r"except\b.* as \w+|exc_info\(")
_STORING_METHODS = ("append", "add", "put", "set", "send", "insert")
_SET_UP = ("setUp", "setUpClass", "asyncSetUp", "setUpModule")


class _Trait(Flag):
    """What a piece of code does that makes frames matter."""

    NONE = 0
    FINALIZES = auto()
    """It makes an object that does something when it is freed."""
    KEEPS_EXCEPTION = auto()
    """It holds an exception in a variable, so that the traceback outlives the block."""
    READS_TRACEBACK = auto()
    SUSPENDS_WITH_EXCEPTION = auto()
    """A generator or coroutine hands on an exception that it caught, so that its frame is in the traceback."""


def require_unobserved_frames(file: FileContext, place: Place, *, is_bound: bool) -> None:
    """Make sure that the test around a check for an exception cannot tell whether the frames were cleared."""
    if file.search_function(_READS_TRACEBACK, place):
        raise Declined("the test looks at a traceback, which only pytest keeps")
    if is_bound:
        file.require_no_lifetime_test(place)
    if _ends_the_test(file, place):
        return
    traits = file.once(("frame traits", place.outermost_function), lambda: _traits_around(file, place))
    if _Trait.SUSPENDS_WITH_EXCEPTION in traits:
        raise Declined("a generator or coroutine may be in the traceback, and only `assertRaises` closes it")
    is_kept = is_bound or _Trait.KEEPS_EXCEPTION in traits
    if is_kept and _Trait.READS_TRACEBACK in traits:
        raise Declined("code that the test calls looks at a traceback, which only pytest keeps")
    if file.search_function(_WATCHES_LIFETIME, place) or (is_kept and _Trait.FINALIZES in traits):
        raise Declined(
            "the test may notice when the failed call's objects are freed, which `assertRaises` does at once"
        )


def _ends_the_test(file: FileContext, place: Place) -> bool:
    """Whether no code of the test runs after the check."""
    function, statement = place.scope.node, next(node for node in place.path[::-1] if isinstance(node, ast.stmt))
    if not (isinstance(function, Function) and function.name.startswith("test") and function.body[-1] is statement):
        return False
    has_clean_up = file.once("cleans up", lambda: "earDown" in file.source.text or "Cleanup" in file.source.text)
    return not has_clean_up and len(getattr(statement, "items", ())) <= 1


def _traits_around(file: FileContext, place: Place) -> _Trait:
    """The traits of the test, of its `setUp`, and of all that they name."""
    function = place.outermost_function
    if not function:
        return _Trait.NONE
    by_name = file.once("frame traits", lambda: _traits_by_name(file))
    traits = _Trait.NONE
    # The test's own frame is never cleared, so its variables do not count.
    for node in statements(function.body):
        if isinstance(node, Definition | ast.Raise):
            traits |= _own_traits(file.source, node)
    for word in {*_WORD.findall(file.source.segment(function)), *_SET_UP}:
        traits |= by_name.get(word, _Trait.NONE)
    return traits


def _traits_by_name(file: FileContext) -> dict[str, _Trait]:
    """The traits of each definition nearby, together with those of the definitions that it names."""
    traits: dict[str, _Trait] = defaultdict(lambda: _Trait.NONE)
    users = defaultdict(set)
    for source in file.nearby:
        for name, own, words in _definitions(source, with_helpers=source is file.source):
            traits[name] |= own
            for word in words:
                users[word].add(name)
    changed = [name for name, found in traits.items() if found]
    while changed:
        name = changed.pop()
        for user in users[name]:
            if traits[name] not in traits[user]:
                traits[user] |= traits[name]
                changed.append(user)
    return traits


def _definitions(source: Source, *, with_helpers: bool) -> list[tuple[str, _Trait, set[str]]]:
    """The name, the own traits and the words of each."""

    def read() -> list[tuple[str, _Trait, set[str]]]:
        found = _named_code(source, with_helpers=with_helpers)
        return [(name, _own_traits(source, node), set(_WORD.findall(source.segment(node)))) for name, node in found]

    return source.once((_definitions, with_helpers), read)


def _named_code(source: Source, *, with_helpers: bool) -> Iterator[tuple[str, ast.stmt]]:
    """A module's functions, classes and variables. Of its test classes, the helper methods stand for themselves."""
    for node in source.scope.statements:
        if isinstance(node, ast.Assign):
            yield identifier(node.targets[0]), node
        elif isinstance(node, Definition):
            methods = [member for member in node.body if isinstance(member, Function)]
            if with_helpers and any(method.name.startswith("test") for method in methods):
                yield from ((method.name, method) for method in methods if not method.name.startswith("test"))
            else:
                yield node.name, node


def _own_traits(source: Source, node: ast.stmt) -> _Trait:
    text, traits = source.segment(node), _Trait.NONE
    if (
        _WATCHES_LIFETIME.search(text)
        or _LOCKS_BUFFER.search(text)
        or (_UNMANAGED.search(text) and "finally" not in text)
    ):
        traits |= _Trait.FINALIZES
    if _READS_TRACEBACK.search(text):
        traits |= _Trait.READS_TRACEBACK
    if _RAISES_VARIABLE.search(text):
        traits |= _Trait.KEEPS_EXCEPTION
    if "yield" not in text and "await" not in text and not _NAMES_EXCEPTION.search(text):
        return traits
    for function in (inner for inner in ast.walk(node) if isinstance(inner, Function)):
        if any(identifier(decorator).endswith("contextmanager") for decorator in function.decorator_list):
            continue  # it runs to its end with the block
        parts = own_nodes(function)
        if any(isinstance(part, ast.ExceptHandler) and _hands_on_exception(part) for part in parts):
            traits |= _Trait.KEEPS_EXCEPTION
            if any(isinstance(part, ast.Yield | ast.YieldFrom | ast.Await) for part in parts):
                traits |= _Trait.SUSPENDS_WITH_EXCEPTION
        if any(map(_cleans_up_after_yield, parts)):
            traits |= _Trait.FINALIZES
    return traits


def _hands_on_exception(handler: ast.ExceptHandler) -> bool:
    """Whether a handler yields or stores its exception, or an object that holds it, and then carries on."""
    if isinstance(handler.body[-1], ast.Raise):
        return False
    for node in ast.walk(handler):
        match node:
            case ast.Yield(value) | ast.Assign(_, value) if value and _holds(value, handler.name):
                return True
            case ast.Call(function, arguments) if identifier(function).startswith(_STORING_METHODS):
                if any(_holds(argument, handler.name) for argument in arguments):
                    return True
    return False


def _holds(value: ast.expr, name: str | None) -> bool:
    """Whether a value is the exception, as in `error`, `(None, error)`, `Failure(error)` and `sys.exc_info()`."""
    match value:
        case ast.Tuple(parts) | ast.List(parts) | ast.Dict(_, parts):
            return any(_holds(part, name) for part in parts)
        case ast.Call(function, arguments, keywords) if identifier(function)[:1].isupper():
            return any(_holds(part, name) for part in [*arguments, *(keyword.value for keyword in keywords)])
        case ast.Subscript(ast.Call(function)) | ast.Call(function):
            return identifier(function) == "exc_info"
    return isinstance(value, ast.Name) and value.id == name


def _cleans_up_after_yield(node: ast.AST) -> bool:
    """Whether a `with` or `finally` is around a `yield`, and so runs when the generator is freed."""
    cleans_up = isinstance(node, ast.With | ast.AsyncWith) or bool(getattr(node, "finalbody", None))
    return cleans_up and is_generator(node)
