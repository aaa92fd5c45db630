"""Classes whose arguments are their fields: dataclasses, attrs, pydantic, named tuples and typed dictionaries."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from trueup.analysis.names import External
from trueup.analysis.references import place_at
from trueup.analysis.scopes import Binding, Scope
from trueup.docstrings.signatures.signature import (
    ANYTHING,
    NOTHING,
    UNKNOWN_VALUE,
    CallParameter,
    CallSignature,
    accepting,
)
from trueup.engine.checker import Context
from trueup.syntax.nodes import Function, keyword_value, last_name

_DATACLASS = {"dataclasses.dataclass", "pydantic.dataclasses.dataclass", "attr.dataclass"}
_ATTRS_BY_FIELD = {"attr.s", "attr.attrs", "attr.attributes"}
_ATTRS = {f"{module}.{name}" for module in ("attr", "attrs") for name in ("define", "frozen", "mutable")}
RECORD_DECORATORS = _DATACLASS | _ATTRS | _ATTRS_BY_FIELD
PYDANTIC_MODELS = {f"pydantic{module}.BaseModel" for module in ("", ".main", ".v1")} | {
    "pydantic_settings.BaseSettings"
}
_FIELD_MAKERS = {"field", "ib", "attrib", "attr", "Field"}
# `extra="allow"`, an alias generator, settings from elsewhere, or a validator that sees the raw arguments.
_TAKES_OTHER_KEYS = re.compile(
    r"""extra\W+(?:Extra\.)?allow|alias_generator|model_config = (?!\w*ConfigDict\(|\{)"""
    r"""|model_validator\(mode=.(?:before|wrap)|root_validator\(pre=True"""
)


def is_false(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Constant) and not node.value


def record_decorator(cls: Scope, context: Context) -> tuple[str, ast.expr] | None:
    """The dotted name and the expression of the decorator that writes a class's `__init__`."""
    assert isinstance(cls.node, ast.ClassDef) and cls.parent
    for node in cls.node.decorator_list:
        for target in context.names.resolve(node.func if isinstance(node, ast.Call) else node, cls.parent):
            if isinstance(target, External) and target.name in RECORD_DECORATORS:
                return target.name, node
    return None


def record_fields(cls: Scope, context: Context) -> dict[str, CallParameter | None]:
    """A dataclass's or attrs class's own fields. None stands for one that the constructor does not take."""
    found = record_decorator(cls, context)
    if not found:
        return {}
    maker, decorator = found
    by_field = maker in _ATTRS_BY_FIELD and (not (auto := keyword_value(decorator, "auto_attribs")) or is_false(auto))
    fields: dict[str, CallParameter | None] = {}
    for name, annotation, value in _assignments(cls):
        is_field = isinstance(value, ast.Call) and last_name(value) in _FIELD_MAKERS
        is_annotated_field = annotation and not re.search(r"\b(?:ClassVar|KW_ONLY)\b", ast.unparse(annotation))
        if not is_field and (by_field or not is_annotated_field):
            continue
        alias = keyword_value(value, "alias") if is_field else None
        if isinstance(alias, ast.Constant):
            name = str(alias.value)
        elif maker.startswith("attr"):
            name = name.lstrip("_")
        default = (keyword_value(value, "default") or UNKNOWN_VALUE) if is_field else value
        left_out = is_field and is_false(keyword_value(value, "init"))
        expected = not _may_leave_out(value, cls, context)
        fields[name] = None if left_out else CallParameter(name, cls, annotation, default, expected=expected)
    return fields


def _may_leave_out(value: ast.expr | None, scope: Scope, context: Context, depth: int = 3) -> bool:
    """Whether a field's value may come to `field(init=False)`, through helpers of the project too."""
    if isinstance(value, ast.Call) and (init := keyword_value(value, "init")):
        return not (isinstance(init, ast.Constant) and init.value)
    helper = context.names.resolve_one(value.func, scope) if isinstance(value, ast.Call) and depth else None
    if not isinstance(helper, Binding):
        return False
    if not isinstance(helper.node, Function):  # `derived = partial(field, init=False)`
        return _may_leave_out(helper.value, helper.scope, context, depth - 1)
    body = helper.scope.child(helper.node)
    calls = (node for node in ast.walk(helper.node) if isinstance(node, ast.Call))
    return any(_may_leave_out(call, body, context, depth - 1) for call in calls)


def is_described_in_place(parameter: CallParameter) -> bool:
    """Whether a parameter has a description of its own: a `#:` comment, a string below it, or `Field(description=)`."""
    annotation, source = parameter.annotation, parameter.scope.source
    if not annotation:
        return False
    path = place_at(source, source.span(annotation)[0]).path
    statement = path[path.index(annotation) - 1]  # or the `arg`
    for node in ast.walk(statement):
        if last_name(node) == "Doc" or (isinstance(node, ast.keyword) and node.arg in ("description", "help", "doc")):
            return True
    if not isinstance(statement, ast.AnnAssign):
        return False
    lines, siblings = source.lines, parameter.scope.statements
    if lines[statement.lineno - 2].lstrip().startswith("#:") or "#:" in lines[(statement.end_lineno or 0) - 1]:
        return True
    match siblings[siblings.index(statement) + 1 :][:1]:
        case [ast.Expr(value=ast.Constant(value=str()))]:
            return True
    return False


def pydantic_fields(cls: Scope) -> CallSignature:
    """The fields that one class of a pydantic model declares, by name and by alias."""
    assert isinstance(cls.node, ast.ClassDef)
    fields, aliases = {}, []
    for name, annotation, value in _assignments(cls):
        if (
            annotation
            and not name.startswith("_")
            and name != "model_config"
            and "ClassVar" not in ast.unparse(annotation)
        ):
            default = (keyword_value(value, "default") or UNKNOWN_VALUE) if last_name(value) == "Field" else value
            keywords = (node for part in (annotation, value) if part for node in ast.walk(part))
            own = [
                node.value
                for node in keywords
                if isinstance(node, ast.keyword) and node.arg in ("alias", "validation_alias")
            ]
            own_aliases = [str(node.value) for part in own for node in ast.walk(part) if isinstance(node, ast.Constant)]
            fields[name] = CallParameter(name, cls, annotation, default, expected=not own_aliases)
            aliases += own_aliases
    is_open = bool(_TAKES_OTHER_KEYS.search(cls.source.segment(cls.node)))
    return CallSignature(fields, any_keyword=is_open).widened(accepting(aliases, cls))


def annotated_fields(cls: Scope) -> CallSignature:
    fields = ((name, annotation, value) for name, annotation, value in _assignments(cls) if annotation)
    return CallSignature({name: CallParameter(name, cls, annotation, value) for name, annotation, value in fields})


def attribute_names(cls: Scope) -> list[str]:
    return [name for name, _, _ in _assignments(cls)]


def _assignments(cls: Scope) -> Iterator[tuple[str, ast.expr | None, ast.expr | None]]:
    for statement in cls.statements:
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
            yield statement.target.id, statement.annotation, statement.value
        elif isinstance(statement, ast.Assign):
            names = (target.id for target in statement.targets if isinstance(target, ast.Name))
            yield from ((name, None, statement.value) for name in names)


def functional_fields(node: ast.expr | None, scope: Scope, context: Context) -> CallSignature | None:
    """The fields that a call of `namedtuple`, `NamedTuple` or `TypedDict` declares, or a name for such a call."""
    if node and isinstance(target := context.names.resolve_one(node, scope), Binding):
        node, scope = target.value, target.scope
    if (
        not isinstance(node, ast.Call)
        or len(node.args) != 2
        or keyword_value(node, "extra_items")
        or keyword_value(node, "rename")
    ):
        return None
    makers = ("collections.namedtuple", "typing.NamedTuple", "typing.TypedDict")
    if context.names.resolve_one(node.func, scope) not in [External(maker) for maker in makers]:
        return None
    listed = node.args[1]
    if isinstance(listed, ast.Constant) and isinstance(listed.value, str):
        names = listed.value.replace(",", " ").split()
    elif isinstance(listed, ast.Dict | ast.List | ast.Tuple):
        items = listed.keys if isinstance(listed, ast.Dict) else listed.elts
        keys = [item.elts[0] if isinstance(item, ast.Tuple) and item.elts else item for item in items]
        names = [key.value for key in keys if isinstance(key, ast.Constant) and isinstance(key.value, str)]
        if len(names) < len(keys):
            return None
    else:
        return None
    return CallSignature({name: CallParameter(name, scope, default=UNKNOWN_VALUE) for name in names})


def typed_dict_keys(node: ast.expr, scope: Scope, context: Context) -> CallSignature:
    """The keys of the typed dictionary that an expression names."""
    node = node.value if isinstance(node, ast.Subscript) else node
    target = context.names.resolve_one(node, scope)
    if not isinstance(target, Binding) or not isinstance(target.node, ast.ClassDef):
        return functional_fields(node, scope, context) or ANYTHING
    keys = NOTHING
    for base in context.names.mro(target.scope.child(target.node)):
        if isinstance(base, Scope) and not keyword_value(base.node, "extra_items"):
            keys = keys.widened(annotated_fields(base))
        elif base not in (External("typing.TypedDict"), External("typing.Generic")):
            return ANYTHING
    return keys
