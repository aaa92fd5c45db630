"""Temporary changes to PyTorch, through which a capture sees and steers its reasoning about sizes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import sympy
import torch._dynamo.config
import torch.export._trace
from torch.fx.experimental import proxy_tensor, symbolic_shapes
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from trueup_onnx.torch_internals import pytree
from trueup_onnx.torch_internals.calls import unwatched
from trueup_onnx.torch_internals.operators import OpOverload
from trueup_onnx.torch_internals.shapes import Expression

Patch = contextlib.AbstractContextManager[None]


@contextlib.contextmanager
def patched(owner: object, name: str, replacement: object) -> Iterator[None]:
    """Replace an attribute of a module or a class, which may be an inherited one."""
    own = vars(owner).get(name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        if own is None:
            delattr(owner, name)
        else:
            setattr(owner, name, own)


@contextlib.contextmanager
def overriding_class(kind: type, apparent: Callable[[Any], type]) -> Iterator[None]:
    """Give a class's instances another `__class__`. Assigning to `kind.__class__` would change the class's own."""
    original = kind.__getattribute__

    def getattribute(instance: Any, name: str) -> Any:
        return apparent(instance) if name == "__class__" else original(instance, name)  # type: ignore[call-arg]

    with patched(kind, "__getattribute__", getattribute):
        yield


@contextlib.contextmanager
def rewriting_integers(rewrite: Callable[[ShapeEnv, Expression, bool], Expression]) -> Iterator[None]:
    """Pass the expression of each new `SymInt` through a function. The graph still records the original arithmetic.

    The function is also told whether the tracer records this step, as it does the model's own arithmetic.
    """
    initialize, dispatch = SymNode.__init__, proxy_tensor.handle_sym_dispatch
    recording: list[None] = []

    def initializing(node: SymNode, expr: Any, shape_env: Any, pytype: type, *args: Any, **kwargs: Any) -> None:
        if pytype is int and getattr(expr, "args", None):
            expr = rewrite(shape_env, expr, bool(recording))
        initialize(node, expr, shape_env, pytype, *args, **kwargs)

    @unwatched
    def dispatching(*args: Any) -> Any:
        recording.append(None)
        try:
            return dispatch(*args)
        finally:
            recording.pop()

    with patched(SymNode, "__init__", initializing), patched(proxy_tensor, "handle_sym_dispatch", dispatching):
        yield


@contextlib.contextmanager
def remembering_arithmetic() -> Iterator[None]:
    """Operators work out the same few products and comparisons of sizes for strides, about a hundred times each."""
    results: dict[Any, dict[str, Any]] = {}

    def remembering(name: str) -> Callable[[SymNode, SymNode], SymNode]:
        original = getattr(SymNode, name)

        def calculate(a: SymNode, b: SymNode) -> SymNode:
            if proxy_tensor.get_proxy_mode() is not None or not isinstance(b, SymNode):
                return original(a, b)  # type: ignore[no-any-return]
            key = name, a.shape_env, a.expr, b.expr, a.hint, b.hint, a.pytype, b.pytype
            if key not in results:
                results[key] = vars(original(a, b))
            node = SymNode.__new__(SymNode)  # the tracer tells numbers apart by their nodes
            vars(node).update(results[key])
            return node

        return calculate

    with contextlib.ExitStack() as undo:
        for name in ("_add", "_sub", "_mul", "_eq", "_ne", "_lt", "_le", "_gt", "_ge"):
            undo.enter_context(patched(SymNode, name, remembering(name)))
        yield


def allowing_empty_inputs() -> Patch:
    """PyTorch tells sympy that an input's size is positive, so that `len(x) == 0` would be false without a test."""
    original: Any = symbolic_shapes.make_symbol  # type: ignore[attr-defined]

    def make_symbol(*args: Any, positive: bool | None = None, **assumptions: Any) -> Any:
        return original(*args, **assumptions, **({"nonnegative": True} if positive else {}))

    return patched(symbolic_shapes, "make_symbol", make_symbol)


def not_dividing_by_zero() -> Patch:
    """From `batch * length <= 0` PyTorch would conclude that both sizes are 0, by dividing by each in turn."""
    original = ShapeEnv._refine_ranges

    def refine(environment: ShapeEnv, fact: Expression) -> None:
        has_product = any(sum(bool(x.free_symbols) for x in each.args) > 1 for each in fact.atoms(sympy.Mul))
        may_be_zero = isinstance(fact, sympy.Le | sympy.Ge) and not fact.lts.is_positive
        if not (has_product and may_be_zero):
            original(environment, fact)

    return patched(ShapeEnv, "_refine_ranges", refine)


def broadcasting_to_views() -> Patch:
    """`broadcast_tensors` gives an operand back if its sizes seem to fit. The tracer would take it for the result."""
    functions: Any = torch._VF
    original = functions.broadcast_tensors
    return patched(functions, "broadcast_tensors", lambda operands: original([x[...] for x in operands]))


def observing_inputs(observe: Callable[[list[Any]], None]) -> Patch:
    """Show a function the leaves of the fake arguments, before `torch.export` calls the model with them."""
    original = torch.export._trace.make_fake_inputs  # type: ignore[attr-defined]

    def make_fake_inputs(*args: Any, **kwargs: Any) -> Any:
        made = original(*args, **kwargs)  # type: ignore[no-untyped-call]
        observe(pytree.tree_leaves(made[1:3]))
        return made

    return patched(torch.export._trace, "make_fake_inputs", make_fake_inputs)


def observing_equations(observe: Callable[[ShapeEnv, Expression], None]) -> Patch:
    """Show a function each equation that a `ShapeEnv` learns."""
    original = ShapeEnv._maybe_guard_rel

    def learn(environment: ShapeEnv, fact: Expression) -> None:
        if isinstance(fact, sympy.Eq):
            observe(environment, fact)
        original(environment, fact)

    return patched(ShapeEnv, "_maybe_guard_rel", learn)


class Question(NamedTuple):
    """PyTorch needs the value of an expression, and is about to record the example's answer as a guard."""

    environment: ShapeEnv
    expression: Expression
    hint: Any
    is_check: bool
    """Whether it comes from `torch._check`, which raises an error if the answer is no."""


@contextlib.contextmanager
def answering(answer: Callable[[Question], Any]) -> Iterator[None]:
    """Let a function answer in place of the `ShapeEnv`, which then learns nothing. It returns `None` to decline."""
    evaluate, expect_true = SymNode.evaluate, SymNode.expect_true

    def ask(node: Any, is_check: bool) -> Any:
        return answer(Question(node.shape_env, node.expr, node.hint, is_check))

    def evaluating(node: SymNode, *args: Any, **kwargs: Any) -> Any:
        found = ask(node, is_check=False)
        return evaluate(node, *args, **kwargs) if found is None else found

    def expecting(node: SymNode, *args: Any) -> Any:
        found = ask(node, is_check=True)
        return expect_true(node, *args) if found is None else bool(found)

    with patched(SymNode, "evaluate", evaluating), patched(SymNode, "expect_true", expecting):
        yield


def before_proofs(settle: Callable[[ShapeEnv, Expression, Any, bool], bool | None]) -> Patch:
    """Let a function answer `guard_or_false(test)` and its like, before sympy tries to prove that a test always holds.

    It gets the test, its value in the example and the answer for a test that may go either way.
    """
    original = symbolic_shapes._guard_or

    def guard_or(test: Any, default: bool) -> bool:
        node: Any = getattr(test, "node", None)
        found = settle(node.shape_env, node.expr, node.hint, default) if hasattr(node, "shape_env") else None
        return original(test, default) if found is None else found

    return patched(symbolic_shapes, "_guard_or", guard_or)


class Call(NamedTuple):
    """A call of an operator on fake tensors, which the tracer is about to record."""

    operator: OpOverload
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    record: Callable[[], Any]
    """Adds the node and returns its fake result. If that fails, it leaves no node."""
    replace_result: Callable[[Any], None]
    """Makes other fake tensors the result of the node that `record` added."""
    record_as: Callable[[Any], Any]
    """Adds the node with a fake result that is given, and returns that."""


def wrapping_calls(wrapper: Callable[[Call], Any]) -> Patch:
    """Let a function make each call that the tracer records."""
    original = proxy_tensor.proxy_call

    def call(mode: Any, operator: OpOverload, pre_dispatch: bool, args: Any, kwargs: Any) -> Any:
        def replace_result(result: Any) -> None:
            node = next(node for node in reversed(mode.tracer.graph.nodes) if node.target is operator)
            proxy = torch.fx.Proxy(node, mode.tracer)
            proxy_tensor.track_tensor_tree(result, proxy, constant=None, tracer=mode.tracer)

        def record() -> Any:
            try:
                return original(mode, operator, pre_dispatch, args, kwargs)
            except Exception:
                last = next(reversed(mode.tracer.graph.nodes))
                if last.target is operator and "val" not in last.meta:
                    mode.tracer.graph.erase_node(last)
                raise

        def record_as(result: Any) -> Any:
            tracer = mode.tracer
            operands = pytree.tree_map(tracer.unwrap_proxy, (args, kwargs))
            name = tracer.graph._target_to_str(operator.overloadpacket.__name__)
            proxy = tracer.create_proxy("call_function", operator, *operands, name=name)
            return proxy_tensor.track_tensor_tree(result, proxy, constant=None, tracer=tracer)

        return wrapper(Call(operator, args, kwargs, record, replace_result, record_as))

    return patched(proxy_tensor, "proxy_call", call)


@contextlib.contextmanager
def wrapping_autograd_functions(wrapper: Callable[[type, Callable[..., Any], tuple[Any, ...]], Any]) -> Iterator[None]:
    """Let a function make each call of an `autograd.Function` that has a `symbolic` method.

    An `apply` that was bound earlier may be C code, so it is `forward` that is wrapped, also in classes made meanwhile.
    """
    base: Any = torch.autograd.Function

    def wrap(function: Any) -> None:
        if not hasattr(function, "symbolic"):
            return
        original = getattr(function.forward, "unwrapped", function.forward)  # it may be inherited, and wrapped
        has_context = function.setup_context is base.setup_context

        @functools.wraps(original)
        def forward(*args: Any, **kwargs: Any) -> Any:
            result = wrapper(function, functools.partial(original, *args[:has_context], **kwargs), args[has_context:])
            if has_context:
                args[0].dirty_tensors = None  # `mark_dirty` may have been given copies, and matters only for gradients
            return result

        vars(forward)["unwrapped"] = original
        undo.enter_context(patched(function, "forward", staticmethod(forward)))

    with contextlib.ExitStack() as undo:
        pending = [base]
        while pending:
            wrap(function := pending.pop())
            pending += function.__subclasses__()
        undo.enter_context(patched(base, "__init_subclass__", classmethod(wrap)))
        yield


@contextlib.contextmanager
def without_extras() -> Iterator[None]:
    """Keep `torch.export` from work that an ONNX file has no use for: memory formats, ranges of sizes, assertions."""
    with (
        patched(proxy_tensor, "_extract_tensor_metadata", lambda tensor: None),
        patched(torch.export._trace, "produce_guards_and_solve_constraints", lambda *args, **kwargs: None),
        patched(torch.export._trace, "make_constraints", lambda *args, **kwargs: {}),
        torch._dynamo.config.patch(do_not_emit_runtime_asserts=True),
    ):
        yield
