"""Gives the functions in which a capture meets a decision other code, and afterwards gives them their own back."""

from __future__ import annotations
import __future__

import ast
import contextlib
import copy
import dis
import gc
import inspect
import warnings
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

from trueup_onnx.capture.checks import syntax
from trueup_onnx.capture.control_flow.compiling import PREFIX, Compiler, can_rewrite, without_yields
from trueup_onnx.model_code import is_model_code
from trueup_onnx.torch_internals import frames

# How these are compiled depends on the rest of the file.
_INCIDENTAL = frozenset({"PUSH_NULL", "NOP", "EXTENDED_ARG", "LOAD_CLOSURE", "COPY_FREE_VARS"})


class Rewriter:
    def __init__(self) -> None:
        self._tried: set[tuple[CodeType, str]] = set()
        self._generated: dict[int, CodeType] = {}
        self._originals: dict[FunctionType, CodeType] = {}
        self._pushing: dict[int, CodeType] = {}
        self._copies: dict[Callable[..., Any], FunctionType] = {}

    def is_generated(self, code: CodeType) -> bool:
        return id(code) in self._generated

    def rewrite(self, frame: FrameType) -> bool:
        """Rewrite the function that a frame runs, and say whether that is news."""
        code = frame.f_code
        if self.is_generated(code) or not (is_model_code(frame) or frames.is_layer(frame)):
            return False
        key = code, code.co_filename
        if key in self._tried:
            return False
        self._tried.add(key)
        replacement = _rewritten(code)
        if replacement is None:
            return False
        self._generated.update((id(each), each) for each in _nested(replacement))
        if code.co_flags & inspect.CO_GENERATOR:
            self._pushing[id(code)] = replacement
            return True
        for function in _functions(frame):
            self._originals.setdefault(function, function.__code__)
            function.__code__ = _with_replaced(function.__code__, code, replacement)
        return True

    def rewritten(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A rewritten copy of one of our own functions."""
        if function not in self._copies:
            code = _rewritten(function.__code__)
            assert code is not None
            self._copies[function] = FunctionType(code, function.__globals__, None, function.__defaults__)
        return self._copies[function]

    def pushing(self, found: Any) -> Callable[..., None] | None:
        """A generator function keeps its code, since only a rewritten `for` can use the new one."""
        function = found.__func__ if type(found) is MethodType else found
        if type(function) is not FunctionType or (code := self._pushing.get(id(function.__code__))) is None:
            return None
        made = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
        made.__kwdefaults__ = function.__kwdefaults__
        return made if found is function else MethodType(made, found.__self__)

    def restore(self) -> None:
        for function, code in self._originals.items():
            function.__code__ = code


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        yield from _nested(each) if isinstance(each, CodeType) else ()


def _with_replaced(code: CodeType, old: CodeType, new: CodeType) -> CodeType:
    """For the function around a nested one, the code that makes the rewritten one."""
    if code is old:
        return new
    if not any(each is old for each in _nested(code)):
        return code
    return code.replace(
        co_consts=tuple(_with_replaced(x, old, new) if isinstance(x, CodeType) else x for x in code.co_consts)
    )


def _functions(frame: FrameType) -> list[FunctionType]:
    """Those that run a frame's code or make functions that do. Searching all objects is the slow way."""
    code = frame.f_code
    if not code.co_flags & inspect.CO_NESTED:
        receiver = frames.variables(frame).get(code.co_varnames[0]) if code.co_argcount else None
        for namespace in (frame.f_globals, *map(vars, type(receiver).__mro__)):
            found = namespace.get(code.co_name)
            while found is not None and getattr(found, "__code__", None) is not code:
                found = getattr(found, "__wrapped__", None)
            if isinstance(found, FunctionType):
                return [found]
    in_file = (x for x in gc.get_objects() if type(x) is FunctionType and x.__code__.co_filename == code.co_filename)
    return [x for x in in_file if any(each is code for each in _nested(x.__code__))]


def _rewritten(code: CodeType) -> CodeType | None:
    nodes = syntax(code.co_filename)
    for node in nodes:
        if not isinstance(node, ast.FunctionDef | ast.Lambda) or getattr(node, "name", "<lambda>") != code.co_name:
            continue
        first_line = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        if first_line != code.co_firstlineno or not can_rewrite(without_yields(node)):
            continue
        owners = [
            x.name for x in nodes if isinstance(x, ast.ClassDef) and x.lineno <= first_line <= (x.end_lineno or 0)
        ]
        bare = _bare(node)
        # The file may have been edited since it was imported, and a line may hold several lambdas.
        if _is_same(_compiled(bare, code, owners), code):
            constants: dict[str, Any] = {}
            new = _compiled(Compiler(constants).function(without_yields(bare)), code, owners)
            return _filled(new, constants, code.co_name) if new.co_freevars == code.co_freevars else None
    return None


def _bare(node: ast.FunctionDef | ast.Lambda) -> ast.FunctionDef | ast.Lambda:
    """A copy without what is evaluated outside the function. The function object keeps that."""
    node = copy.deepcopy(node)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    if isinstance(node, ast.FunctionDef):
        node.decorator_list = []
        vars(node).update(type_params=[])
    return node


def _compiled(function: ast.FunctionDef | ast.Lambda, like: CodeType, owners: list[str]) -> CodeType:
    """Compile a function with the free variables of another, in its class, whose name goes into private names."""
    free = like.co_freevars
    name = getattr(function, "name", "<lambda>")
    is_global = isinstance(function, ast.FunctionDef) and name not in free
    opening = f"global {name}" if is_global else "pass"
    module = ast.parse(f"class {owners[-1] if owners else '_'}:\n def {PREFIX}({', '.join(free)}): {opening}")
    maker: Any = module.body[0].body[0]  # type: ignore[attr-defined]
    maker.body.append(ast.Expr(function) if isinstance(function, ast.Lambda) else function)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        compiled = compile(
            ast.fix_missing_locations(module), like.co_filename, "exec", __future__.annotations.compiler_flag, True
        )
    return list(_nested(compiled))[3]


def _is_same(first: CodeType, second: CodeType) -> bool:
    def steps(code: CodeType) -> list[Any]:
        found = (x for each in _nested(code) for x in dis.get_instructions(each) if x.opname not in _INCIDENTAL)
        return [repr(x.argval) if x.opcode in _MEANINGFUL and _is_plain(x.argval) else x.opname[:4] for x in found]

    if any(name.startswith("@py") for each in _nested(second) for name in each.co_names):  # pytest has rewritten it
        return set(first.co_varnames) <= set(second.co_varnames)
    these, those = steps(first), steps(second)
    is_postponed = second.co_flags & __future__.annotations.compiler_flag
    has_annotations = not is_postponed and len(list(_nested(first))) > 1 and len(these) < len(those)
    return these == those or (has_annotations and set(first.co_names) <= set(second.co_names))


def _is_plain(argument: Any) -> bool:
    return (
        not isinstance(argument, CodeType | frozenset) and "<locals>" not in str(argument) and "\n" not in str(argument)
    )


_MEANINGFUL = {*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hascompare, dis.opmap.get("BINARY_OP")}


def _filled(code: CodeType, constants: dict[str, Any], name: str) -> CodeType:
    """With our objects in place of the strings that stood for them, and the function's name on its pieces."""

    def fill(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return _filled(constant, constants, name)
        return (constants.get(constant) or constant) if isinstance(constant, str) else constant

    own_name = name if code.co_name.startswith(PREFIX) else code.co_name
    return code.replace(co_consts=tuple(map(fill, code.co_consts)), co_name=own_name)


@contextlib.contextmanager
def rewriter() -> Iterator[Rewriter]:
    made = Rewriter()
    try:
        yield made
    finally:
        made.restore()
