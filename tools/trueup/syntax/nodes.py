"""Small questions about `ast` nodes."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import TypeVar

from trueup.syntax.lazy_tree import opening_statement

Node = TypeVar("Node", bound=ast.AST)
Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

# For `if`, `try`, `for` and the like, the fields that hold statements.
_BLOCKS = {
    kind: blocks
    for kind in ast.stmt.__subclasses__()
    if not issubclass(kind, Definition)
    and (blocks := [name for name in ("body", "handlers", "cases", "orelse", "finalbody") if name in kind._fields])
}


def statements(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements of a block in source order, with those in nested blocks but not those in nested definitions."""
    stack = list(body[::-1])
    while stack:
        statement = stack.pop()
        yield statement
        if blocks := _BLOCKS.get(type(statement)):
            for block in reversed(blocks):
                for child in reversed(getattr(statement, block)):
                    stack += child.body[::-1] if block in ("handlers", "cases") else [child]


def block_around(statement: ast.stmt, parent: ast.AST) -> list[ast.stmt]:
    """The list of statements, such as the parent's `body` or `orelse`, that holds a statement."""
    blocks = (getattr(parent, field, []) for field in ("body", "orelse", "finalbody"))
    return next(block for block in blocks if statement in block)


def header_parts(node: Definition) -> Iterator[ast.AST]:
    """The children of a definition other than its body: decorators, parameters, bases and annotations."""
    for field in node._fields:
        value = None if field == "body" else getattr(node, field, None)
        yield from (part for part in (value if isinstance(value, list) else [value]) if isinstance(part, ast.AST))


def own_nodes(function: ast.AST) -> list[ast.AST]:
    """The nodes of a function, without the bodies of the functions that it defines."""
    nodes = list(ast.iter_child_nodes(function))
    for node in nodes:  # grows
        if isinstance(node, Function):
            nodes += header_parts(node)
        else:
            nodes += [node.args] if isinstance(node, ast.Lambda) else ast.iter_child_nodes(node)
    return nodes


def is_generator(function: ast.AST) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(function))


def loose_string(node: ast.AST) -> str | None:
    """The text of a statement that is only a string: a docstring, or a remark written like one."""
    match node:
        case ast.Expr(ast.Constant(str(text))):
            return text
    return None


def docstring_of(node: Definition | ast.Module) -> ast.Constant | None:
    """The docstring's literal. Unlike `ast.get_docstring`, this does not make a function's body be parsed."""
    match opening_statement(node):
        case ast.Expr(ast.Constant(str()) as literal):
            return literal
    return None


def identifier(node: ast.AST | None) -> str:
    """The `c` of `c` and `a.b.c`."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def last_name(node: ast.AST | None) -> str:
    """The `c` of `c`, `a.b.c` and `a.b.c(x)`."""
    return identifier(node.func if isinstance(node, ast.Call) else node)


def has_decorator(node: Definition, *names: str) -> bool:
    return any(last_name(decorator) in names for decorator in node.decorator_list)


def keyword_value(node: ast.AST | None, name: str) -> ast.expr | None:
    """What a call or a `class` statement passes as a keyword."""
    return next((keyword.value for keyword in getattr(node, "keywords", ()) if keyword.arg == name), None)


def parameters(arguments: ast.arguments) -> list[ast.arg]:
    every = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg]
    return [argument for argument in every if argument]


def defaults_of(arguments: ast.arguments) -> dict[str, ast.expr]:
    """The default of each parameter that has one."""
    positional = [*arguments.posonlyargs, *arguments.args]
    pairs = [
        *zip(positional[len(positional) - len(arguments.defaults) :], arguments.defaults, strict=True),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {parameter.arg: default for parameter, default in pairs if default}


def is_literal(node: ast.AST | None) -> bool:
    """Whether an expression is a constant, possibly signed."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
        return isinstance(node.operand, ast.Constant) and isinstance(node.operand.value, int | float | complex)
    return isinstance(node, ast.Constant)


def is_none(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def contains(node: ast.AST, *kinds: type[ast.AST]) -> bool:
    return any(isinstance(inner, kinds) for inner in ast.walk(node))


def position(node: ast.expr | ast.keyword | ast.stmt) -> tuple[int, int]:
    """A key that sorts nodes by where they start."""
    return node.lineno, node.col_offset


def first_line(node: ast.AST) -> int:
    """The line on which a node starts, counting its decorators. 0 for a node without a position."""
    decorators = getattr(node, "decorator_list", None)
    return getattr(decorators[0] if decorators else node, "lineno", 0)


def last_line(node: ast.AST) -> int:
    return getattr(node, "end_lineno", 0) or 0


def nodes_on_line(nodes: Sequence[Node], line: int) -> Iterator[Node]:
    """Of nodes in source order, those that start on a line, end on it or pass over it."""
    for index in range(bisect_left(nodes, line, key=last_line), len(nodes)):
        if first_line(nodes[index]) > line:
            return
        yield nodes[index]


def brief(node: ast.AST) -> str:
    """Code in backticks, shortened for a message."""
    code = ast.unparse(node).partition("\n")[0]
    return f"`{code}`" if len(code) <= 60 else f"`{code[:57]}...`"
