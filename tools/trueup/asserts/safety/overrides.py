"""Which classes `self` may be an instance of, and whether their assertions are still unittest's own."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from functools import cache, cached_property

from trueup.analysis.names import Base, External
from trueup.analysis.other_files import sources_with
from trueup.analysis.references import Place, has_match, offsets_of, place_at, references
from trueup.analysis.scopes import Binding, Scope, Source
from trueup.analysis.tool_settings import folders_around
from trueup.asserts.methods import IN_EVERY_VERSION, rests_on
from trueup.editing.edits import Declined
from trueup.engine.checker import Context
from trueup.syntax.nodes import Function, identifier

_TEST_CASES = re.compile(
    r"unittest\.(?:\w+\.)?\w*TestCase|expecttest\.TestCase|numpy\.testing\.TestCase|tornado\.testing\.Async\w*TestCase"
    r"|(?:django\.test|django\.test\.testcases|django\.contrib\.staticfiles\.testing|rest_framework\.test)\.\w*TestCase"
)
_TORCH_TEST_CASE = "torch.testing._internal.common_utils.TestCase"
_TORCH_DESCENDANTS = re.compile(
    r"torch\.(?:testing\._internal\.[\w.]+|_dynamo\.test_case|_inductor\.test_case)\.\w*TestCase"
)
_TORCH_OVERRIDES = ("assertEqual", "assertNotEqual", "assertRaises", "assertRaisesRegex", "assertLogs", "assertNoLogs")
# `precision = 1e-3`, `@toleranceOverride(...)`, and the decorators that set tolerances for each operator
_TOLERANCES = re.compile(
    r"\b_?(?:precision|rel_tol)\b\s*[=:(\"']|(?:precision|tolerance)Override|@(?:ops|modules|optims)\b"
)
_AFTER_A_BASE = re.compile(r"(?P<anywhere>\s+as\s|\.\w)|\s*[,)[\n#]")
_RENAMING = re.compile(r" +as +(\w+)")
# `.assertEqual = `, `"assertEqual"` as given to `setattr` or `patch.object`, and `.addTypeEqualityFunc`.
# There is one pattern for each first word, since `re` is many times faster on one that opens with a literal.
_REPLACEMENTS = [
    *(re.compile(rf"""({name})(?:\s*=(?!=)|["'])""") for name in (r"assert[A-Z_]\w*", r"fail\w*", "skipTest")),
    re.compile(r"""(_(?:baseAssertEqual|getAssertEqualityFunc))(?:\s*=(?!=)|["'])"""),
    *(re.compile(rf"({name})\b") for name in ("addTypeEqualityFunc", "_type_equality_funcs")),
]


def class_of_self(name: str, scope: Scope) -> Scope | None:
    """The class of the method whose first parameter a name is, if nothing else is ever bound to it."""
    bindings = scope.lookup(name)
    if len(bindings) != 1:
        return None
    (binding,) = bindings
    method, owner = binding.scope.node, binding.scope.parent
    if isinstance(binding.value, ast.Name) and binding.value.id == "self" != name:  # `test = self`, for an inner class
        return class_of_self("self", binding.scope)
    if not (isinstance(method, Function) and owner and isinstance(owner.node, ast.ClassDef)):
        return None
    if binding.node not in [*method.args.posonlyargs, *method.args.args][:1] or name == "cls":
        return None
    return None if {"staticmethod", "classmethod"} & set(map(identifier, method.decorator_list)) else owner


class Hierarchies:
    """The hierarchies of the classes in one file."""

    def __init__(self, source: Source, context: Context) -> None:
        self.source = source
        self.context = context
        self.module_name = cache(context.project.module_name)
        self._receivers: dict[tuple[str, Scope], Hierarchy | None] = {}
        self._of_classes: dict[Scope | None, Hierarchy] = {}
        self._descendants: dict[Source, dict[Base, list[Scope]]] = {}
        self._replacements: dict[Source, dict[str, set[Scope | None]]] = {}

    def of_class(self, cls: Scope | None) -> Hierarchy:
        if cls not in self._of_classes:
            self._of_classes[cls] = Hierarchy(self, cls)
        return self._of_classes[cls]

    def of_receiver(self, receiver: ast.expr, scope: Scope) -> Hierarchy | None:
        """The hierarchy of the object on which a method is called, where that can be told."""
        if not isinstance(receiver, ast.Name):
            return None
        if (receiver.id, scope) not in self._receivers:
            self._receivers[receiver.id, scope] = self._of_name(receiver.id, scope)
        return self._receivers[receiver.id, scope]

    def _of_name(self, name: str, scope: Scope) -> Hierarchy | None:
        if cls := class_of_self(name, scope):
            return self.of_class(cls)
        bindings = scope.lookup(name)
        if len(bindings) == 1 and isinstance(made := bindings[0].value, ast.Call):
            is_plain = self.context.names.qualified(made.func, bindings[0].scope) == "unittest.TestCase"
            return self.of_class(None) if is_plain else None
        return None

    def descendants(self, base: Base, source: Source) -> list[Scope]:
        """The classes in a file that derive from a base. For None, those with one that is computed at run time."""
        if source not in self._descendants:
            found = self._descendants[source] = {}
            for cls in source.scope.definitions():
                for ancestor in self.context.names.mro(cls)[1:] if isinstance(cls.node, ast.ClassDef) else ():
                    found.setdefault(ancestor, []).append(cls)
        return self._descendants[source].get(base, [])

    def replacements(self, source: Source) -> dict[str, set[Scope | None]]:
        """The attributes that a file assigns or patches at run time, with the class if it is done to `self`."""
        if source not in self._replacements:
            found = self._replacements[source] = {}
            for match in _possible_replacements(source.text):
                place = place_at(source, match.start())
                name = "_type_equality_funcs" if match[1] == "addTypeEqualityFunc" else match[1]
                if target := _replaced_on(place, match[1]):
                    owner = class_of_self(target.id, place.scope) if isinstance(target, ast.Name) else None
                    found.setdefault(name, set()).add(owner)
        return self._replacements[source]

    @cached_property
    def patching_files(self) -> list[Source]:
        """The files that run before a test and may patch its class from outside."""
        project = self.context.project
        paths = [folder / name for folder in folders_around(project) for name in ("conftest.py", "__init__.py")]
        patching = (path for path in paths if any(_possible_replacements(project.text(path) or "")))
        return list(filter(None, map(project.load, patching)))

    @cached_property
    def registering_files(self) -> list[Source]:
        return list(sources_with(self.context.project, "addTypeEqualityFunc"))


def _possible_replacements(text: str) -> Iterator[re.Match[str]]:
    matches = (match for pattern in _REPLACEMENTS for match in pattern.finditer(text))
    return (match for match in matches if text.endswith((".", '"', "'"), 0, match.start()))


def _replaced_on(place: Place, name: str) -> ast.expr | None:
    """The object on which the attribute or string at a place sets a method."""
    target: ast.expr | None = None
    match place.path[-2:]:
        case [_, ast.Attribute(value, attr)] if attr == name:
            target = value
        case [ast.Call(function, [first, *_]), ast.Constant(value)] if value == name:
            target = first if identifier(function) in ("setattr", "object") else None
        case [ast.Dict() | ast.Subscript(ctx=ast.Store()), ast.Constant(value) as key] if value == name:
            target = key
    # All sorts of objects have a flag or key named `fail`.
    return target if name != "fail" or re.fullmatch(r"self|cls|[A-Z]\w*", identifier(target)) else None


class Hierarchy:
    """A class with its bases, its visible subclasses and their other bases. Without a class: a plain TestCase."""

    def __init__(self, hierarchies: Hierarchies, cls: Scope | None) -> None:
        self._hierarchies = hierarchies
        self._names = hierarchies.context.names
        self._project = hierarchies.context.project
        self._options = hierarchies.context.options
        self._cls = cls
        self._reasons: dict[str, str] = {}
        self._standard: set[str] = set()

    @cached_property
    def _ancestry(self) -> list[Base]:
        return self._names.mro(self._cls) if self._cls else [External("unittest.TestCase")]

    @cached_property
    def _orders(self) -> list[list[Base]]:
        """The method resolution order of each class that `self` may be an instance of."""
        return [self._ancestry, *map(self._names.mro, self._subclasses())]

    @cached_property
    def _members(self) -> list[Base]:
        return list(dict.fromkeys(base for order in self._orders for base in order))

    def _subclasses(self) -> Iterator[Scope]:
        """The subclasses, and the classes that borrow a method as in `test_x = Other.test_x`."""
        cls = self._cls
        if not cls:
            return
        assert isinstance(cls.node, ast.ClassDef)
        sources, words = [cls.source], [(cls.node.name, cls.source)]
        for source in sources:  # both lists grow
            if source is not cls.source or len(offsets_of(source, cls.node.name)) > 1:
                for other in self._hierarchies.descendants(cls, source):
                    yield other
                    words.append((other.symbol.rpartition(".")[2], source))
                yield from self._borrowers(source, cls)
                words += [(alias, source) for alias in _aliases(source, cls.node.name)]
            while words:
                sources += [user for user in self._users(*words.pop()) if user not in sources]

    def _users(self, name: str, home: Source) -> Iterator[Source]:
        """The files that may derive from a class, or borrow its methods."""
        for path in self._project.mentions(name):
            text = self._project.text(path) or ""
            imports = any(word in text for word in (home.path.stem, home.path.parent.name, "from .", "import *"))
            if imports and _may_derive(text, name) and (source := self._project.load(path)):
                yield source

    def _borrowers(self, source: Source, cls: Scope) -> Iterator[Scope]:
        for place in references(source, cls.symbol.rpartition(".")[2]):
            lent = cls.bindings.get(identifier(place.path[-2]), [])
            if any(isinstance(binding.node, Function) for binding in lent):
                yield from filter(None, [place.scope.enclosing_class])

    def _dotted(self, base: Base) -> str:
        if isinstance(base, Scope):
            return f"{self._hierarchies.module_name(base.source)}.{base.symbol}"
        return base.name if base else ""

    def _is_torch(self, base: Base) -> bool:
        return self._dotted(base) in (_TORCH_TEST_CASE, *self._options["torch-test-cases"])

    def _is_test_case(self, base: Base) -> bool:
        name = self._dotted(base)
        known = _TEST_CASES.fullmatch(name) or _TORCH_DESCENDANTS.fullmatch(name)
        return bool(known) or name in self._options["test-cases"] or self._is_torch(base)

    @cached_property
    def is_test_case(self) -> bool:
        """Whether the class itself is known to derive from TestCase."""
        return any(map(self._is_test_case, self._ancestry))

    @cached_property
    def looks_like_test_case(self) -> bool:
        """Whether a base from another package is at least named like one."""
        return self.is_test_case or any(isinstance(b, External) and "TestCase" in b.name for b in self._ancestry)

    @cached_property
    def has_test_case(self) -> bool:
        """Whether the class or one of its subclasses derives from TestCase."""
        return self.is_test_case or any(map(self._is_test_case, self._members))

    @property
    def may_be_test_case(self) -> bool:
        return self.looks_like_test_case or self.has_test_case

    @cached_property
    def sources(self) -> list[Source]:
        return list(
            dict.fromkeys([self._hierarchies.source, *(b.source for b in self._members if isinstance(b, Scope))])
        )

    def defines(self, name: str) -> bool:
        """Whether the class has its own idea of a name, so that a use of it is none of unittest's."""
        return any(isinstance(base, Scope) and _at_run_time(base, name) for base in self._ancestry)

    def has_exact_torch_comparison(self) -> bool:
        """Whether `assertEqual` is PyTorch's, and no `precision` or `rel_tol` can widen the tolerances it is given."""
        root = next(filter(self._is_torch, self._ancestry), None)
        if not root:
            return False
        above = self._names.mro(root) if isinstance(root, Scope) else [root]
        for base in self._members:
            if isinstance(base, Scope) and base not in above:
                overrides = "assertEqual" in base.bindings or "assertNotEqual" in base.bindings
                if overrides or has_match(base.source, _TOLERANCES):
                    return False
            elif base not in above and not (isinstance(base, External) and _is_standard(base.name)):
                return False
        return not self._replaced("assertEqual")

    def require_standard(self, *methods: str) -> None:
        """Make sure that each method, and whatever it calls, is unittest's own."""
        for method in methods:
            if method not in self._standard:
                self.require_unchanged(*rests_on(method))
                self._standard.add(method)

    def require_unchanged(self, *names: str) -> None:
        for name in names:
            if name not in self._reasons:
                self._reasons[name] = self._overridden(name) or self._replaced(name) or self._unknown
            if self._reasons[name]:
                raise Declined(self._reasons[name])

    def _overridden(self, name: str) -> str:
        """Who overrides a name, as the reason to decline, or nothing."""
        for base in self._members:
            if isinstance(base, Scope) and (name in base.bindings or "__getattribute__" in base.bindings):
                if "__getattribute__" in base.bindings or self._takes_effect(base, name):
                    return f"`{base.symbol}` overrides `{name}`"
            elif name in _TORCH_OVERRIDES and (
                self._is_torch(base) or _TORCH_DESCENDANTS.fullmatch(self._dotted(base))
            ):
                return f"PyTorch's TestCase has its own `{name}`"
        source = self._hierarchies.source
        may_be_bound = has_match(source, rf"{name}(?<![.\w]{name})\b")
        for other in self._hierarchies.descendants(None, source) if may_be_bound else ():
            if name in other.bindings:
                return f"`{other.symbol}` overrides `{name}`, and may be a subclass"
        return ""

    def _takes_effect(self, owner: Scope, name: str) -> bool:
        """Whether what a class binds to a name can be found in place of TestCase's own."""
        bindings = _at_run_time(owner, name)
        if not bindings or (name == "failureException" and _all_assertion_errors(bindings)):
            return False
        orders = [order for order in self._orders if owner in order]
        if name not in IN_EVERY_VERSION or not any(any(map(self._is_test_case, order)) for order in orders):
            return True
        for order in orders:  # in `class A(TestCase, Mixin)`, TestCase comes first and the mixin's stub never runs
            if any(map(self._is_test_case, order)):
                behind = order[order.index(owner) :]
                if any(base is None or self._is_test_case(base) for base in behind):
                    return True
            elif not all(map(_is_stub, bindings)) or not self._is_only_a_mixin(order[0]):
                return True
        return False

    def _is_only_a_mixin(self, cls: Base) -> bool:
        is_collected = isinstance(cls, Scope) and cls.symbol.startswith("Test")
        return not is_collected and any(cls in order and any(map(self._is_test_case, order)) for order in self._orders)

    @cached_property
    def _has_only_plain_choices(self) -> bool:
        """Whether each base that cannot be traced is one like `TestCase if TYPE_CHECKING else object`."""
        untraced = [
            self._names.resolve_one(*choice)
            for cls in self._members
            if isinstance(cls, Scope) and isinstance(cls.node, ast.ClassDef) and cls.parent
            for node in (base.value if isinstance(base, ast.Subscript) else base for base in cls.node.bases)
            if not _is_class(self._names.resolve_one(node, cls.parent))
            for choice in _choices(node, cls.parent)
        ]
        plain = (External("builtins.object"), External("unittest.TestCase"))
        return bool(untraced) and all(target in plain for target in untraced)

    def _replaced(self, name: str) -> str:
        """Who patches a name at run time, as the reason to decline, or nothing."""
        registry = name == "_type_equality_funcs"
        for source in [*self._patching_sources, *(self._hierarchies.registering_files if registry else ())]:
            owners = self._hierarchies.replacements(source).get(name, ())
            if any(owner is None or owner in self._members for owner in owners):
                what = "calls `addTypeEqualityFunc`" if registry else f"replaces `{name}` at run time"
                return f"{source.path.name} {what}"
        return ""

    @cached_property
    def _patching_sources(self) -> list[Source]:
        """The files that may patch these classes: their own, `conftest.py`, and those of decorators and metaclasses."""
        sources = [*self.sources, *self._hierarchies.patching_files]
        for base in self._members:
            if isinstance(base, Scope) and isinstance(base.node, ast.ClassDef) and base.parent:
                for node in [*base.node.decorator_list, *(keyword.value for keyword in base.node.keywords)]:
                    target = self._names.resolve_one(node.func if isinstance(node, ast.Call) else node, base.parent)
                    sources += [target.scope.source] if isinstance(target, Binding) else []
        return list(dict.fromkeys(sources))

    @cached_property
    def _unknown(self) -> str:
        """Why it cannot be told where the methods come from, or nothing."""
        for base in self._members:
            if base is None and not self._has_only_plain_choices:
                return "a base of the class, or of a subclass, cannot be traced, and may override the method"
            if isinstance(base, External) and not self._is_test_case(base) and not _is_standard(base.name):
                return f"`{base.name}` may override the method; if it does not, list it in the setting `test-cases`"
        if self._cls and not self.has_test_case:
            if self.defines("__getattr__"):
                return f"`{self._cls.symbol}` is no TestCase, and gets the method from `__getattr__`"
            if re.fullmatch(r"Test(?!.*(?:Mixin|Base)).*", self._cls.symbol) and self._members == self._ancestry:
                return f"`{self._cls.symbol}` is no TestCase and has no subclass, so the method does not exist"
        return ""


def _may_derive(text: str, name: str) -> bool:
    """Whether a text has `class A(Base)`, `Base as B`, `Base.test_x`, or `Base,` on a line of its own."""
    start = -1
    while (start := text.find(name, start + 1)) >= 0:
        if after := _AFTER_A_BASE.match(text, start + len(name)):
            before = text[text.rfind("\n", 0, start) + 1 : start].rstrip()
            if after["anywhere"] or not before or before[-1] in "(,=.":
                return True
    return False


def _aliases(source: Source, name: str) -> list[str]:
    matches = (_RENAMING.match(source.text, offset + len(name)) for offset in offsets_of(source, name))
    return [match[1] for match in matches if match]


def _is_standard(name: str) -> bool:
    return name.partition(".")[0] in sys.stdlib_module_names


def _choices(node: ast.expr, scope: Scope) -> list[tuple[ast.expr, Scope]]:
    """The values that a base is given by plain assignments or a conditional expression, or else the base itself."""
    bindings = scope.lookup(node.id) if isinstance(node, ast.Name) else []
    values = [(binding.value, binding.scope) for binding in bindings if binding.value]
    if not values or len(values) < len(bindings):
        values = [(node, scope)]
    return [
        (choice, home)
        for value, home in values
        for choice in ([value.body, value.orelse] if isinstance(value, ast.IfExp) else [value])
    ]


def _is_class(target: object) -> bool:
    return isinstance(target, External) or (isinstance(target, Binding) and isinstance(target.node, ast.ClassDef))


def _at_run_time(cls: Scope, name: str) -> list[Binding]:
    """The bindings of a name in a class, without those that only a type checker sees."""
    tests = (node for node in cls.statements if isinstance(node, ast.If) and identifier(node.test) == "TYPE_CHECKING")
    bindings = cls.bindings.get(name, [])
    unseen = [statement for test in tests for statement in test.body] if bindings else []
    return [binding for binding in bindings if binding.statement not in unseen]


def _is_stub(binding: Binding) -> bool:
    return isinstance(binding.node, Function) and all(
        isinstance(statement, ast.Pass | ast.Raise)
        or (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
        for statement in binding.node.body
    )


def _all_assertion_errors(bindings: list[Binding]) -> bool:
    return bool(bindings) and all(identifier(binding.value) == "AssertionError" for binding in bindings)
