"""Whether tests visibly depend on their order. unittest sorts them by name, and pytest runs them as defined."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from trueup.analysis.scopes import Binding, Scope
from trueup.asserts.rules.drop_testcase.collection import tests_of
from trueup.asserts.rules.drop_testcase.hierarchy import WholeHierarchy
from trueup.asserts.rules.drop_testcase.members import Member, nodes_seeing, receiver_of, words
from trueup.syntax.nodes import Function, has_decorator, identifier, keyword_value, last_name

_RESETTERS = ("clear", "reset", "reset_mock", "cache_clear", "rollback")
_MUTATORS = set(_RESETTERS) | words(
    "append appendleft extend insert pop popleft popitem remove discard add update setdefault sort reverse put "
    "write seek read readline send execute __next__"
)
_WRITERS = ("write_text", "write_bytes", "touch", "mkdir", "makedirs")
_CONTAINERS = re.compile(r"[A-Z].*|list|dict|set|bytearray|deque|defaultdict|iter|count|cycle|open|connect")
_RANDOM_GENERATORS = ("Random", "RandomState", "default_rng")
_SEEDS_AT_IMPORT = re.compile(r"\n([\w.]+)\.seed\(")
_DISPLAYS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp)
# In a method of the shared object's class: `self.n += 1`, `self.items[key] = value` or `self.items.append(`
_CHANGES_SELF = re.compile(
    rf"\bself\.[\w.]+(?:\[.*\])? *[-+*|]?=(?!=)|\bself\.[\w.]+\.(?:{'|'.join(sorted(_MUTATORS))})\("
)


class _State(NamedTuple):
    """An attribute of the class, a module's variable or a file."""

    name: str
    module: Scope | None = None
    is_file: bool = False

    @property
    def namespace(self) -> _State:
        """The `__dict__` of the class or imported module that holds it."""
        owner, dot, _ = self.name.rpartition(".")
        return self._replace(name=f"{owner}{dot}__dict__")


class _Effects:
    """What a function does to things that may outlive a test."""

    def __init__(self) -> None:
        self.touches: set[_State] = set()
        self.changes: set[_State] = set()
        self.resets: set[_State] = set()
        self.probes: set[_State] = set()
        """Attributes of which it asks whether they exist."""
        self.creates: set[_State] = set()
        """Files."""
        self.own: set[_State] = set()
        """Attributes that it sets on the instance, which hide those of the class."""
        self.calls: set[tuple[_State, str, bool]] = set()
        """Methods that it calls on them, and whether only for their effect."""
        self.imported_calls: set[tuple[ast.Call, Scope, bool]] = set()
        """Calls of what the module imports, and whether only for an effect that the function does not undo."""
        self.class_values: dict[_State, ast.expr | None] = {}

    def seeded(self) -> set[_State]:
        """The random generators that it seeds, such as `random` and `np.random`."""
        return {state for state, method, _ in self.calls if method == "seed"}

    def update(self, other: _Effects) -> None:
        for name, value in vars(other).items():
            getattr(self, name).update(value)


def require_no_order_dependence(hierarchy: WholeHierarchy) -> None:
    for case in hierarchy.test_cases:
        defined = list(tests_of(hierarchy, case))
        if defined != sorted(defined):
            _Class(hierarchy, case).require_independent(defined)


class _Class:
    def __init__(self, hierarchy: WholeHierarchy, case: Member) -> None:
        self.hierarchy = hierarchy
        self.case = case
        self.class_hook = self._effects(["setUpClass"])
        self.hooks = self._effects(["setUp", "tearDown"])

    def require_independent(self, defined: list[str]) -> None:
        effects = {name: self._effects([name]) for name in defined}
        self._add_imported_state(effects)
        self._add_unnamed_changes(effects)
        rank = {name: index for index, name in enumerate(defined)}
        users: dict[_State, list[str]] = {}
        for name, effect in effects.items():
            for state in (effect.touches - effect.own) | self.hooks.probes:
                users.setdefault(state, []).append(name)
        class_level = {state for effect in (self.hooks, *effects.values()) for state in effect.class_values}
        by_hooks = self._changed_by(self.hooks, class_level)
        # What only `tearDown` sets is missing in whichever test comes first.
        probed = {state for effect in (self.hooks, *effects.values()) for state in effect.probes}
        left_behind = {state for state in by_hooks if not probed.isdisjoint([state, state.namespace])}
        renewed = (self.hooks.resets - left_behind) | self._effects(["setUp"]).resets | self.hooks.creates
        for name, effect in effects.items():
            changed = self._changed_by(effect, class_level) | by_hooks
            created = effect.creates - effect.own - self.hooks.own
            for state in sorted((changed | created) - renewed, key=lambda one: one.name):
                for other in (*users.get(state, ()), *users.get(state.namespace, ())):
                    swaps = (name < other) != (rank[name] < rank[other])
                    if swaps and (state in changed or state not in effects[other].creates):
                        first, second = sorted([name, other])
                        raise self.case.declined(
                            f"shares `{state.name}` between `{first}` and `{second}`, whose order would change"
                        )

    def _add_imported_state(self, effects: dict[str, _Effects]) -> None:
        """`register(1)` in one test changes a variable of another module, which `count()` reads in the next."""
        changes = {name: self._changed_by(self._imported(effect, True), set()) for name, effect in effects.items()}
        if any(changes.values()):
            prepared = self._imported(self.hooks, False).touches
            for name, effect in effects.items():
                effect.changes |= changes[name] - prepared
                effect.touches |= self._imported(effect, False).touches

    def _add_unnamed_changes(self, effects: dict[str, _Effects]) -> None:
        """A test may move on a generator that was seeded once, or call a mock of the class, and not assign to it."""
        module, text = self.case.source.scope, self.case.source.text
        seeded = self.class_hook.seeded() | {_State(name, module) for name in _SEEDS_AT_IMPORT.findall(text)}
        seeded = seeded.union(*(_effects_of(module, hook).seeded() for hook in module.functions.get("setUpModule", ())))
        mocks = {state for state, value in self.class_hook.class_values.items() if _starts_patch(value)}
        for effect in effects.values():
            names = [state.name for state in effect.touches if state.module]
            unseeded = seeded - self.hooks.seeded() - effect.seeded()
            drawn = {generator for generator in unseeded if any(name.startswith(generator.name) for name in names)}
            effect.touches |= drawn
            effect.changes |= drawn | mocks

    def _imported(self, effects: _Effects, only_for_effect: bool) -> _Effects:
        """The effects of the project's functions that some code imports and calls."""
        total = _Effects()
        for call, scope, is_for_effect in effects.imported_calls:
            if is_for_effect or not only_for_effect:
                target = self.hierarchy.names.resolve_one(call.func, scope)
                if isinstance(target, Binding) and isinstance(target.node, Function) and not target.scope.parent:
                    total.update(_effects_of(target.scope, target.node))
        return total

    def _effects(self, names: Iterable[str]) -> _Effects:
        """Those of some methods, and of the methods and the module's functions that they use."""
        total, waiting = _Effects(), [_State(name) for name in names]
        seen = set(waiting)
        for state in waiting:  # grows
            owners = [state.module] if state.module else [member.scope for member in self.hierarchy.order(self.case)]
            for owner in () if state.is_file else owners:
                for function in owner.functions.get(state.name, ()):
                    total.update(effects := _effects_of(owner, function))
                    waiting += effects.touches - seen
                    seen |= effects.touches
        return total

    def _changed_by(self, effects: _Effects, class_level: set[_State]) -> set[_State]:
        changed = effects.changes | {state for state, *call in effects.calls if self._may_change(state, *call)}  # type: ignore[arg-type]
        return {
            state
            for state in changed - effects.own - self.hooks.own
            if state.module or state in class_level or self._values(state)
        }

    def _values(self, state: _State) -> list[tuple[ast.expr | None, Scope]]:
        """What the module or the class binds to a name."""
        if state in self.class_hook.class_values:
            return [(self.class_hook.class_values[state], self.case.source.scope)]
        definer = None if state.module else self.hierarchy.definer(self.case, state.name)
        owner = definer.scope if definer else state.module
        return [(one.value, one.scope) for one in owner.bindings.get(state.name, ())] if owner else []

    def _may_change(self, state: _State, method: str, is_for_effect: bool) -> bool:
        if "." in state.name:  # `sys.path.append(...)`
            return method in _MUTATORS and not state.name.endswith((".stdout", ".stderr"))
        values = self._values(state)
        if state.module:
            targets = self.hierarchy.names.resolve(ast.Name(state.name), state.module.deferred())
            values = [(target.value, target.scope) for target in targets if isinstance(target, Binding)]
        for value, scope in values:
            if (isinstance(value, _DISPLAYS) and method in _MUTATORS) or last_name(value) in _RANDOM_GENERATORS:
                return True
            is_object = _CONTAINERS.fullmatch(last_name(value)) or state in self.class_hook.class_values
            is_mutating = method in _MUTATORS or is_for_effect
            if isinstance(value, ast.Call) and is_object and (is_mutating or self._changes_self(value, scope, method)):
                return True
        return False

    def _changes_self(self, made: ast.Call, scope: Scope, method: str) -> bool:
        names = self.hierarchy.names
        found = names.attribute(names.resolve_one(made.func, scope.deferred()), method)
        return any(
            isinstance(one, Binding)
            and isinstance(one.node, Function)
            and _CHANGES_SELF.search(one.scope.source.segment(one.node))
            for one in found
        )


def _effects_of(owner: Scope, function: Function) -> _Effects:
    return owner.source.once((_Effects, function), lambda: _Reader(owner.child(function)).read())


def _starts_patch(value: ast.expr | None) -> bool:
    return isinstance(value, ast.Call) and (last_name(value) == "start" or "patch" in ast.unparse(value))


def _as_attribute(node: ast.expr) -> ast.Attribute | None:
    """`a.b` for `hasattr(a, "b")` and the like. `a.__dict__` stands for any attribute, as in `dir(a)`."""
    match node:
        case ast.Call(ast.Name("hasattr" | "getattr" | "setattr" | "delattr"), [owner, ast.Constant(str(name)), *_]):
            return ast.Attribute(owner, name)
        case ast.Call(ast.Name("hasattr" | "getattr" | "dir" | "vars"), [owner, *_]):
            return ast.Attribute(owner, "__dict__")
    return None


def _fails(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assert(ast.Constant()) | ast.Raise() | ast.Expr(ast.Call(ast.Attribute(attr="fail"))):
            return True
    return False


class _Reader:
    def __init__(self, scope: Scope) -> None:
        assert isinstance(scope.node, Function) and scope.parent
        self.scope = scope
        self.function = scope.node
        self.receiver = receiver_of(scope.node) if scope.parent.parent else ""
        self.nodes = Member.of(scope.parent).nodes[scope.node] if scope.parent.parent else nodes_seeing(scope.node, "")
        self.effects = _Effects()

    @cached_property
    def _cleans_up(self) -> bool:
        return bool(re.search(r"finally:|addCleanup", self.scope.source.segment(self.function)))

    def read(self) -> _Effects:
        effects = self.effects
        for_effect: set[ast.AST] = set()
        expected_to_raise: set[ast.AST] = set()  # and so to change nothing
        restored: set[_State] = set()
        in_module = self.scope.source.scope.bindings
        for node in self.nodes:
            match node:
                case ast.Name(name):
                    if name in in_module and (found := self._state(node)):
                        effects.touches.add(found[0])
                case ast.Constant(text):
                    if isinstance(text, str):
                        effects.touches.add(_State(text, is_file=True))
                case ast.Attribute():
                    if found := self._state(node):
                        effects.touches.add(found[0])
                case ast.Call():
                    self._call(node, node in for_effect)
                case ast.expr():
                    pass
                case ast.With(items, body) if any(last_name(item.context_expr) == "raises" for item in items):
                    expected_to_raise.add(body[-1])
                case ast.Try(body, _, otherwise, final):
                    expected_to_raise.update(body[-1:] if otherwise and _fails(otherwise[0]) else ())
                    restored |= self._targets(final)
                case _ if node in expected_to_raise:
                    pass
                case ast.Expr(value):
                    for_effect.add(value)
                case ast.Assign(targets, value):
                    for target in targets:
                        self._store(target, value)
                case ast.AnnAssign(target, _, value):
                    self._store(target, value)
                case ast.Delete(targets):
                    for target in targets:
                        self._store(target, None)
                case ast.AugAssign(target, _, value) if found := self._state(target):
                    state, depth, is_on_class = found
                    if depth or is_on_class or state.module or not isinstance(value, ast.Constant):
                        effects.changes.add(state)
        effects.changes -= restored
        return effects

    def _targets(self, block: list[ast.stmt]) -> set[_State]:
        """What a `finally` block puts back, as in `sys.argv = saved` or `del registry[name]`."""
        targets = (target for one in block if isinstance(one, ast.Assign | ast.Delete) for target in one.targets)
        return {found[0] for target in targets if (found := self._state(target))}

    def _store(self, target: ast.expr, value: ast.expr | None) -> None:
        for element in target.elts if isinstance(target, ast.Tuple | ast.List) else ():
            self._store(element, None)
        is_local = isinstance(target, ast.Name) and self.scope.owner(target.id).parent
        if is_local or not (found := self._state(target)):
            return
        state, depth, is_on_class = found
        if not depth and not is_on_class and not state.module:
            self.effects.own.add(state)
            return
        self.effects.changes.add(state)
        is_whole = not depth or (isinstance(target, ast.Subscript) and isinstance(target.slice, ast.Slice))
        parts = (part for part in (ast.walk(value) if value else ()) if isinstance(part, ast.expr))
        if is_whole and not any(self._state(part) == found for part in parts):
            self.effects.resets.add(state)
        if not depth and is_on_class:
            self.effects.class_values[state] = value

    def _call(self, call: ast.Call, is_for_effect: bool) -> None:
        name, effects = last_name(call), self.effects
        subject = call.func.value if isinstance(call.func, ast.Attribute) else None
        bindings = self.scope.source.scope.bindings.get(identifier(subject or call.func))
        if bindings and isinstance(bindings[0].node, ast.alias):
            effects.imported_calls.add((call, self.scope, is_for_effect and not self._cleans_up))
        mode = (keyword_value(call, "mode") or next(iter(call.args[1:]), None)) if name == "open" else None
        if name in _WRITERS or (isinstance(mode, ast.Constant) and set("wax") & set(str(mode.value))):
            path = (
                subject if subject and name != "open" and identifier(subject) != "os" else next(iter(call.args), None)
            )
            path = path.args[0] if isinstance(path, ast.Call) and path.args else path
            while isinstance(path, ast.BinOp):  # `folder / name`
                path = path.left
            if isinstance(path, ast.Constant):
                effects.creates.add(_State(str(path.value), is_file=True))
            elif path and (found := self._state(path)):
                effects.creates.add(found[0])
        elif name in ("setattr", "delattr") and (attribute := _as_attribute(call)):
            self._store(attribute, next(iter(call.args[2:]), None))
        elif _as_attribute(call) and (found := self._state(call)):
            effects.touches.add(found[0])
            effects.probes.add(found[0])
        elif name in ("next", "setattr") and not subject and call.args and (found := self._state(call.args[0])):
            effects.changes.add(found[0])
        elif subject and (found := self._state(subject)) and not name.startswith("assert"):
            effects.calls.add((found[0], name, is_for_effect))
            effects.resets.update([found[0]] if name in _RESETTERS else [])

    def _state(self, node: ast.expr, hops: int = 0) -> tuple[_State, int, bool] | None:
        """What `self.a.b[0]` starts from, how many steps follow, and whether it is taken from the class."""
        steps: list[str] = []
        while isinstance(node := _as_attribute(node) or node, ast.Attribute | ast.Subscript):
            steps.insert(0, identifier(node))
            node = node.value
        if isinstance(node, ast.Call) and identifier(node.func) == "type" and node.args:
            steps, node = ["__class__", *steps], node.args[0]
        elif isinstance(node, ast.Call) and identifier(node.func) == "super":
            node = ast.Name(self.receiver)
        if not isinstance(node, ast.Name):
            return None
        module, bindings = self.scope.source.scope, self.scope.lookup(node.id)
        if node.id == self.receiver:
            is_on_class = steps[:1] == ["__class__"] or has_decorator(self.function, "classmethod")
            steps = steps[1:] if steps[:1] == ["__class__"] else steps
            return (_State(steps[0]), len(steps) - 1, is_on_class) if steps else None
        if not bindings:
            return None
        if self.scope.owner(node.id) is not module and not isinstance(
            bindings[0].node, ast.alias
        ):  # `seen = self.seen`
            value = bindings[0].value if len(bindings) == 1 and hops < 3 else None
            found = self._state(value, hops + 1) if isinstance(value, ast.Name | ast.Attribute) else None
            return (found[0], found[1] + max(len(steps), 1), found[2]) if found else None
        if isinstance(bindings[0].node, ast.ClassDef):
            return (_State(steps[0]), len(steps) - 1, True) if steps else None
        if isinstance(bindings[0].node, ast.alias) and steps and steps[0]:
            return _State(f"{node.id}.{steps[0]}", module), len(steps) - 1, False
        return _State(node.id, module), len(steps), False
