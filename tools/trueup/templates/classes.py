"""Decide whether methods that are set on a finished class can be written in its body instead."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence

from trueup.analysis.names import External
from trueup.analysis.scopes import Scope
from trueup.syntax.nodes import Definition
from trueup.templates import decorators
from trueup.templates.text import brief, is_mangled
from trueup.templates.uses import Uses
from trueup.templates.values import Install, Refusal, Stamped, layers

_IMPLICITLY_WRAPPED = {"__new__", "__init_subclass__", "__class_getitem__"}
_INDIFFERENT_BASES = re.compile(
    r"builtins\.\w+|typing\.Generic|unittest\.(?:IsolatedAsyncio)?TestCase|collections\.(?!abc\b)\w+|logging\.\w+"
)
_ABSTRACT_BASES = re.compile(r"abc\.ABC(?:Meta)?")
_ENUMS = re.compile(r"enum\.\w*(?:Enum|Flag)")


def siblings(scope: Scope, statement: ast.stmt) -> list[ast.stmt]:
    """The block that holds a statement."""
    parent = next(scope.source.ancestors(statement))
    blocks = (getattr(parent, field, []) for field in ("body", "orelse", "finalbody"))
    return next(block for block in blocks if statement in block)


def doubts_about_moving(
    uses: Uses, cls: Scope, site: ast.stmt, installs: Sequence[Install], is_independent: Callable[[ast.stmt], bool]
) -> list[str]:
    """Why the move may make a difference. Where it is sure to, this raises `Refusal`.

    Args:
        uses: The project.
        cls: The class.
        site: The statement that sets the methods.
        installs: What it sets.
        is_independent: Whether a statement does nothing but set other methods.
    """
    node = cls.node
    assert isinstance(node, ast.ClassDef)
    block = siblings(cls, site)
    if node not in block or block.index(node) > block.index(site):
        raise Refusal(f"it does not run in the same block as `class {node.name}`")
    if node.body[0].lineno == node.lineno and not isinstance(node.body[0], ast.Pass | ast.Expr):
        raise Refusal(f"the body of `{node.name}` is on the line of its header")
    names = {str(install.name) for install in installs}
    for name in sorted(names):
        if is_mangled(name):
            raise Refusal(f"name mangling would change `{name}` in a class body")
        if name in _IMPLICITLY_WRAPPED or name in ("__slots__", "__qualname__", "__module__"):
            raise Refusal(f"a class body gives `{name}` a meaning that `setattr` does not")
        if "__slots__" in cls.bindings and re.search(
            rf"['\" ]{name}['\" ,]", ast.unparse(cls.bindings["__slots__"][0].statement)
        ):
            raise Refusal(f"`{name}` is in `__slots__`, which a class body may not define")
    if "__eq__" in names and not {"__eq__", "__hash__"} & cls.bindings.keys() and "__hash__" not in names:
        raise Refusal("`__eq__` in a class body would set `__hash__` to None, which `setattr` does not")
    between = [part for part in block[block.index(node) + 1 : block.index(site)] if not is_independent(part)]
    for statement in between:
        if _may_use(uses, cls, statement, names):
            raise Refusal(f"line {statement.lineno} uses `{node.name}` before the methods are set")
    return [*_about_creation(uses, cls, names), *_about_wrappers(uses, cls, installs, between)]


def _about_creation(uses: Uses, cls: Scope, names: set[str]) -> Iterator[str]:
    """What looks at the body of a class while the class is made."""
    assert isinstance(cls.node, ast.ClassDef) and cls.parent
    title = cls.node.name
    for decorator in cls.node.decorator_list:
        known = uses.names.qualified(getattr(decorator, "func", decorator), cls.parent)
        is_plain = not any(
            name.startswith("__") or re.search(rf"\b{name}\s*:", cls.source.segment(cls.node)) for name in names
        )
        if known != "typing.final" and not (known == "dataclasses.dataclass" and is_plain):
            yield f"the decorator {brief(decorator)} of `{title}` would see the new methods"
    order = uses.names.mro(cls)
    for base in order:
        if isinstance(base, Scope):
            assert isinstance(base.node, ast.ClassDef) and base.parent
            if base is not cls and "__init_subclass__" in base.bindings:
                yield f"`{base.node.name}.__init_subclass__` would see the new methods"
            metaclasses = [
                uses.names.qualified(part.value, base.parent) for part in base.node.keywords if part.arg == "metaclass"
            ]
            if metaclasses and metaclasses != ["abc.ABCMeta"]:
                yield f"the metaclass of `{title}` would see the new methods"
            for name in sorted(names & base.bindings.keys()):
                if any(
                    "abstract" in ast.unparse(part)
                    for part in getattr(base.bindings[name][-1].node, "decorator_list", ())
                ):
                    raise Refusal(f"`{name}` is abstract, and only a class body can make it concrete")
        elif not isinstance(base, External) or not any(
            pattern.fullmatch(base.name) for pattern in (_INDIFFERENT_BASES, _ABSTRACT_BASES, _ENUMS)
        ):
            yield f"a base class of `{title}` is not known, and may look at the new methods"
        elif _ENUMS.fullmatch(base.name) and any(name.startswith("_") for name in names):
            yield f"`{title}` is an enum, whose metaclass would see the new methods"


def _about_wrappers(uses: Uses, cls: Scope, installs: Sequence[Install], between: list[ast.stmt]) -> Iterator[str]:
    assert isinstance(cls.node, ast.ClassDef) and cls.parent
    late = {cls.node.name, *(name for name, found in cls.parent.bindings.items() if found[-1].statement in between)}
    acts = any(isinstance(node, ast.Call) for statement in between for node in _run_at_once(statement))
    for install in installs:
        if not isinstance(install.value, Stamped):
            yield f"a class body would treat `{install.name}` as a possible descriptor"
            continue
        for wrapper in layers(install.value)[0]:
            ref = decorators.reference(wrapper.decorator)
            known = uses.qualified(ref) if ref else ""
            if known in ("functools.cached_property", "abc.abstractmethod"):
                raise Refusal(f"a class body gives `{known}` a meaning that `setattr` does not")
            if known in decorators.INERT or known.startswith(("functools.", "contextlib.")):
                continue
            scope = decorators.definition(uses, wrapper.decorator)
            words = {node.id for node in ast.walk(scope.node) if isinstance(node, ast.Name)} if scope else set()
            if scope and scope.source is cls.source and (needed := sorted(words & late)):
                raise Refusal(f"a decorator uses `{needed[0]}`, which is not defined yet in the body of the class")
            if not scope or not decorators.returns_function(scope):
                yield "a decorator may give a descriptor, whose `__set_name__` a class body would call"
            elif acts:
                yield "its decorators would run before the code that follows the class"


def _run_at_once(statement: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a statement outside the bodies of its functions. Applying a decorator counts as a call."""
    pending = [statement]
    while pending:
        yield (node := pending.pop())
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            children = [child for child in children if not isinstance(child, ast.stmt)]
        pending += children
        yield from (ast.Call(part, [], []) for part in getattr(node, "decorator_list", ()))


def _may_use(uses: Uses, cls: Scope, statement: ast.stmt, names: set[str]) -> bool:
    """Whether a statement can reach the class as it runs, other than to derive from it or to name it in a signature."""
    assert isinstance(cls.node, ast.ClassDef) and cls.parent
    nodes = list(_run_at_once(statement))
    harmless: set[ast.AST] = set()
    for node in nodes:
        if (
            isinstance(node, ast.ClassDef)
            and node is statement
            and not list(_about_creation(uses, cls.parent.child(node), names))
        ):
            harmless.update(node.bases)
        for annotation in (getattr(node, "annotation", None), getattr(node, "returns", None)):
            harmless.update(ast.walk(annotation) if annotation else ())
    pending = {node.id for node in nodes if isinstance(node, ast.Name) and node not in harmless}
    indexed = {getattr(node.value, "id", "") for node in nodes if isinstance(node, ast.Subscript)}
    if cls.node.name not in indexed and not any(isinstance(node, ast.Call | ast.Attribute) for node in nodes):
        return False
    seen: set[str] = set()
    while pending:
        seen.add(name := pending.pop())
        for binding in cls.parent.lookup(name):
            held = binding.node if isinstance(binding.node, Definition) else binding.value
            if held and held is not statement:
                pending |= {node.id for node in ast.walk(held) if isinstance(node, ast.Name)} - seen
    return cls.node.name in seen
