"""The classes that must change together: those joined by inheritance, in any file of the project."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from pathlib import Path

from trueup.analysis.names import Base, External, Names, Target
from trueup.analysis.other_files import module_word
from trueup.analysis.references import Place, offsets_of, place_at, references
from trueup.analysis.scopes import Binding, Scope, Source
from trueup.asserts.project_settings import PytestConfig
from trueup.asserts.rules.drop_testcase.members import ASSERTIONS, TEST_CASE_NAMES, Member, Use, can_be_borrowed
from trueup.asserts.safety.overrides import class_of_self
from trueup.editing.edits import Declined
from trueup.syntax.memo import Memo
from trueup.syntax.nodes import Definition, Function, identifier

TEST_CASES = (External("unittest.TestCase"), External("unittest.case.TestCase"))
_PLAIN_BASES = (External("abc.ABC"), External("typing.Generic"))
_MAY_BE_AN_ASSERTION = re.compile(r"\.((?:assert[A-Z_]|fail)\w*)")
_PROBED = re.compile(r"""attr\(\s*\w+,\s*["'](\w+)""")  # `hasattr(self, "name")`
_TOP_LEVEL_CLASS = re.compile(r"\nclass (\w+)")


class WholeHierarchy:
    """Classes, and the places that name them.

    Attributes:
        members: The classes, as far as `gather` has come.
        mentions: For each class that may change, the names, attributes and imports that stand for it.
        maybe_named: The classes whose name is also in a string, or in code that cannot be traced.
        files_read: The files on which the hierarchy, or the reason that ended `gather`, rests.
    """

    def __init__(self, names: Names) -> None:
        self.names = names
        self.project = names.project
        self.members: list[Member] = []
        self.mentions: dict[Member, list[Place]] = {}
        self.maybe_named: set[Member] = set()
        self.files_read: set[Path] = set()
        self._orders: dict[Member, list[Member]] = {}
        self._configs: dict[Source, PytestConfig] = {}
        self.once = Memo()
        self.is_test_case = cache(self._is_test_case)
        self.code_reached_from = cache(self._code_reached_from)
        self._may_import = cache(lambda path, module: _may_import(self.project.text(path) or "", module))
        self._classes_in = cache(lambda path: set(_TOP_LEVEL_CLASS.findall(self.project.text(path) or "")))
        # These are asked only once all the classes are there, and then often.
        self.relatives = cache(self._relatives)
        self.named_base = cache(self._named_base)
        self.free_name = cache(self._free_name)

    def gather(self, start: Member) -> None:
        """Find the classes. The first that rules out a conversion ends the search, before more files are read."""
        self._admit(start)
        for member in self.members:  # grows
            if any(map(self.is_part, self.order(member))):
                self.mentions[member] = []
                for place in self._mentions_of(member):
                    self.mentions[member].append(place)
                    if subclass := subclass_at(place):
                        self._admit(subclass)

    def _admit(self, member: Member) -> None:
        """Add a class with its bases."""
        if member in self._orders:
            return
        self._orders[member] = [Member.of(base) for base in self.names.mro(member.scope) if isinstance(base, Scope)]
        self.members.append(member)
        self.files_read.add(member.source.path)
        try:
            self._require_eligible(member)
        except Declined:
            self.files_read = {member.source.path}  # the reason holds whatever becomes of the other files
            raise
        for base in self.order(member):
            self._admit(base)

    def _require_eligible(self, member: Member) -> None:
        for base in self.names.mro(member.scope):
            if base is None:
                raise member.declined("has a base that cannot be traced")
            if base == External("typing.Protocol"):
                raise member.declined("gets an `__init__` from `Protocol`, so pytest would not collect it")
            if isinstance(base, External) and base not in (*TEST_CASES, *_PLAIN_BASES):
                raise member.declined(f"derives from `{base.name}`, and only unittest's own TestCase can be dropped")
        if is_local(member.scope):
            raise member.declined("is defined inside a function, which may run it with unittest")
        for found in _MAY_BE_AN_ASSERTION.finditer(member.source.text, *member.span):
            name = found[1]
            if name in ASSERTIONS and not self.definer(member, name):
                place = place_at(member.source, found.start(1))
                match place.node:
                    case ast.Attribute(ast.Name(receiver)) as node if not can_be_borrowed(node, place.path[-2]):
                        if class_of_self(receiver, place.scope) is member.scope:
                            raise member.declined(f"follows once its assertions are converted, such as `{name}`", node)

    def order(self, member: Member) -> list[Member]:
        """A class and its bases in the project, in method resolution order."""
        return self._orders[member]

    def _is_test_case(self, member: Member) -> bool:
        return any(base in TEST_CASES for base in self.names.mro(member.scope))

    def is_part(self, member: Member) -> bool:
        """Whether a class may have to change, and so gets a finding."""
        return self.is_test_case(member) or member.is_for_unittest

    @cached_property
    def test_cases(self) -> list[Member]:
        """Bases come before their subclasses."""
        return sorted(filter(self.is_test_case, self.members), key=lambda member: len(self.order(member)))

    @cached_property
    def changing_files(self) -> set[Source]:
        return {member.source for member in self.members if self.is_part(member)}

    @cached_property
    def _subclasses(self) -> dict[Member, list[Member]]:
        found: dict[Member, list[Member]] = {member: [] for member in self.members}
        for case in self.test_cases:
            for base in self.order(case):
                found[base].append(case)
        return found

    def cases_with(self, member: Member) -> list[Member]:
        """The TestCases that have a class's methods: itself, if it is one, and its subclasses."""
        return self._subclasses[member]

    def _relatives(self, member: Member) -> Collection[Member]:
        """The classes whose methods may be called on the same object as this one's."""
        return dict.fromkeys(base for case in [member, *self.cases_with(member)] for base in self.order(case))

    def definer(self, case: Member, name: str, after: Member | None = None) -> Member | None:
        """The class in which `case` finds an attribute, unless it is TestCase's. `after` is for `super()`."""
        bases: list[Base] = self.names.mro(case.scope)
        for base in bases[bases.index(after.scope) + 1 :] if after else bases:
            if base in TEST_CASES and name in TEST_CASE_NAMES:
                return None
            if isinstance(base, Scope) and name in base.bindings:
                return Member.of(base)
        return None

    def definers(self, use: Use) -> set[Member | None]:
        """Where an attribute is found, for each class that `self` may be an instance of."""
        if use.through == "name":
            owner = self.named_base(use)
            return {self.definer(owner, use.name) if isinstance(owner, Member) else None}
        after = use.member if use.through == "super" else None
        return {self.definer(case, use.name, after) for case in self.cases_with(use.member) or [use.member]}

    def _named_base(self, use: Use) -> Member | External | None:
        """The `Base` of `Base.setUp(self)`, if it is TestCase or one of the class's own bases."""
        target = self.names.resolve_one(use.node.value, use.member.scope.child(use.method))
        if isinstance(target, Binding) and isinstance(target.node, ast.ClassDef):
            base = Member.of(target.scope.child(target.node))
            return base if base in self.relatives(use.member) else None
        return target if isinstance(target, External) and target in TEST_CASES else None

    def uses_of(self, *names: str) -> list[Use]:
        """The uses of attributes of the test object. What only looks like one, as `other.run(self)`, is left out."""
        uses = (use for name in names for use in self._uses.get(name, ()))
        return [use for use in uses if use.through != "name" or self.named_base(use)]

    def inherited_uses_of(self, *names: str) -> list[Use]:
        """Those that reach TestCase's own attribute."""
        found = [use for use in self.uses_of(*names) if None in self.definers(use)]
        for use in found:
            if use.through not in ("self", "class") or len(self.definers(use)) > 1 or not self.is_part(use.member):
                raise use.declined(f"uses TestCase's `{use.name}` in a way that has no counterpart")
        return found

    def is_own_data(self, name: str) -> bool:
        """Whether the tests give one of TestCase's methods, such as `self.id`, a value and a meaning of their own."""
        return self._is_assigned(name) and not any(use.call for use in self.uses_of(name))

    def _is_assigned(self, name: str) -> bool:
        return any(isinstance(use.node.ctx, ast.Store) for use in self.uses_of(name))

    def undefined_names(self) -> list[str]:
        """The attributes that the tests read, and that neither the classes nor unittest give a value."""
        defined = TEST_CASE_NAMES.union(*(member.scope.bindings for member in self.members))
        names = (name for name in self._uses if name not in defined and not name.startswith("__"))
        return [name for name in names if self.uses_of(name) and not self._is_assigned(name)]

    @cached_property
    def _uses(self) -> dict[str, list[Use]]:
        found: dict[str, list[Use]] = {}
        for member in self.members:
            for use in member.uses:
                found.setdefault(use.name, []).append(use)
        return found

    @cached_property
    def inner_attributes(self) -> set[ast.AST]:
        """The `Base.setUp` of each `Base.setUp(self)`."""
        return {
            use.node for member in self.members for use in member.uses if use.through == "name" and self.named_base(use)
        }

    def callers(self, method: Function, among: Collection[Member]) -> set[Function]:
        """A method, and those that may lead to it."""
        found, followed = [method], set()
        for callee in found:  # grows
            if callee.name not in followed:
                followed.add(callee.name)
                found += [use.method for use in self._uses.get(callee.name, ()) if use.member in among]
        return set(found)

    def _free_name(self, wanted: str) -> str:
        """A name for a new attribute, which no class has or uses."""
        probed = {name for member in self.members for name in _PROBED.findall(member.text)}
        while wanted in self._uses or wanted in probed or any(member.defines(wanted) for member in self.members):
            wanted += "_"
        return wanted

    def config(self, source: Source) -> PytestConfig:
        if source not in self._configs:
            is_near = source.path.parent == self.project.path.parent
            self._configs[source] = PytestConfig(source, self.project if is_near else self.project.seen_from(source))
        return self._configs[source]

    def dotted(self, node: ast.expr, member: Member) -> str:
        """The name of a decorator or function in the package that it comes from, or nothing."""
        targets = self.names.resolve(node.func if isinstance(node, ast.Call) else node, member.scope)
        found = set(map(self._outside_name, targets))
        return found.pop() if len(found) == 1 else ""

    def _outside_name(self, target: Target) -> str:
        if isinstance(target, Binding) and isinstance(target.value, ast.Call):  # `slow = pytest.mark.skipif(...)`
            name = self.names.qualified(target.value.func, target.scope) or ""
            return name if name.startswith("pytest.mark.") else ""
        name = target.name if isinstance(target, External) else ""
        return name.replace("unittest.case.", "unittest.").replace("unittest.mock.", "mock.")

    def decorators_named(self, member: Member, names: Collection[str]) -> Iterator[tuple[Definition, ast.expr, str]]:
        """Those of a class and its tests, each with what it decorates and its imported name."""
        for owner in (member.node, *(method for method in member.methods if method.name.startswith("test"))):
            for decorator in owner.decorator_list:
                if (name := self.dotted(decorator, member)) in names:
                    yield owner, decorator, name

    def _code_reached_from(self, start: Binding) -> str:
        """The text of a definition or assignment, and of the test code that it leads to by name."""
        found, seen, texts = [start], {start.statement}, []
        for binding in found:  # grows
            if not isinstance(binding.statement, Definition | ast.Assign | ast.AnnAssign):
                continue
            texts.append(binding.scope.source.segment(binding.statement))
            for node in ast.walk(binding.statement):
                if isinstance(node, ast.Name | ast.Attribute):
                    for target in self.names.resolve(node, binding.scope.deferred()):
                        if isinstance(target, Binding) and target.statement not in seen:
                            seen.add(target.statement)
                            found += [target] if self.is_test_code(target, binding.scope.source) else []
        return "\n".join(texts)

    def is_test_code(self, target: Binding, user: Source) -> bool:
        return target.scope.source is user or "test" in self.project.module_name(target.scope.source)

    def _mentions_of(self, member: Member) -> Iterator[Place]:
        words = [member.name]
        for word in words:  # grows with each `import ... as`
            for source in self._sources_with(word, member):
                for place in _places_of(source, word):
                    node = place.node
                    if isinstance(node, ast.Constant | ast.JoinedStr):
                        is_docstring = isinstance(place.path[-2], ast.Expr)
                        self.maybe_named.update([] if is_docstring else [member])
                    elif self._may_be(place, member):
                        yield place
                        if isinstance(node, ast.alias) and node.asname and node.asname not in words:
                            words.append(node.asname)

    def _sources_with(self, word: str, member: Member) -> Iterator[Source]:
        module = module_word(member.source)
        for path in [self.project.path, *self.project.mentions(word)]:
            self.files_read.add(path)
            if path != member.source.path and word in self._classes_in(path) and not self._may_import(path, module):
                continue  # it has a class of its own by that name
            if source := self.project.load(path):
                yield source
            elif self._may_import(path, module) or not self.project.text(path):
                raise member.declined(f"is named in {path.name}, which cannot be read")

    def _may_be(self, place: Place, member: Member) -> bool:
        targets: list[Target] = []
        if isinstance(place.node, ast.alias) and isinstance(place.path[-2], ast.ImportFrom):
            targets = self.names.follow(Binding(place.node.name, place.node, place.path[-2], place.scope))
        elif isinstance(place.node, ast.Name | ast.Attribute):
            targets = self.names.resolve(place.node, place.scope)
        if any(isinstance(target, Binding) and target.node is member.node for target in targets):
            if len(targets) > 1:
                raise Declined(f"`{member.name}` is one of several things of that name in {place.source.path.name}")
            return True
        # An import that was not found, as after a change to `sys.path`, may be of this class.
        unfound = f".{module_word(member.source)}.{member.name}"
        is_lost = any(isinstance(target, External) and f".{target.name}".endswith(unfound) for target in targets)
        if is_lost or (None in targets and subclass_at(place)):
            raise member.declined(f"may be used in {place.source.path.name}, through an import that cannot be traced")
        if None in targets:
            self.maybe_named.add(member)
        return False


def _may_import(text: str, module: str) -> bool:
    """Whether a text has `module import`, `module.name`, or the module's name after `import`."""
    for found in re.finditer(rf"{re.escape(module)}\b( import|\.\w)?", text):
        before = text[text.rfind("\n", 0, found.start()) + 1 : found.start()]
        if not re.match(r"\w", before[-1:]) and (found[1] or "import" in before):
            return True
    return False


def _places_of(source: Source, word: str) -> Iterator[Place]:
    """The names, attributes, imports and strings that hold a word."""
    text, place, seen = source.text, None, set()
    for start in offsets_of(source, word):
        end = start + len(word)
        if text[start - 1 : start].isalnum() or text[end : end + 1].isalnum() or text.endswith("\nclass ", 0, start):
            continue
        place = place_at(source, start, near=place)
        if (node := place.node) in seen:
            continue
        seen.add(node)
        if isinstance(node, ast.JoinedStr):
            yield from references(source, word, source.span(node))
        name = node.name if isinstance(node, ast.alias) else identifier(node)
        if name == word or isinstance(node, ast.Constant | ast.JoinedStr):
            yield place
        elif name.startswith(f"_{word.lstrip('_')}__"):  # a private name, mangled by hand
            yield Place(source, [*place.path, ast.Constant(word)])


def is_local(scope: Scope | None) -> bool:
    """Whether a class is defined inside a function."""
    while scope and not isinstance(scope.node, Function):
        scope = scope.parent
    return scope is not None


def subclass_at(place: Place) -> Member | None:
    """The class of which a name is a base."""
    path = place.path[:-1] if isinstance(place.path[-2], ast.Subscript) else place.path
    if isinstance(subclass := path[-2], ast.ClassDef) and path[-1] in subclass.bases:
        return Member.of(place.scope.child(subclass))
    return None
