"""The FX graph that `torch.export` is recording, as a tape that can be marked and wound back."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

import sympy
import torch
import torch.export._trace
from torch import fx
from torch._inductor.fx_passes import dedupe_symint_uses
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental import proxy_tensor
from torch.fx.experimental.sym_node import SymNode, wrap_node
from torch.fx.node import has_side_effect
from torch.utils.hooks import RemovableHandle

from trueup_onnx.torch_internals.patches import patched
from trueup_onnx.torch_internals.shapes import Expression, ShapeEnv, Symbolic

_library = torch.library.Library("trueup_onnx", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define("mark(str kind) -> ()")  # type: ignore[no-untyped-call]
_MARK = has_side_effect(torch.ops.trueup_onnx.mark.default)
MARK = "trueup_onnx::mark"
"""An operator that is never run. Its first argument says what it marks, and the others are free."""

_aten = torch.ops.aten
_MEASURES = (_aten.sym_size.int, _aten.sym_stride.int, _aten.sym_numel.default, _aten.sym_storage_offset.default)
_LOGIC = {sympy.And: operator.and_, sympy.Or: operator.or_, sympy.Not: torch.sym_not}


class Tape:
    """Made inside the model's call, while the tracer is active."""

    def __init__(self) -> None:
        self._tracer: Any = proxy_tensor.get_proxy_mode().tracer  # type: ignore[union-attr]
        self._fake_mode: Any = torch._guards.detect_fake_mode()
        self.graph: fx.Graph = self._tracer.graph
        self.environment: ShapeEnv = cast(Any, self._fake_mode).shape_env
        # With dynamic sizes, making an entry in the cache of fake results costs more than the entries save.
        if self.environment.backed_var_to_val:
            cast(Any, self._fake_mode).cache_enabled = False

    def calling_modules(self, handler: Callable[..., Any]) -> contextlib.AbstractContextManager[None]:
        """Have `handler(call, module, args, kwargs)` make the calls of submodules."""
        tracer, call_module = self._tracer, self._tracer.call_module

        def call(*args: Any) -> Any:
            depth = len(tracer.module_stack)
            try:
                return call_module(*args)
            finally:  # the tracer loses track of the running module when an exception leaves one
                while len(tracer.module_stack) > depth:
                    tracer.module_stack.popitem()

        def calling(module: Any, forward: Any, *arguments: Any) -> Any:
            return handler(functools.partial(call, module, forward, *arguments), module, *arguments)

        return patched(tracer, "call_module", calling)

    def is_recording(self) -> bool:
        """False while an operator works out its result's sizes, and inside the functions given to `torch.cond`."""
        mode = proxy_tensor.get_proxy_mode()
        return mode is not None and mode.tracer is self._tracer and not torch.compiler.is_dynamo_compiling()

    def last(self) -> fx.Node:
        return self.graph._root.prev

    def since(self, node: fx.Node) -> list[fx.Node]:
        found = []
        while (node := node.next) is not self.graph._root:
            found.append(node)
        return found

    def mark(self, kind: str, *args: Any, trace: str = "") -> fx.Node:
        node: fx.Node = self._tracer.create_node("call_function", _MARK, (kind, *args), {})
        node.meta.update(val=None, stack_trace=trace or "unknown")
        return node

    def operand(self, value: Any) -> Any:
        """The node that holds a tensor or a symbolic number. A plain number stays as it is."""
        proxy = self._tracer.unwrap_proxy(value)
        return self.formula(proxy.node.expr) if isinstance(proxy, Symbolic) else self._tracer.create_arg(proxy)

    def formula(self, expression: Expression) -> Any:
        """A node that computes an expression in the sizes, for one that no traced code has computed."""
        if not expression.free_symbols:
            return python_type(expression)(expression)
        if expression.is_Symbol:
            return self._tracer.sympy_expr_tracker[expression].proxy.force().node
        function = _LOGIC.get(expression.func) or proxy_tensor._sympy_handlers()[expression.func]
        first, *others = expression.args
        if len(others) > 1:  # a + b + c
            others = [expression.func(*others)]
        operands = tuple(map(self.formula, (first, *others)))
        node = self._tracer.create_node("call_function", function, operands, {})
        node.meta["val"] = symbolic_number(self.environment, expression)
        return node

    def bind(self, node: fx.Node, value: Any) -> None:
        """From now on, record a use of this new tensor or symbolic number as a use of the node."""
        symbols = dict(self._tracer.sympy_expr_tracker)
        with untraced():
            proxy_tensor.track_tensor_tree(value, fx.Proxy(node, self._tracer), constant=None, tracer=self._tracer)
        self._tracer.sympy_expr_tracker.update(symbols)

    def save(self) -> Callable[[], None]:
        """Returns a function that makes the tracer forget which nodes it has given to values since now."""
        tracer = self._tracer
        tables = tracer.tensor_tracker.data, tracer.symnode_tracker.sym_node_dict, tracer.sympy_expr_tracker
        copies = [dict(table) for table in tables]
        self._fake_mode.epoch += 1  # or a second `item()` or `nonzero()` of a tensor would reuse the first one's node

        def restore() -> None:
            self._fake_mode.epoch += 1
            for table, copy in zip(tables, copies, strict=True):
                table.clear()
                table.update(copy)

        return restore

    def hoist_sizes(self, begin: fx.Node) -> None:
        """Move reads of older tensors' sizes before a mark. The tracer makes them on first use, and reuses them."""
        later = self.since(begin)
        inside = set(later)
        for node in later:
            if node.target in _MEASURES and node.args[0] not in inside:
                begin.prepend(node)

    def erase(self, begin: fx.Node) -> None:
        """Remove a mark and all that was recorded after it."""
        self.hoist_sizes(begin)
        for node in reversed([begin, *self.since(begin)]):
            self.graph.erase_node(node)

    def erase_unfinished(self, before: fx.Node) -> None:
        """The tracer adds an operator's node first, and leaves it there if the operator then fails."""
        for node in reversed(self.since(before)):
            if node.op == "call_function" and "val" not in node.meta and not node.users:
                self.graph.erase_node(node)

    def follows_contents(self, tensors: Iterable[torch.Tensor]) -> bool:
        return any(isinstance(tensor, FakeTensor) and tensor.constant is not None for tensor in tensors)

    def forget_contents(self, tensors: Iterable[torch.Tensor]) -> None:
        """The tracer follows the contents of `torch.tensor(0)` through writes, also those of a side not taken."""
        for tensor in tensors:
            if isinstance(tensor, FakeTensor):
                if tensor.constant is not None:
                    self._fake_mode.fake_tensor_converter.invalidate_constant_aliases(tensor.constant)
                    tensor.constant = None
                slot = self._tracer.tensor_tracker.get(tensor)
                if slot is not None and slot.constant is not None:
                    self._tracer.tensor_tracker[tensor] = type(slot)(slot.proxy, None)

    def keep_as_recorded(self) -> None:
        """Keep `torch.export` from tidying the graph, as it knows nothing of the marks.

        It would drop unused nodes, and move what `no_grad` or `autocast` encloses into a subgraph.
        """
        self.graph.eliminate_dead_code = lambda *_: False  # type: ignore[method-assign]
        modes = torch.amp.autocast_mode
        for node in reversed(self.graph.nodes):
            if node.target in (modes._enter_autocast, modes._exit_autocast, torch._C._set_grad_enabled):
                self.graph.erase_node(node)


def python_type(expression: Expression) -> type:
    return bool if expression.kind is sympy.core.kind.BooleanKind else int if expression.is_integer else float


def symbolic_number(environment: ShapeEnv, expression: Expression, kind: type | None = None) -> Any:
    """A `SymInt`, `SymFloat` or `SymBool` that no node holds yet."""
    return wrap_node(SymNode(expression, environment, kind or python_type(expression), None))


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """Work on fake tensors without leaving nodes."""
    with torch._C.DisableTorchFunction(), proxy_tensor.disable_proxy_modes_tracing():
        yield


@contextlib.contextmanager
def intercepting_calls(model: torch.nn.Module, handler: Callable[[Callable[[], Any], Any], Any]) -> Iterator[None]:
    """Have `handler(call, arguments)` make the model's outermost call, hooks included."""
    inner = model._call_impl

    def outermost(*args: Any, **kwargs: Any) -> Any:
        del vars(model)["_call_impl"]
        return handler(functools.partial(inner, *args, **kwargs), (model, args, kwargs))

    vars(model)["_call_impl"] = outermost
    try:
        with (  # these would merge equal sizes across the marks
            patched(dedupe_symint_uses, "dedupe_symints", lambda graph: None),
            patched(torch.export._trace, "apply_runtime_assertion_pass", lambda *same: same),
            # And this would make an output of a buffer's last assignment, on whichever path that is.
            patched(torch.export._trace, "register_buffer_assignment_hook", lambda *_: RemovableHandle(OrderedDict())),
        ):
            yield
    finally:
        vars(model).pop("_call_impl", None)


def python_original(function: object) -> Callable[..., Any] | None:
    """The function that was given to `torch.jit.script`, unless the scripted one was loaded from a file."""
    return getattr(function, "_torchdynamo_inline", None)
