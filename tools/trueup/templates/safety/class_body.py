"""Whether methods that are set on a finished class can be written in its body instead."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Iterator

from trueup.analysis.decorators import DESCRIPTORS
from trueup.analysis.names import External, Names
from trueup.analysis.scopes import Binding, Scope
from trueup.editing.edits import Declined
from trueup.syntax.nodes import Definition, Function, brief, header_parts, keyword_value
from trueup.templates.interpreter import decorators
from trueup.templates.interpreter.machine import AbstractMachine
from trueup.templates.interpreter.resolver import Resolver, names_in, siblings
from trueup.templates.safety.moved_code import is_mangled
from trueup.templates.values import Const, Def, Install, Made, Opaque, Ref, layers, parts_of

_SPECIAL_IN_A_BODY = {"__new__", "__init_subclass__", "__class_getitem__", "__slots__", "__qualname__", "__module__"}
_OF_A_NAMED_TUPLE = ("__init__", "__getnewargs__", "_asdict", "_field_defaults", "_fields", "_make", "_replace")
# Standard classes that do not look at the methods of a subclass: `builtins.dict`, `collections.UserList`, `abc.ABC`.
_INDIFFERENT_BASES = re.compile(
    r"builtins\.\w+|typing\.Generic|unittest\.(?:IsolatedAsyncio)?TestCase|collections\.(?!abc\b)\w+|logging\.\w+"
    r"|abc\.ABC(?:Meta)?"
)
_ENUMS = re.compile(r"enum\.\w*(?:Enum|Flag)")  # `enum.IntEnum`


def doubts_about_moving(machine: AbstractMachine, cls: Scope, independent: Collection[ast.stmt]) -> list[str]:
    """`independent` are the statements that do nothing but set other methods."""
    node, site, resolver = cls.node, machine.site, machine.resolver
    assert isinstance(node, ast.ClassDef)
    block = siblings(cls.source, site)
    if node not in block[: block.index(site)]:
        raise Declined(f"it does not run in the same block as `class {node.name}`")
    if node.body[0].lineno == node.lineno and not isinstance(node.body[0], ast.Pass | ast.Expr):
        raise Declined(f"the body of `{node.name}` is on the line of its header")
    installs = [install for install in machine.trace.installs if install.owner is cls]
    methods = {str(install.name) for install in installs}
    _check_names(cls, methods)
    _check_record(resolver.names, cls, methods)
    if loses_hash(machine, cls) and _may_get_a_hash(resolver, cls):
        raise Declined("`__eq__` in a class body would set `__hash__` to None, which `setattr` does not")
    between = [part for part in block[block.index(node) + 1 : block.index(site)] if part not in independent]
    for statement in between:
        if _may_use(cls, statement):
            raise Declined(f"line {statement.lineno} uses `{node.name}` before the methods are set")
    doubts = [*_about_creation(resolver.names, cls, methods), *_about_decorators(resolver, cls, installs, between)]
    if any(map(_has_computed_default, installs)):
        doubts += (f"a default would be evaluated before line {part.lineno}" for part in between if _has_effects(part))
    for statement in between:
        if isinstance(statement, ast.ClassDef) and _leads_to_class(cls, _names_among(statement.bases), statement):
            doubts += _about_creation(resolver.names, machine.scope.child(statement), methods)
        if any(_runs_another_module(resolver, machine.scope, part) for part in _run_at_once(statement)):
            doubts.append(f"line {statement.lineno} runs another module, which would see the new methods too early")
    return doubts


def _has_computed_default(install: Install) -> bool:
    function = layers(install.value)[1] if isinstance(install.value, Made) else None
    defaults = function.defaults.values() if isinstance(function, Def) else ()
    return any(isinstance(part, Ref | Opaque) for default in defaults for part in parts_of(default))


def _has_effects(statement: ast.stmt) -> bool:
    """Whether a statement may change more than the variables that it names."""
    return any(
        isinstance(node, ast.Call | ast.AugAssign)
        or (isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load))
        or (isinstance(node, ast.alias) and node.name == "*")
        for node in _run_at_once(statement)
    )


def _check_names(cls: Scope, methods: set[str]) -> None:
    slots = " ".join(ast.unparse(binding.statement) for binding in cls.bindings.get("__slots__", ()))
    for name in sorted(methods):
        if is_mangled(name):
            raise Declined(f"name mangling would change `{name}` in a class body")
        if name in _SPECIAL_IN_A_BODY:
            raise Declined(f"a class body gives `{name}` a meaning that `setattr` does not")
        if name in re.findall(r"\w+", slots):
            raise Declined(f"`{name}` is in `__slots__`, which a class body may not define")


def _is_indifferent(base: External | None) -> bool:
    return base is not None and bool(_INDIFFERENT_BASES.fullmatch(base.name))


def _check_record(names: Names, cls: Scope, methods: set[str]) -> None:
    """The body of a `NamedTuple` or `TypedDict` declares fields, and may not replace what is generated for them."""
    if External("typing.TypedDict") in names.mro(cls):
        raise Declined(f"the body of the `TypedDict` `{cls.symbol}` cannot hold methods")
    if External("typing.NamedTuple") in names.bases(cls) and (taken := methods & {*_OF_A_NAMED_TUPLE, *_fields(cls)}):
        raise Declined(f"the body of a `NamedTuple` gives `{min(taken)}` a meaning that `setattr` does not")


def _fields(cls: Scope) -> set[str]:
    return {ast.unparse(part.target) for part in cls.statements if isinstance(part, ast.AnnAssign)}


def loses_hash(machine: AbstractMachine, cls: Scope) -> bool:
    """Whether the site sets `__eq__` alone. Unlike `setattr`, a class body then sets `__hash__` to None."""
    methods = {install.name for install in machine.trace.installs if install.owner is cls}
    return "__eq__" in methods and "__eq__" not in cls.bindings and "__hash__" not in {*methods, *cls.bindings}


def _may_get_a_hash(resolver: Resolver, cls: Scope) -> bool:
    """Whether `dataclass` or its like may put a `__hash__` in place of that None, which then must not be deleted."""
    assert isinstance(cls.node, ast.ClassDef) and cls.parent
    for base in resolver.names.mro(cls)[1:]:  # a metaclass such as `NamedTuple`'s builds another class from the body
        if keyword_value(base.node, "metaclass") if isinstance(base, Scope) else not _is_indifferent(base):
            return True
    for part in [*cls.node.decorator_list, *(keyword.value for keyword in cls.node.keywords)]:
        target = resolver.names.resolve_one(getattr(part, "func", part), cls.parent)
        if isinstance(target, Binding):
            if re.search(r"__hash__|dataclass|\battrs?\b", ast.unparse(target.statement)):
                return True
        elif target != External("abc.ABCMeta"):
            return True
    return False


def doubts_about_effect(machine: AbstractMachine, cls: Scope, effect: Opaque) -> Iterator[str]:
    """A statement that stays at the site, and so would run after all the methods are set instead of between them."""
    if _only_collects(machine.resolver, effect):
        return
    parts = parts_of(effect)
    if any(isinstance(part, Made) for part in parts):
        raise Declined(f"shared state: {brief(effect.node)} keeps a function that moves into `{cls.symbol}`")
    names = {part.name for part in parts if isinstance(part, Ref) and part.scope.source is cls.source}
    if _leads_to_class(cls, names, machine.site):
        raise Declined(f"{brief(effect.node)} uses `{cls.symbol}` while the methods are being set")
    yield f"{brief(effect.node)} would run after all the methods are set"


def _only_collects(resolver: Resolver, effect: Opaque) -> bool:
    """Whether a statement only puts constants into a plain list, set or dict: `NAMES.append("a")`, `SEEN["a"] = 1`."""
    if ast.unparse(effect.node).startswith("__all__"):
        return True
    match effect.node, [part for part in effect.parts.values() if not isinstance(part, Const)]:
        case ast.Call(), [Ref(attributes=(*_, "append" | "add")) as method]:
            table = resolver.resolve(method.shortened(-1))
        case ast.Assign(), [owner]:
            table = resolver.resolve(owner)
        case _:
            return False
    return isinstance(table, Binding) and isinstance(table.value, ast.List | ast.Set | ast.Dict)


def _about_creation(names: Names, cls: Scope, methods: set[str]) -> Iterator[str]:
    """What looks at the body of a class while the class is made."""
    assert isinstance(cls.node, ast.ClassDef) and cls.parent
    title = cls.node.name
    fields = _fields(cls)
    matters_to_dataclass = any(name.startswith("__") or name in fields for name in methods)
    for decorator in cls.node.decorator_list:
        known = names.qualified(getattr(decorator, "func", decorator), cls.parent)
        if known != "typing.final" and (known != "dataclasses.dataclass" or matters_to_dataclass):
            yield f"the decorator {brief(decorator)} of `{title}` would see the new methods"
    for base in names.mro(cls):
        if isinstance(base, Scope):
            yield from _about_project_base(names, cls, base, methods)
        elif isinstance(base, External) and _ENUMS.fullmatch(base.name):
            if any(name.startswith("_") for name in methods):
                yield f"`{title}` is an enum, whose metaclass would see the new methods"
        elif not _is_indifferent(base):
            yield f"a base class of `{title}` is not known, and may look at the new methods"


def _about_project_base(names: Names, cls: Scope, base: Scope, methods: set[str]) -> Iterator[str]:
    """`base` may be the class itself."""
    if base is not cls and "__init_subclass__" in base.bindings:
        yield f"`{base.symbol}.__init_subclass__` would see the new methods"
    metaclass = keyword_value(base.node, "metaclass")
    if metaclass and base.parent and names.qualified(metaclass, base.parent) != "abc.ABCMeta":
        yield f"the metaclass of `{cls.symbol}` would see the new methods"
    for name in sorted(methods & base.bindings.keys()):
        if any("abstract" in written for written in decorators.written_above(base.bindings[name][-1].node)):
            raise Declined(f"`{name}` is abstract, and only a class body can make it concrete")


def _about_decorators(
    resolver: Resolver, cls: Scope, installs: list[Install], between: list[ast.stmt]
) -> Iterator[str]:
    assert isinstance(cls.node, ast.ClassDef) and cls.parent
    not_defined_yet = {name for name, found in cls.parent.bindings.items() if found[-1].statement in between}
    has_calls_between = any(isinstance(node, ast.Call) for statement in between for node in _run_at_once(statement))
    for install in installs:
        if not isinstance(install.value, Made):
            yield f"a class body would treat `{install.name}` as a possible descriptor"
            continue
        for ref in (decorators.reference(wrapper.decorator) for wrapper in layers(install.value)[0]):
            known = resolver.qualified(ref)
            if known in ("functools.cached_property", "abc.abstractmethod"):
                raise Declined(f"a class body gives `{known}` a meaning that `setattr` does not")
            if known in DESCRIPTORS or known.startswith(("functools.", "contextlib.")):
                continue
            scope = resolver.function(ref)
            used = names_in(cls.source, scope.node) if scope and scope.source is cls.source else set()
            if needed := used & {cls.node.name, *not_defined_yet}:
                raise Declined(f"a decorator uses `{min(needed)}`, which is not defined yet in the body of the class")
            if not scope or not decorators.returns_function(scope):
                yield "a decorator may give a descriptor, whose `__set_name__` a class body would call"
            elif has_calls_between:
                yield "its decorators would run before the code that follows the class"


def _run_at_once(statement: ast.AST) -> list[ast.AST]:
    """The nodes of a statement outside the bodies of its functions. Applying a decorator counts as a call."""
    nodes = [statement]
    for node in nodes:  # grows
        nodes += header_parts(node) if isinstance(node, Function) else ast.iter_child_nodes(node)
    return nodes + [ast.Call(part, [], []) for node in nodes for part in getattr(node, "decorator_list", ())]


def _runs_another_module(resolver: Resolver, scope: Scope, node: ast.AST) -> bool:
    """Whether a node imports or calls project code in another file, which can import this one and change the class."""
    project, path = resolver.project, scope.source.path
    if isinstance(node, ast.Import):
        return any(project.locate(path, alias.name) for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        return bool(project.locate(path, node.module or "", node.level))
    target = resolver.names.resolve_one(node.func, scope) if isinstance(node, ast.Call) else None
    return isinstance(target, Binding) and target.scope.source is not scope.source


def _may_use(cls: Scope, statement: ast.stmt) -> bool:
    """Whether a statement can reach the class as it runs, other than to derive from it or to name it in a signature."""
    assert isinstance(cls.node, ast.ClassDef) and cls.parent
    nodes = _run_at_once(statement)
    is_indexed = any(
        isinstance(node, ast.Subscript) and getattr(node.value, "id", "") == cls.node.name for node in nodes
    )
    if not is_indexed and not any(isinstance(node, ast.Call | ast.Attribute) for node in nodes):
        return False
    annotations = (getattr(node, field, None) for node in nodes for field in ("annotation", "returns"))
    harmless = {part for annotation in annotations if annotation for part in ast.walk(annotation)}
    harmless.update(getattr(statement, "bases", ()))
    return _leads_to_class(cls, _names_among(node for node in nodes if node not in harmless), statement)


def _names_among(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def _leads_to_class(cls: Scope, names: set[str], statement: ast.stmt) -> bool:
    """Whether a statement's names include the class, or a function, class or value whose code leads to it."""
    assert isinstance(cls.node, ast.ClassDef) and cls.parent
    reached = list(names)
    for name in reached:  # grows
        if name == cls.node.name:
            return True
        for binding in cls.parent.lookup(name):
            held = binding.node if isinstance(binding.node, Definition) else binding.value
            if held and held is not statement:
                reached += names_in(cls.source, held).difference(reached)
    return False
