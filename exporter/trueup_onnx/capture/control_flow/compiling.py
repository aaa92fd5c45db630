"""Turns a function's syntax tree into pieces, which share its variables, and the statements that run them.

def f(x):                def f(x):
    if x.sum() > 0:          def piece_0(): return x.sum() > 0
        x = x * 2            def piece_1(): nonlocal x; x = x * 2
    return x                 def piece_2(): return x
                             return Function([If(0, [Simple(1)]), Return(2)]).call(piece_0, piece_1, piece_2)
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from trueup_onnx.capture import checks
from trueup_onnx.capture.control_flow import liveness, loops, statements, substitutes

_Node = TypeVar("_Node", bound=ast.AST)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_JUMPS = (ast.Return, ast.Break, ast.Continue, ast.Raise)
PREFIX = "_trueup_"
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_ITEMS, _RESULT, _DEFAULT = f"{PREFIX}items", f"{PREFIX}result", f"{PREFIX}default"
# What comes before the loops of a comprehension, inside them and after them.
_COLLECTIONS = {
    ast.ListComp: (f"{_RESULT} = []", f"{_RESULT}.append(item)", f"return {_RESULT}"),
    ast.GeneratorExp: (f"{_RESULT} = []", f"{_RESULT}.append(item)", f"return {_RESULT}"),
    ast.SetComp: (f"{_RESULT} = {{*()}}", f"{_RESULT}.add(item)", f"return {_RESULT}"),
    ast.DictComp: (f"{_RESULT} = {{}}", f"{_RESULT}.update({{key: value}})", f"return {_RESULT}"),
}
_SEARCHES = {
    "any": ("if item: return True", "return False"),
    "all": ("if not item: return False", "return True"),
    "next": ("return item", f"return next(iter(()), *{_DEFAULT})"),
}


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Those below a node that belong to its scope."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from own_nodes(child)


def can_rewrite(function: ast.FunctionDef | ast.Lambda) -> bool:
    for node in own_nodes(function):
        if isinstance(node, ast.Yield | ast.YieldFrom | ast.Await):
            return False
        if isinstance(node, ast.Name) and node.id in ("locals", "eval", "exec"):
            return False
        if any(isinstance(x, _JUMPS[:3]) for part in getattr(node, "finalbody", ()) for x in (part, *own_nodes(part))):
            return False
    return True


def without_yields(function: ast.FunctionDef | ast.Lambda) -> ast.FunctionDef | ast.Lambda:
    """For a generator, a function that calls a `Consumer` with each item, and returns when that has had enough.

    A `yield` stays if it is no statement of its own, or is in a `try` or `with`, which would see the loop's errors.
    """

    def replace(block: list[ast.stmt]) -> None:
        for position, statement in enumerate(block):
            match statement:
                case ast.Expr(ast.Yield(item)) if item:
                    block[position] = _parse(f"if not {statements.CONSUMER}(item): return", statement, item=item)
                case ast.If() | ast.For() | ast.While():
                    replace(statement.body)
                    replace(statement.orelse)

    if isinstance(function, ast.Lambda) or not any(isinstance(x, ast.Yield) for x in own_nodes(function)):
        return function
    function = copy.deepcopy(function)
    replace(function.body)
    function.args.kwonlyargs.append(ast.arg(statements.CONSUMER))
    function.args.kw_defaults.append(None)
    return function


def _parse(template: str, at: Any, **parts: Any) -> Any:
    """A statement from a template whose names stand for nodes, placed at another node's line."""

    class Filling(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return parts.get(node.id, node)

    statement = ast.parse(template).body[0]
    for node in ast.walk(statement):
        if hasattr(node, "lineno"):
            vars(node).update(lineno=at.lineno, end_lineno=at.lineno, col_offset=0, end_col_offset=0)
    return Filling().visit(statement)


def _variables(function: ast.FunctionDef) -> set[str]:
    arguments = function.args
    found = {
        x.arg
        for x in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, arguments.vararg, arguments.kwarg)
        if x
    }
    nodes = [
        node
        for statement in function.body
        for node in (statement, *(() if isinstance(statement, _SCOPES) else own_nodes(statement)))
    ]
    private = {x for node in nodes if isinstance(node, ast.comprehension) for x in ast.walk(node.target)}
    for node in nodes:
        if isinstance(node, ast.Name):
            found |= {node.id} if not isinstance(node.ctx, ast.Load) and node not in private else set()
        elif isinstance(node, ast.alias):
            found.add(node.asname or node.name.partition(".")[0])
        else:
            found |= {name for field in ("name", "rest") if isinstance(name := getattr(node, field, None), str)}
    return found


def _always_jumps(block: Sequence[ast.stmt]) -> bool:
    last = block[-1] if block else None
    return isinstance(last, _JUMPS) or (
        isinstance(last, ast.If) and _always_jumps(last.body) and _always_jumps(last.orelse)
    )


def _with_else(block: list[ast.stmt]) -> list[ast.stmt]:
    """What follows `if test: return` is that statement's `else`, which spares the file a second `If`."""
    for position, statement in enumerate(block):
        if isinstance(statement, ast.If) and not checks.is_check(statement):
            for jumping, other in ((statement.body, statement.orelse), (statement.orelse, statement.body)):
                if _always_jumps(jumping) and block[position + 1 :]:
                    other.extend(block[position + 1 :])
                    del block[position + 1 :]
            _with_else(statement.body)
            _with_else(statement.orelse)
        elif isinstance(statement, ast.For | ast.While):
            _with_else(statement.body)
    return block


class _Expressions(ast.NodeTransformer):
    """Sends calls, subscripts, `is` and `in` through `substitutes`."""

    def __init__(self, constants: dict[str, Any]) -> None:
        self.constants = constants
        """Objects to put into the compiled code, in place of these strings."""

    def _name(self) -> str:
        self.constants[name := f"{PREFIX}{len(self.constants)}"] = None
        return name

    def _constant(self, value: Any, at: ast.AST) -> ast.expr:
        self.constants[name := self._name()] = value
        return ast.copy_location(ast.Constant(name), at)

    def _substitute(self, template: str, at: ast.AST, **parts: Any) -> Any:
        return _parse(template, at, substitutes=self._constant(substitutes.Substitutes, at), **parts).value

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Name("zip"), [ast.Starred(rows)], []):
                return self._substitute("substitutes.starred(a, b)", node, a=node.func, b=rows)  # type: ignore[no-any-return]
        node.func = self._substitute("substitutes.function(found)", node, found=node.func)
        return node

    def visit_Compare(self, node: ast.Compare) -> Any:
        self.generic_visit(node)
        operator, other = node.ops[0], node.comparators[0]
        if len(node.ops) > 1 or (isinstance(other, ast.Constant) and other.value is None):
            return node
        if isinstance(operator, ast.Is | ast.IsNot):
            negation = "not " if isinstance(operator, ast.IsNot) else ""
            return self._substitute(f"{negation}substitutes.is_same(a, b)", node, a=node.left, b=other)
        if isinstance(operator, ast.In | ast.NotIn):
            node.comparators = [self._substitute("substitutes.searchable(a)", node, a=other)]
        return node

    def visit_Match(self, node: ast.Match) -> ast.stmt:
        if any(isinstance(each, ast.MatchSingleton) for case in node.cases for each in ast.walk(case.pattern)):
            node.subject = self._substitute("substitutes.plain(a)", node.subject, a=node.subject)
        self.generic_visit(node)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        for position, part in enumerate(parts):
            if not isinstance(part, ast.Slice | ast.Constant | ast.Starred):
                parts[position] = self._substitute("substitutes.index(a)", node, a=part)
        index = node.slice = node.slice if isinstance(node.slice, ast.Tuple) else parts[0]
        if isinstance(index, ast.Constant) or isinstance(node.ctx, ast.Del):
            return node
        if isinstance(node.ctx, ast.Store) or isinstance(index, ast.Tuple):
            node.value = self._substitute("substitutes.keyed(a)", node, a=node.value)
            return node
        if isinstance(index, ast.Slice):
            parts = [each or _parse("None", node).value for each in (index.lower, index.upper, index.step)]
            index = self._substitute("substitutes.slice(a, b, c)", node, **dict(zip("abc", parts, strict=True)))
        return self._substitute("substitutes.subscript(items, index)", node, items=node.value, index=index)  # type: ignore[no-any-return]


class Compiler(_Expressions):
    """Rewrites one function. As a transformer, it rewrites the expressions in a piece."""

    def __init__(self, constants: dict[str, Any]) -> None:
        super().__init__(constants)
        self._definitions: list[ast.stmt] = []
        self._pieces: list[ast.expr] = []
        self._reads: list[liveness.Names] = []
        self._declarations: list[ast.stmt] = []
        self._first_argument: str | None = None

    def function(self, original: ast.FunctionDef | ast.Lambda, receiver: str | None = None) -> ast.FunctionDef:
        """The new definition, which has the original's arguments, defaults and decorators."""
        if isinstance(original, ast.Lambda):
            function: ast.FunctionDef = _parse(
                f"def {self._name()}(): return value", original.body, value=original.body
            )
            function.args, function.lineno = original.args, original.lineno
        else:
            function = original
        positional = [*function.args.posonlyargs, *function.args.args]
        self._first_argument = receiver or (positional[0].arg if positional else None)
        self._hold_first_argument(function)
        if not _always_jumps(function.body):
            function.body.append(_parse("return", function.body[-1]))
        body = _with_else(function.body)
        nodes = [
            node
            for statement in body
            if not isinstance(statement, _SCOPES)
            for node in (statement, *own_nodes(statement))
        ]
        outer = [node for node in nodes if isinstance(node, ast.Global | ast.Nonlocal)]
        variables = _variables(function) - {name for node in outer for name in node.names}
        self._declarations = [*map(copy.copy, outer), *(_parse(f"nonlocal {x}", function) for x in sorted(variables))]
        self._live, self._heads = liveness.analyse(body)
        shared = self._live[body[0]].always
        caught = (ast.unparse(node.type) for node in nodes if isinstance(node, ast.ExceptHandler) and node.type)
        handles_unbound = any("NameError" in each or "UnboundLocalError" in each for each in caught)
        compiled = self._constant(
            statements.Function(self._block(body), frozenset(variables), shared, self._reads, handles_unbound), function
        )
        call = _parse("return function.call()", function, function=compiled)
        call.value.args = self._pieces
        bindings = [_parse(f"{name}: 0", function) for name in sorted(variables)]
        function.body = [*map(copy.copy, outer), *bindings, *self._definitions, call]
        return function

    def _hold_first_argument(self, function: ast.FunctionDef) -> None:
        """`super()` finds its arguments in the calling frame, which will be a piece's."""
        for node in own_nodes(function):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "super" and not node.args:
                node.args = _parse(f"__class__, {self._first_argument}", node).value.elts

    def _piece(self, statement: ast.stmt, parameter: str = "") -> int:
        piece = _parse(f"def {self._name()}({parameter}): pass", statement)
        self._reads.append(liveness.reads(statement))
        piece.body = [*map(copy.copy, self._declarations), self.visit(statement)]
        self._definitions.append(piece)
        self._pieces.append(_parse(piece.name, statement).value)
        return len(self._pieces) - 1

    def _value(self, value: ast.expr) -> int:
        return self._piece(_parse("return value", value, value=value))

    def _block(self, block: Sequence[ast.stmt]) -> list[statements.Statement]:
        return [self._statement(each) for each in block if not isinstance(each, ast.Global | ast.Nonlocal)]

    def _statement(self, node: ast.stmt) -> statements.Statement:
        common = node.lineno, self._live[node]
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        may_decide = not checks.is_check(node) and not isinstance(node, _SCOPES)
        may_decide = may_decide and any(isinstance(each, ast.BoolOp | ast.IfExp) for each in own_nodes(node))
        if isinstance(node, ast.If) and not checks.is_check(node):
            return statements.If(*common, self._test(node.test), self._block(node.body), self._block(node.orelse))
        if isinstance(node, ast.While):
            is_endless = isinstance(node.test, ast.Constant) and bool(node.test.value) and not _breaks(node.body)
            test = self._test(node.test)
            return loops.While(
                *common, self._block(node.body), self._block(node.orelse), self._heads[node], test, is_endless
            )
        if isinstance(node, ast.For):
            assignment = _parse(f"target = {PREFIX}item", node, target=node.target)
            pieces = self._value(node.iter), self._piece(assignment, f"{PREFIX}item")
            has_break, blocks = _breaks(node.body), (self._block(node.body), self._block(node.orelse))
            return loops.For(*common, *blocks, self._heads[node], *pieces, has_break)
        if isinstance(node, ast.Break | ast.Continue):
            return statements.Jump(*common, leaves_loop=isinstance(node, ast.Break))
        if isinstance(node, ast.Return):
            return statements.Return(*common, self._piece(node), lines, may_decide)
        if inner := liveness.blocks(node):
            compiled = [self._block(block) for block in inner]
            for number, block in enumerate(inner):
                block[:] = [_parse(f"{PREFIX}run({number})", block[0])]
            has_finally = bool(getattr(node, "finalbody", None))
            return statements.Compound(*common, self._piece(node, f"{PREFIX}run"), compiled, has_finally)
        return statements.Simple(
            *common, self._piece(node), range(0) if isinstance(node, _SCOPES) else lines, may_decide
        )

    def _test(self, node: ast.expr) -> statements.Condition:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return statements.Not(self._test(node.operand))
        if not isinstance(node, ast.BoolOp):
            return statements.Test(self._value(node))
        test, *others = map(self._test, node.values)
        for other in others:
            test = statements.ShortCircuit(test, other, ends_on=isinstance(node.op, ast.Or))
        return test

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        """A `nonlocal` variable cannot be annotated."""
        value = node.value and self.visit(node.value)
        return _parse("target = value" if value else "pass", node, target=node.target, value=value)  # type: ignore[no-any-return]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        return Compiler(self.constants).function(node) if can_rewrite(node) else node

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        if not can_rewrite(node) or node.args.defaults or any(node.args.kw_defaults):
            return node
        return self._helper(node, node)

    def _untouched(self, node: _Node) -> _Node:
        return node

    visit_ClassDef = visit_AsyncFunctionDef = _untouched

    def _helper(self, function: ast.FunctionDef | ast.Lambda, at: ast.AST) -> ast.expr:
        helper = Compiler(self.constants).function(function, self._first_argument)
        self._definitions.append(helper)
        return _parse(helper.name, at).value  # type: ignore[no-any-return]

    def visit_Call(self, node: ast.Call) -> ast.expr:
        """`any`, `all` and `next` stop asking a generator expression early, so they get a loop of their own."""
        name = getattr(node.func, "id", None)
        if name in _SEARCHES and node.args and isinstance(node.args[0], ast.GeneratorExp):
            vars(node.args[0])["consumer"] = name
        return super().visit_Call(node)

    def _comprehension(self, node: _Comprehension) -> Any:
        """A comprehension becomes a function with loops."""
        if any(isinstance(x, ast.NamedExpr | ast.Await) for x in ast.walk(node)):
            return node
        outermost = self.visit(node.generators[0].iter)
        node.generators[0].iter = _parse(_ITEMS, node).value
        collecting = self._loops(node, *_COLLECTIONS[type(node)])
        if not isinstance(node, ast.GeneratorExp):
            return _parse("helper(items)", node, helper=collecting, items=outermost).value
        generator = _Expressions(self.constants).visit(copy.deepcopy(node))
        as_written = _parse(f"lambda {_ITEMS}: generator", node, generator=generator).value
        forms = _parse("{'list': a, 'as written': b}", node, a=collecting, b=as_written).value
        if consumer := vars(node).get("consumer"):
            forms.keys.append(_parse(repr(consumer), node).value)
            forms.values.append(self._loops(node, "pass", *_SEARCHES[consumer]))
        is_map = len(node.generators) == 1 and not node.generators[0].ifs
        template = f"substitutes.generator(a, {is_map}, b, {'next' if consumer == 'next' else None})"
        return self._substitute(template, node, a=outermost, b=forms)

    def _loops(self, node: _Comprehension, start: str, step: str, end: str) -> ast.expr:
        """A function that runs `step` for each item of a comprehension."""
        node = copy.deepcopy(node)
        if isinstance(node, ast.DictComp):
            inner = _parse(step, node.key, key=node.key, value=node.value)
        else:
            inner = _parse(step, node.elt, item=node.elt)
        for generator in reversed(node.generators):
            for test in reversed(generator.ifs):
                guard = _parse("if test: pass", test, test=test)
                inner, guard.body = guard, [inner]
            loop = _parse("for target in items: pass", generator.target, target=generator.target, items=generator.iter)
            inner, loop.body = loop, [inner]
        function = _parse(f"def {self._name()}({_ITEMS}, *{_DEFAULT}): {start}; {end}", node)
        function.body.insert(1, inner)
        return self._helper(function, node)

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension


def _breaks(block: Sequence[ast.stmt]) -> bool:
    def inner(statement: ast.stmt) -> list[list[ast.stmt]]:
        if isinstance(statement, ast.For | ast.While):
            return [statement.orelse]
        return [statement.body, statement.orelse] if isinstance(statement, ast.If) else liveness.blocks(statement)

    return any(isinstance(statement, ast.Break) or any(map(_breaks, inner(statement))) for statement in block)
