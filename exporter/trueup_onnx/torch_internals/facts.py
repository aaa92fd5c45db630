"""What a `ShapeEnv` knows about the sizes, and how to change that for one side of a branch."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import sympy
from torch._guards import ShapeGuard
from torch.fx.experimental.sym_node import SymNode, wrap_node
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges

from trueup_onnx.torch_internals.shapes import Expression, ShapeEnv

_TABLES = ("axioms", "divisible", "size_like", "deferred_runtime_asserts")
_BY_SYMBOL = ("var_to_range", "replacements", "backed_var_to_val")
QUESTIONS = ("guard_bool", "guard_int", "guard_float", "expect_true")
"""The methods through which Python and C++ ask for the value of a symbolic number, or require that it be true."""


class Facts:
    def __init__(self, environment: ShapeEnv) -> None:
        self.environment = environment
        self._env: Any = environment
        self._moved: dict[tuple[Expression, type], Any] = {}
        self.have_moved = False
        """Whether the hints have ever been other than the example's."""

    @property
    def hints(self) -> Mapping[Expression, Expression]:
        """The sizes by which operators answer their own tests. Numbers read from tensors have none."""
        return self._env.backed_var_to_val  # type: ignore[no-any-return]

    @property
    def replacements(self) -> dict[Expression, Expression]:
        return {symbol: self._env.replace(symbol) for symbol in list(self._env.replacements)}

    def symbols(self) -> set[Expression]:
        return set(self._env.var_to_range)

    def value(self, expression: Expression) -> Expression | None:
        """The number or truth value, if the facts decide it."""
        if not expression.free_symbols:
            return expression
        found = self._env.axioms.get(expression)
        if found is None and isinstance(expression, sympy.And | sympy.Or | sympy.Not):  # PyTorch fails on some
            found = expression.func(*(x if (known := self.value(x)) is None else known for x in expression.args))
        found = self._env._maybe_evaluate_static(expression) if found is None else found
        return None if found is None or found.free_symbols else found

    def bounds(self, expression: Expression) -> tuple[float, float]:
        found = self._env.bound_sympy(expression)
        lower = -math.inf if found.lower in (-int_oo, -sympy.oo) else int(found.lower)
        return lower, math.inf if found.upper in (int_oo, sympy.oo) else int(found.upper)

    def add(self, fact: Expression, *, narrow: bool) -> None:
        """Take a relation to be true. With `narrow` it also shapes ranges and sizes; the hints must then satisfy it."""
        env = self._env
        if narrow:
            env.size_like -= fact.free_symbols  # or PyTorch would not narrow a size from data to 0 or 1
            env._maybe_guard_rel(fact)
            env.guards.append(ShapeGuard(fact, env._get_sloc(), False))
            env.axioms.update(dict(env.get_implications(env.simplify(fact))))
        env.axioms[fact] = sympy.true
        self._changed()

    def deny(self, test: Expression) -> None:
        """Take this very test to be false, and conclude nothing from that, as is right if it may compare a NaN."""
        self._env.axioms[test] = sympy.false
        self._changed()

    def move(self, hints: Mapping[Expression, int]) -> None:
        self._env.backed_var_to_val.update({symbol: sympy.Integer(size) for symbol, size in hints.items()})
        self.have_moved = True
        self._changed()

    def new_number(self, kind: type, lower: float = -math.inf, upper: float = math.inf) -> Any:
        env = self._env
        with env.ignore_fresh_unbacked_symbols():
            if kind is not int:
                return env.create_unbacked_symbool() if kind is bool else env.create_unbacked_symfloat()
            number = env.create_unbacked_symint()
        limits = -int_oo if lower == -math.inf else int(lower), int_oo if upper == math.inf else int(upper)
        env.var_to_range[number.node.expr] = ValueRanges(*limits)
        return number

    def save(self) -> Callable[[], None]:
        """Returns a function that forgets what has been learnt since now about the symbols that exist now."""
        env, symbols, guards = self._env, self.symbols(), len(self._env.guards)
        copies = {name: getattr(env, name).copy() for name in (*_TABLES, *_BY_SYMBOL)}

        def restore() -> None:
            for name, copy in copies.items():
                table = getattr(env, name)
                newer = {key: table[key] for key in table.keys() - symbols} if name in _BY_SYMBOL else ()
                table.clear()
                table.update(copy)
                table.update(newer)
            del env.guards[guards:]
            env.pending_fresh_unbacked_symbols.clear()
            self._changed()

        return restore

    def _changed(self) -> None:
        env = self._env
        self._moved.clear()
        env._version_counter += 1
        env._replacements_version_counter += 1
        env._prev_cache_key = env._get_key()
        getattr(env, "fake_tensor_cache", {}).clear()
        for cached in _CACHED:
            cached.cache_clear()

    @contextlib.contextmanager
    def intercepting(self, answer: Callable[[str, Any, Callable[[], Any]], Any]) -> Iterator[None]:
        """Have `answer(question, number, usual_answer)` handle the `QUESTIONS`, and make hints follow `move`."""
        originals = {name: vars(SymNode)[name] for name in (*QUESTIONS, "hint")}

        def asking(name: str) -> Callable[..., Any]:
            def ask(node: Any, *place: Any) -> Any:
                if node.shape_env is not self._env or not node.expr.free_symbols:
                    return originals[name](node, *place)
                return answer(name, wrap_node(node), lambda: originals[name](node, *place))

            return ask

        def hint(node: Any) -> Any:
            if self.have_moved and node._hint is not None and node.shape_env is self._env:
                key = node.expr, node.pytype
                if key not in self._moved:
                    try:
                        self._moved[key] = node.pytype(node.expr.xreplace(self.hints))
                    except (ZeroDivisionError, TypeError):
                        self._moved[key] = node._hint
                return self._moved[key]
            return node._hint

        try:
            for name in QUESTIONS:
                setattr(SymNode, name, asking(name))
            SymNode.hint = property(hint)  # type: ignore[assignment, method-assign]
            yield
        finally:
            for name, original in originals.items():
                setattr(SymNode, name, original)


# These caches assume that facts are never taken back.
_CACHED: list[Any] = [method for method in vars(ShapeEnv).values() if hasattr(method, "cache_clear")]
_CACHED = [method for method in _CACHED if method.__name__ != "get_implications"]
