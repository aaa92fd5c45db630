"""Whether code around an assertion catches what it raises, and so could notice another exception or message."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterator
from enum import IntEnum
from functools import partial
from itertools import chain, pairwise

from trueup.analysis.decorators import WITHOUT_EFFECTS, is_patch
from trueup.analysis.names import External
from trueup.analysis.references import Place, has_match, references
from trueup.analysis.scopes import Binding, Scope, Source
from trueup.asserts.file_context import FileContext
from trueup.asserts.safety.overrides import class_of_self
from trueup.editing.edits import Declined
from trueup.syntax.nodes import Definition, Function, identifier, parameters

ANY = "any exception"
# What expects or swallows an exception, the decorators that may look at one, and code that runs a test case itself.
_EXPECTING = re.compile(r"(?:assert|failUnless)Raises\w*|assert_raises\w*|raises|suppress")
_RETRYING = re.compile(r"AssertionError|retry|flaky|rerun", re.IGNORECASE)
_RUNS_TESTS = re.compile(r"\.run\(|\.debug\(|TestResult|TestRunner|LoggingResult")
# Where a generator or coroutine runs as soon as it is made: `await check()`, `for _ in checks()`.
_CONSUMERS = (ast.Await, ast.For, ast.AsyncFor, ast.YieldFrom, ast.withitem, ast.Expr)
_AWAITS = re.compile(r"^asyncio\.run$|\.run_until_complete$")
_PLAIN_BLOCKS = (ast.FunctionDef, ast.For, ast.If, ast.With)  # the same code is around each statement that these hold
# `Failed`, `pytest.fail.Exception`
_PYTEST_OUTCOMES = re.compile(r"\b(?:Failed|Skipped|(?:fail|skip)\.Exception)$")


class Caught(IntEnum):
    """How much of an exception other code may see."""

    NEVER = 0
    BY_TYPE = 1
    WITH_MESSAGE = 2


def may_catch(file: FileContext, kinds: ast.expr, scope: Scope, exception: str) -> bool:
    """Whether `except kinds` may catch an exception, which is a builtin's name, `SkipTest` or `ANY`."""
    if exception == ANY:
        return True
    if isinstance(kinds, ast.Tuple):
        return any(may_catch(file, kind, scope, exception) for kind in kinds.elts)
    bases = [base.__name__ for base in getattr(builtins, exception, Exception).__mro__]
    name = identifier(kinds)
    if name in (exception, *bases) or (name == "failureException" and exception == "AssertionError"):
        return True
    if not name or _PYTEST_OUTCOMES.search(ast.unparse(kinds)):
        return True
    for target in file.names.resolve(kinds, scope):
        if isinstance(target, External):
            if target.name.rpartition(".")[2] in (exception, *bases):
                return True
        elif not (isinstance(target, Binding) and isinstance(target.node, ast.ClassDef)):
            # A variable may hold any class, but one that is named like an exception is taken at its word.
            return not re.fullmatch(r"[A-Z]\w*(?:Error|Warning|Exception)", name)
    return False


def how_caught(file: FileContext, place: Place, exception: str = "AssertionError") -> Caught:
    """How much the code around a place, and around the calls of its function, may see of an exception raised there."""
    search, path = _HandlerSearch(file, exception), place.path
    if isinstance(path[-2], ast.Expr) and isinstance(path[-3], _PLAIN_BLOCKS):
        return file.once(("caught", exception, path[-3]), lambda: search.around(place))
    return search.around(place)


def require_unread_message(file: FileContext, place: Place) -> None:
    if how_caught(file, place) is Caught.WITH_MESSAGE:
        raise Declined("code around it catches the failure and may read its message")


class _HandlerSearch:
    def __init__(self, file: FileContext, exception: str) -> None:
        self._file = file
        self._exception = exception

    def around(self, place: Place) -> Caught:
        """The `try` and `with` statements from a place outwards, and then the callers of its function."""
        worst = Caught.NEVER
        for depth in range(len(place.path) - 1, 0, -1):
            outer, inner = place.path[depth - 1 : depth + 1]
            if isinstance(outer, ast.Expr | ast.For | ast.If):
                continue
            here = Place(place.source, place.path[:depth])
            if isinstance(outer, Function):
                return max(
                    worst, self._worst(outer, chain(self._by_stacks(here, outer), self._by_callers(here, outer)))
                )
            if isinstance(outer, ast.Lambda):
                return max(worst, self._when_passed_on(here))
            if isinstance(outer, ast.With | ast.AsyncWith):
                entered = outer.items[: outer.items.index(inner)] if isinstance(inner, ast.withitem) else outer.items
                worst = max([worst, *(self._by_manager(item, place.scope) for item in entered)])
            elif hasattr(outer, "handlers") and inner in getattr(outer, "body", ()):
                worst = max([worst, *(self._by_handler(handler, place.scope) for handler in outer.handlers)])
        return worst

    def _by_handler(self, handler: ast.ExceptHandler, scope: Scope) -> Caught:
        if handler.type and not may_catch(self._file, handler.type, scope, self._exception):
            return Caught.NEVER
        # `except Exception as error: self.fail(error)` only passes the message on.
        only_reraises = isinstance(handler.body[-1], ast.Raise) or "fail(" in ast.unparse(handler.body[-1])
        return Caught.WITH_MESSAGE if handler.name and not only_reraises else Caught.BY_TYPE

    def _by_manager(self, item: ast.withitem, scope: Scope) -> Caught:
        manager = item.context_expr
        if isinstance(manager, ast.Name):  # `context = self.assertRaises(...)`, entered later
            manager = next((binding.value for binding in scope.lookup(manager.id) if binding.value), manager)
        if not isinstance(manager, ast.Call):
            return Caught.NEVER
        if identifier(manager.func) == "subTest":
            return Caught.BY_TYPE if self._exception == "SkipTest" else Caught.NEVER
        if _EXPECTING.fullmatch(identifier(manager.func)):
            return self._by_expectation(manager, scope, bool(item.optional_vars))
        return self._inside(manager.func, scope)

    def _by_expectation(self, call: ast.Call, scope: Scope, is_bound: bool) -> Caught:
        name = identifier(call.func)
        kinds = call.args if name == "suppress" else [*call.args, *(keyword.value for keyword in call.keywords)][:1]
        if not any(may_catch(self._file, kind, scope, self._exception) for kind in kinds):
            return Caught.NEVER
        reads = is_bound or "regex" in name.lower() or "Message" in name or any(k.arg != "msg" for k in call.keywords)
        return Caught.WITH_MESSAGE if reads else Caught.BY_TYPE

    def _inside(self, wrapper: ast.expr, scope: Scope, *, is_given_the_test: bool = False) -> Caught:
        """What a context manager or decorator of the project does to an exception that passes through it."""
        definitions = list(self._definitions(wrapper, scope))
        for cls in [one for one in definitions if isinstance(one.node, ast.ClassDef)]:
            definitions += [base for base in self._file.names.mro(cls)[1:] if isinstance(base, Scope)]
        found = (self._worst((one, is_given_the_test), self._catches_in(one, is_given_the_test)) for one in definitions)
        return max(found, default=Caught.NEVER)

    def _worst(self, subject: object, answers: Iterator[Caught]) -> Caught:
        return self._file.once((self._exception, subject), lambda: max(answers, default=Caught.NEVER), Caught.NEVER)

    def _definitions(self, node: ast.expr, scope: Scope) -> Iterator[Scope]:
        targets = self._file.names.resolve(node, scope)
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            cls = class_of_self(node.value.id, scope)
            bases = self._file.names.mro(cls) if cls else []
            targets = targets + [
                one for base in bases if isinstance(base, Scope) for one in base.bindings.get(node.attr, ())
            ]
        for target in list(targets):
            if isinstance(target, Binding) and isinstance(made := target.value, ast.Call):  # `quiet = suppressor()`
                targets = [*targets, *self._file.names.resolve(made.func, target.scope)]
        bindings = (target for target in targets if isinstance(target, Binding))
        return (one.scope.child(one.node) for one in bindings if isinstance(one.node, Definition))

    def _catches_in(self, definition: Scope, is_given_the_test: bool) -> Iterator[Caught]:
        """Only a `try` or `with` around the wrapped code counts: one that yields to it, or names what holds it."""
        scopes = [definition, *definition.definitions()]
        holders = _holders_of_the_test(scopes, is_given_the_test)
        for scope in scopes:
            if isinstance(scope.node, Function) and scope.node.name in ("__exit__", "__aexit__"):
                returns = (statement.value for statement in scope.statements if isinstance(statement, ast.Return))
                if any(value and ast.unparse(value) not in ("False", "None") for value in returns):
                    yield Caught.BY_TYPE
            for statement in scope.statements:
                value = getattr(statement, "value", None)
                if isinstance(statement, ast.Return) and isinstance(value, ast.Call):
                    yield self._by_manager(ast.withitem(value), scope)
                if isinstance(value, ast.Call) and any(identifier(argument) in holders for argument in value.args):
                    yield self._inside(value.func, scope, is_given_the_test=True)
                handlers, items = getattr(statement, "handlers", ()), getattr(statement, "items", ())
                if (handlers or items) and any(_may_run(part, holders) for part in getattr(statement, "body", ())):
                    yield from (self._by_handler(handler, scope) for handler in handlers)
                    yield from (self._by_manager(item, scope) for item in items)

    def _by_stacks(self, place: Place, function: Function) -> Iterator[Caught]:
        """The context managers that a function enters through an ExitStack, and not by `with`."""
        for name in ("enter_context", "enter_async_context"):
            for use in references(place.source, name, place.source.span(function)):
                if use.call and use.call.args:
                    is_bound = not isinstance(use.path[-3], ast.Expr)
                    yield self._by_manager(ast.withitem(use.call.args[0], use.call if is_bound else None), use.scope)

    def _by_callers(self, place: Place, function: Function) -> Iterator[Caught]:
        """A function's decorators, and the code around each of its uses."""
        owner = place.scope
        for decorator in [*function.decorator_list, *getattr(owner.node, "decorator_list", ())]:
            written = ast.unparse(decorator)
            if _RETRYING.search(written) or ("expectedFailure" in written and self._exception == "SkipTest"):
                yield Caught.BY_TYPE
            wrapper = decorator.func if isinstance(decorator, ast.Call) else decorator
            yield self._inside(wrapper, owner, is_given_the_test=wrapper is decorator)
            name = self._file.names.qualified(wrapper, owner) or ""
            if isinstance(owner.node, Function) and name not in WITHOUT_EFFECTS and not is_patch(name):
                yield Caught.BY_TYPE  # it may register the inner function as a callback
        outermost = place.outermost_function
        is_local = outermost is not None and outermost is not function
        if outermost and is_local and isinstance(owner.node, ast.ClassDef) and not _is_made_by_factory(place, function):
            # A method of a class that a test defines: the code under test calls it, or the test runs it.
            yield Caught.WITH_MESSAGE if _RUNS_TESTS.search(place.source.segment(outermost)) else Caught.BY_TYPE
            return
        if isinstance(owner.node, ast.ClassDef) and self._file.once(
            ("run by hand", owner), lambda: _is_run_by_hand(owner)
        ):
            yield Caught.WITH_MESSAGE
        span = place.source.span(outermost) if outermost and is_local else None
        is_lazy = isinstance(function, ast.AsyncFunctionDef) or "yield" in place.source.segment(function)
        for source in [place.source] if span else self._callers_files(place):
            for use in references(source, function.name, span) if span else _all_references(source, function.name):
                if self._may_mean(use, function):
                    yield self.around(use) if _runs_at_once(use, is_lazy) else self._when_passed_on(use)
            if isinstance(owner.node, ast.ClassDef):
                question = (self._exception, "getattr", source)
                by_name = self._file.once(question, partial(self._by_getattr, source)) or {}
                yield max(by_name.get(name, Caught.NEVER) for name in (function.name, None))

    def _may_mean(self, use: Place, function: Function) -> bool:
        """Whether a use of a function's name is not known to mean something else, as `json.load` does for `load`."""
        assert isinstance(use.node, ast.expr)
        target = self._file.names.resolve_one(use.node, use.scope)
        if isinstance(target, Binding) and isinstance(target.node, Definition):
            return target.node is function
        return not isinstance(target, External)

    def _by_getattr(self, source: Source) -> dict[object, Caught]:
        """What is seen of the methods that `getattr(self, name)` fetches, by name. None stands for any method."""
        found: dict[object, Caught] = {}
        for use in references(source, "getattr"):
            match use.call:
                case ast.Call(_, [ast.Name("self"), ast.Constant(name), *_]):
                    seen = self.around(use) if use.parent.call else self._when_passed_on(use)
                    found[name] = max(seen, found.get(name, seen))
                case ast.Call(_, [ast.Name("self"), *_]) if use.parent.call:
                    found[None] = max(self.around(use), found.get(None, Caught.NEVER))
        return found

    def _callers_files(self, place: Place) -> list[Source]:
        if isinstance(place.scope.node, ast.ClassDef) and place.source is self._file.source:
            return self._file.hierarchies.of_class(place.scope).sources
        return [place.source]

    def _when_passed_on(self, place: Place) -> Caught:
        """A function that is handed to other code may be called under any handler."""
        for depth, (outer, inner) in reversed(list(enumerate(pairwise(place.path)))):
            if isinstance(outer, ast.Call) and _EXPECTING.fullmatch(identifier(outer.func)) and inner is not outer.func:
                by_call = self._by_expectation(outer, place.scope, is_bound=False)
                return max(by_call, self.around(Place(place.source, place.path[: depth + 1])))
            if isinstance(inner, ast.stmt):
                break
        return max(Caught.BY_TYPE, self.around(place))


def _is_made_by_factory(place: Place, method: Function) -> bool:
    """Whether it is a test whose class a plain function of the module makes, in a file that runs no tests itself."""
    is_in_function = place.path[1] is place.outermost_function
    return is_in_function and method.name.startswith("test") and not has_match(place.source, _RUNS_TESTS)


def _all_references(source: Source, name: str) -> list[Place]:
    """Many classes of a file may have a method of one name."""
    return source.once((_all_references, name), lambda: list(references(source, name)))


def _holders_of_the_test(scopes: list[Scope], is_given_the_test: bool) -> set[str]:
    """The variables, attributes and functions of a decorator through which the decorated test may be called."""
    holders: set[str] = set()
    for scope in scopes:
        if isinstance(function := scope.node, Function):
            names = [parameter.arg for parameter in parameters(function.args) if parameter.arg != "self"]
            if is_given_the_test or not (scope is scopes[0] or function.name == "__init__"):
                holders.update(names)
            elif scope is scopes[0]:  # `@retry(times=3)` may come back to its first parameter through `partial`
                holders.update(names[:1])
    bindings = [
        (name, b.statement)
        for scope in scopes
        for name, bound in scope.bindings.items()
        for b in bound
        if not isinstance(b.node, ast.arg)
    ]
    for statement in (statement for scope in scopes for statement in scope.statements):
        match statement:  # `self.test = test`, `self.steps.append(test)`
            case ast.Assign([ast.Attribute(_, name), *_]) | ast.Expr(
                ast.Call(ast.Attribute(ast.Attribute(_, name), "append"))
            ):
                bindings.append((name, statement))
    while more := {name for name, statement in bindings if name not in holders and _may_run(statement, holders)}:
        holders |= more
    return holders


def _may_run(code: ast.AST, holders: set[str]) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) or identifier(node) in holders for node in ast.walk(code))


def _runs_at_once(use: Place, is_lazy: bool) -> bool:
    """Whether a function's body runs where it is named. That of a coroutine or generator may run anywhere later."""
    if not use.call or not is_lazy:
        return bool(use.call)
    user = use.path[-3]
    return isinstance(user, _CONSUMERS) or (isinstance(user, ast.Call) and bool(_AWAITS.search(ast.unparse(user.func))))


def _is_run_by_hand(cls: Scope) -> bool:
    """Whether the file makes instances of a TestCase itself, to run them and look at the results."""
    return has_match(cls.source, r"\.(?:failures|errors)") and any(
        use.outermost_function and (use.call or "loadTests" in identifier(getattr(use.path[-2], "func", None)))
        for use in references(cls.source, cls.symbol.rpartition(".")[2])
    )
