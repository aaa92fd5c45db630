"""Pieces of code as text: literals, parentheses, indentation and splicing."""

from __future__ import annotations

import ast
import keyword
import re
import unicodedata
import warnings
from collections.abc import Iterable
from functools import lru_cache

from trueup.analysis.scopes import Source
from trueup.syntax.lexer import literals
from trueup.syntax.source import Edit
from trueup.templates.values import Text

BARE, LAMBDA, CONDITIONAL, OR, AND, NOT, COMPARISON = range(7)
UNARY, POWER, AWAIT, NUMBER, ATOM = range(13, 18)
_BINARY: dict[type, int] = {
    ast.BitOr: 7,
    ast.BitXor: 8,
    ast.BitAnd: 9,
    **dict.fromkeys([ast.LShift, ast.RShift], 10),
    **dict.fromkeys([ast.Add, ast.Sub], 11),
    **dict.fromkeys([ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.MatMult], 12),
    ast.Pow: POWER,
}
_KINDS: dict[type, int] = {
    **dict.fromkeys([ast.NamedExpr, ast.Yield, ast.YieldFrom], BARE),
    ast.Lambda: LAMBDA,
    ast.IfExp: CONDITIONAL,
    ast.Compare: COMPARISON,
    ast.Await: AWAIT,
}
_PUNCTUATION = re.compile(r"""[][(){}:#'"]""")


def precedence(node: ast.AST) -> int:
    match node:
        case ast.BinOp():
            return _BINARY[type(node.op)]
        case ast.BoolOp():
            return OR if isinstance(node.op, ast.Or) else AND
        case ast.UnaryOp():
            return NOT if isinstance(node.op, ast.Not) else UNARY
        case ast.Constant(value=int()) if not isinstance(node.value, bool):
            return NUMBER
    return _KINDS.get(type(node), ATOM)


def required(parent: ast.AST, child: ast.AST) -> int:
    """The lowest precedence that can stand in a child's place without parentheses."""
    match parent:
        case ast.BinOp(op=ast.Pow()):
            return AWAIT if child is parent.left else UNARY
        case ast.BinOp():
            return precedence(parent) + (child is parent.right)
        case ast.BoolOp() | ast.Compare() | ast.Await():
            return precedence(parent) + 1
        case ast.UnaryOp():
            return precedence(parent)
        case ast.IfExp():
            return CONDITIONAL if child is parent.orelse else OR
        case ast.Attribute():
            return ATOM
        case ast.Call(func=operand) | ast.Subscript(value=operand) if child is operand:
            return NUMBER
        case ast.Dict() if any(
            key is None and value is child for key, value in zip(parent.keys, parent.values, strict=True)
        ):
            return COMPARISON + 1
        case ast.Starred():
            return COMPARISON + 1
        case ast.comprehension() | ast.FormattedValue() | ast.Slice():
            return OR
    return LAMBDA


def at_least(text: Text, level: int) -> str:
    """The code, in parentheses if it binds more loosely than a level or breaks a line outside brackets."""
    broken = "\n" in text.code and parse(f"_ = {text.code}\n", statements=1) is None
    return f"({text.code})" if text.precedence < level or broken else text.code


def in_place_of(source: Source, node: ast.expr, text: Text) -> Edit:
    """The edit that puts code where an expression is, with the parentheses that the place calls for."""
    start, end = source.span(node)
    parent = next(source.ancestors(node))
    enclosed = source.text[start - 1 : start] == "(" and source.text[end : end + 1] == ")"
    code = text.code if enclosed and text.precedence > BARE else at_least(text, required(parent, node))
    if isinstance(node, ast.GeneratorExp) and getattr(parent, "args", None) == [node] and source.span(parent)[1] == end:  # type: ignore[arg-type]
        code = f"({code})"  # the parentheses of the call count as the generator's own
    code = reindent(code, "", indentation(source, node.lineno))
    before, after = source.text[start - 1 : start], source.text[end : end + 1]
    return Edit(start, end, " " * before.isalnum() + code + " " * after.isalnum())


def standalone(node: ast.expr, code: str) -> Text:
    """An expression's own code, as something that can move."""
    if isinstance(node, ast.Tuple):
        match parse(f"[{code}]"):
            case ast.Module([ast.Expr(ast.List([ast.Tuple()]))]) if not code.endswith(","):
                pass
            case _:
                return Text(f"({code})", ATOM)
    return Text(code, precedence(node))


def parse(code: str, statements: int | None = None) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(code)
    except (SyntaxError, ValueError):
        return None
    return tree if statements in (None, len(tree.body)) else None


def literal(value: object, quote: str = '"') -> Text:
    code = "..." if value is ... else repr(value)
    if isinstance(value, str | bytes) and quote == '"' and '"' not in code:
        code = code.replace("'", '"')
    if code.startswith("-"):
        return Text(code, UNARY)
    return Text(code, NUMBER if type(value) is int else ATOM)


def escape(text: str, quote: str) -> str:
    """Text as it is written between quotes."""
    return "".join(f"\\{c}" if c == quote[0] else c if c in "'\"" else repr(c)[1:-1] for c in text)


def docstring(text: str) -> str:
    """A literal with exactly this text, over as many lines as it has."""
    plain = all(c.isprintable() or c == "\n" for c in text) and '"""' not in text and not text.endswith(('"', "\\"))
    if plain:
        return "r" * ("\\" in text) + f'"""{text}"""'
    return '"""' + "\n".join(escape(line, '"') for line in text.split("\n")) + '"""'


def usual_quote(source: Source) -> str:
    return "'" if source.text.count("'") > source.text.replace('"""', "").count('"') else '"'


def indent_unit(source: Source) -> str:
    match = re.search(r"^(?:def|class|for|if) .*:\n([ \t]+)\S", source.text, re.MULTILINE)
    return match[1] if match else "    "


def indentation(source: Source, line: int) -> str:
    text = source.lines[line - 1].lstrip("\f")
    return text[: len(text) - len(text.lstrip(" \t"))]


def reindent(code: str, old: str, new: str) -> str:
    """Change the margin of every line but the first. Lines inside a string keep theirs, which is part of its value."""
    if "\n" not in code:
        return code
    strings = [found for found in literals(code) if not found.is_comment and "\n" in code[found.start : found.end]]

    def shifted(match: re.Match[str]) -> str:
        return match[0] if any(start < match.start() < end for start, end, _, _ in strings) else f"\n{new}"

    return re.sub(rf"\n(?!\n|\Z)(?:{re.escape(old)}|[ \t]*)", shifted, code)


def splice(source: Source, start: int, end: int, edits: Iterable[Edit]) -> str:
    pieces = []
    for edit in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [source.text[start : edit.start], edit.text]
        start = edit.end
    return "".join([*pieces, source.text[start:end]])


def colon_after(source: Source, offset: int) -> int:
    """The offset just past the next colon that is in no string, comment or bracket opened on the way."""
    depth = 0
    while match := _PUNCTUATION.search(source.text, offset):
        offset = next(literals(source.text, match.start())).end if match[0] in "#'\"" else match.end()
        depth = max(0, depth + (match[0] in "([{") - (match[0] in ")]}"))
        if match[0] == ":" and not depth:
            break
    return offset


def is_name(name: object) -> bool:
    """Whether a string can be written as an identifier and stay the same string."""
    return (
        isinstance(name, str)
        and name.isidentifier()
        and not keyword.iskeyword(name)
        and name != "__debug__"
        and unicodedata.is_normalized("NFKC", name)
    )


def is_template_string(source: Source, node: ast.AST) -> bool:
    """Whether a node is a t-string. On a Python without them, the tree has the call `_(fields)` in its place."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "_" and source.masked:
        return not source.segment(node).startswith("_")
    return type(node).__name__ == "TemplateStr"


def is_mangled(name: str) -> bool:
    return name.startswith("__") and not name.endswith("__")


def first_line(statement: ast.AST) -> int:
    return getattr((getattr(statement, "decorator_list", None) or [statement])[0], "lineno", 0)


def last_line(node: ast.AST) -> int:
    return getattr(node, "end_lineno", 0) or 0


def line_end(source: Source, line: int) -> int:
    """The offset of a line's line feed."""
    return source.line_starts[line] - 1


def has_own_lines(source: Source, statement: ast.stmt) -> bool:
    start, end = source.span(statement)
    before = source.text[source.line_starts[statement.lineno - 1] : start]
    after = source.text[end : line_end(source, last_line(statement))].strip()
    continued = source.lines[statement.lineno - 2].endswith("\\") and statement.lineno - 1 not in source.comments
    return not before.strip() and not continued and after[:1] in ("", "#")


def comments_in(source: Source, first: int, last: int) -> list[str]:
    return [source.comments[line].rstrip() for line in range(first, last + 1) if line in source.comments]


@lru_cache(maxsize=256)
def brief(node: ast.AST) -> str:
    """An expression, shortened for a message."""
    code = ast.unparse(node).partition("\n")[0]
    return f"`{code}`" if len(code) <= 60 else f"`{code[:57]}...`"
