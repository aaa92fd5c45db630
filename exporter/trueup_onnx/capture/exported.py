"""The front end for eager modules and exported programs, built on `torch.export`."""

from __future__ import annotations

import contextlib
import functools
import inspect
import io
import logging
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from trueup.diagnostics import Finding
from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.aten import autocast, in_place
from trueup_onnx.aten.fx import convert
from trueup_onnx.aten.graph import Graph, Node, Type, Var, all_nodes
from trueup_onnx.aten.overflow import check_overflows
from trueup_onnx.aten.pruning import prune
from trueup_onnx.aten.settling import settled
from trueup_onnx.capture import control_flow, stand_ins
from trueup_onnx.capture.control_flow import nesting
from trueup_onnx.capture.control_flow.session import LOOP, Plan
from trueup_onnx.capture.hidden_inputs import strides
from trueup_onnx.capture.recording import recording
from trueup_onnx.capture.sizes import reasoning
from trueup_onnx.capture.sizes.copies import check_copies
from trueup_onnx.capture.sizes.static import fixing_lines, mark_fixed
from trueup_onnx.errors import ExportError, Source, brief, diagnose, invalid, located
from trueup_onnx.inputs import isolation
from trueup_onnx.inputs.example import Example
from trueup_onnx.inputs.objects import FullName
from trueup_onnx.model_code import is_model_code
from trueup_onnx.torch_internals import frames, pytree
from trueup_onnx.torch_internals.shapes import GuardOnDataDependentSymNode, IntWrapper
from trueup_onnx.translate.program import AtenProgram

_BATCH_NORMS = (torch.nn.BatchNorm1d, torch.nn.BatchNorm2d, torch.nn.BatchNorm3d, torch.nn.SyncBatchNorm)
_WEIGHTS = (InputKind.PARAMETER, InputKind.BUFFER)


def capture(model: Any, example: Example) -> AtenProgram:
    try:
        with _quiet(), reasoning(example, control_flow.here, control_flow.refuse, control_flow.is_conditional):
            if isinstance(model, ExportedProgram):
                program = _pure_program(model, convert(model.graph_module), example)
                _check_example(program, example)
            else:
                program = _capture_eager(model, example)
    except ExportError:
        raise
    except Exception as error:
        raise ExportError(_explain(error, model)) from error
    check_overflows(program.graph)
    _free_final_squeezes(program.graph)
    mark_fixed(program.inputs)
    program.fixing_lines = fixing_lines(program.inputs)
    return program


def _capture_eager(model: torch.nn.Module, example: Example) -> AtenProgram:
    with control_flow.planning() as plan:
        try:
            program = _capture_all_paths(model, example, plan)
        except Exception as error:
            if not plan.asks_if_compiling:
                raise
            # What a model does for a compiler is often simpler, so that comes first. But it need not work at all.
            plan.passes_for_eager = True
            try:
                program = _capture_all_paths(model, example, plan)
            except Exception:
                raise error from error.__cause__
        _check_counters(program, lambda: _capture_all_paths(model, example, plan), plan)
    return program


def _capture_all_paths(model: torch.nn.Module, example: Example, plan: Plan) -> AtenProgram:
    while True:
        program = _pure_program(*_trace(model, example, plan), example)
        stale = next((node for node in all_nodes(program.graph) if node.operator == in_place.STALE), None)
        if stale is None:
            program.may_keep_state = plan.assigns_attributes
            return program
        # Within a wider region, each path knows which tensors are the same.
        (region,), reason = stale.args, "it changes a tensor that has a second name on only some paths"
        if region is None or plan.regions[region].extent == LOOP or not plan.widen(plan.regions[region], reason):
            finding = diagnose(rules.unsupported_mutation, reason=reason)
            help = "write `a = a + b` for `a += b`, or clone the tensor where it gets its second name"
            raise ExportError(located(finding._replace(help=help), stale.source))


def _check_counters(program: AtenProgram, capture_again: Callable[[], AtenProgram], plan: Plan) -> None:
    if not plan.counters.changed:
        return
    with plan.counters.advanced() as find_counter:
        try:
            later = capture_again()
        except Exception:  # the model need not work with numbers that it may never hold
            return
    if (counter := find_counter()) and not program.is_same_as(later):
        name = f"`{counter.key}`" if isinstance(counter.key, str) and counter.key != "cell_contents" else "a number"
        reason = f"some calls advance {name}, and the outputs depend on its old value"
        raise ExportError(located(diagnose(rules.unsupported_mutation, reason=reason), counter.source))


def _pure_program(exported: ExportedProgram, graph: Graph, example: Example) -> AtenProgram:
    check_copies(graph)
    has_regions = nesting.nest(graph)
    try:
        for node in all_nodes(graph):
            if node.operator == "python::_add_batch_dim":  # `vmap`, which the second trace resolves
                raise in_place.UnsupportedWrite(node)
        written = in_place.rewrite(graph)
    except in_place.UnsupportedWrite as error:
        if has_regions:
            reason = f"{error}, in a model with branches or loops"
            raise ExportError(located(diagnose(rules.unsupported_mutation, reason=reason), error.source)) from None
        exported = exported.run_decompositions({})
        graph, written = convert(exported.graph_module), {}
    for node in all_nodes(graph):
        node.operator = stand_ins.ORIGINALS.get(node.operator, node.operator)
    program = _program(exported, graph, example, set(written))
    if program.written and written:
        with autocast.suspended():
            program.settled = settled(
                graph, program.weights, {var: written[var] for var in program.written if var in written}
            )
    if has_regions:
        prune(graph)
    strides.resolve(graph)
    return program


def _free_final_squeezes(graph: Graph) -> None:
    read = {var for node in graph.nodes for var in node.uses()}
    for node in graph.nodes:
        if node.operator.partition(".")[0] == "aten::squeeze" and read.isdisjoint(node.outputs):
            node.operator = "python::squeeze_output"


def _check_example(program: AtenProgram, example: Example) -> None:
    for slot, var in zip(example.slots, program.graph.inputs, strict=True):
        assert isinstance(var.type, Type) and var.type.shape is not None
        if var.type.kind == "tensor" and len(var.type.shape) != slot.rank:
            raise invalid("args", f"the program was exported with {len(var.type.shape)} dimensions for {slot.name}")


def _trace(model: torch.nn.Module, example: Example, plan: Plan) -> tuple[ExportedProgram, Graph]:
    with isolation.attributes_kept(model):
        for module in model.modules():
            # Without a momentum, a norm reads its count of batches, but only for statistics that no file updates.
            if isinstance(module, _BATCH_NORMS) and module.momentum is None:
                module.momentum = 0.0
        with control_flow.following(model, plan):
            exported = _export(model, example)
    return exported, convert(exported.graph_module)


def _export(model: torch.nn.Module, example: Example) -> ExportedProgram:
    # Every dimension is AUTO, and is checked afterwards, where the refusal can name all that stayed static.
    shapes = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    values: list[Any] = []
    for slot in example.slots:
        if isinstance(slot.value, torch.Tensor):
            values.append(slot.for_model(slot.value.clone()))
            if slot.axes:
                shapes[values[-1]] = dict.fromkeys(slot.axes, Dim.AUTO)
        elif type(slot.value) is int:
            values.append(IntWrapper(slot.value))
            shapes[values[-1]] = Dim.DYNAMIC
        else:
            raise invalid("dynamic_shapes", f"{slot.name} cannot be dynamic; pass it as a tensor")
    args, kwargs = example.with_values(values)
    if len(shapes):
        _name_keywords(model, kwargs)
    spec = shapes.dynamic_shapes(model, args, kwargs) if len(shapes) else None  # type: ignore[no-untyped-call]
    args, kwargs = pytree.tree_map_only(IntWrapper, lambda wrapper: wrapper.val, (args, kwargs))
    with (
        recording(),
        stand_ins.packed_batches_unchecked(model),
    ):
        return torch.export.export(model, args, kwargs, dynamic_shapes=spec, strict=False)


def _name_keywords(model: torch.nn.Module, kwargs: dict[str, Any]) -> None:
    """PyTorch cannot match dynamic sizes with what `**kwargs` takes, so the signature gets a parameter for each."""
    signature = inspect.signature(model.forward)
    if extra := [name for name in kwargs if name not in signature.parameters]:
        *named, rest = signature.parameters.values()
        added = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in extra]
        forward: Any = functools.update_wrapper(functools.partial(model.forward), model.forward)
        forward.__signature__ = signature.replace(parameters=[*named, *added, rest])
        vars(model)["forward"] = forward  # undone with the other attributes


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """On failure PyTorch prints its partial graph and pages of advice, which would bury the diagnostic."""
    logger = logging.getLogger("torch")
    loggers = [logger, logging.getLogger("torch.fx.experimental.symbolic_shapes")]
    levels = [each.level for each in loggers]
    try:
        for each in loggers:
            each.setLevel(logging.CRITICAL)
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.filterwarnings("ignore", category=FutureWarning, module="copyreg")
            warnings.filterwarnings("ignore", "The tensor attributes? .*_flat_weights")
            yield
    finally:
        for each, level in zip(loggers, levels, strict=True):
            each.setLevel(level)


def _user_inputs(exported: ExportedProgram, graph: Graph, example: Example) -> list[Var]:
    specs = exported.graph_signature.input_specs
    leaves = [var for var, spec in zip(graph.inputs, specs, strict=True) if spec.kind == InputKind.USER_INPUT]
    return [leaves[slot.position] for slot in example.slots]


def _program(exported: ExportedProgram, graph: Graph, example: Example, written: set[Var]) -> AtenProgram:
    signature = exported.graph_signature
    inputs = _user_inputs(exported, graph, example)
    program = AtenProgram(graph)
    changed = {spec.target for spec in signature.output_specs if spec.kind != OutputKind.USER_OUTPUT}
    tensors = {**exported.constants, **exported.state_dict}
    constants = []
    for var, spec in zip(graph.inputs, signature.input_specs, strict=True):
        is_written = var in written or spec.target in changed
        tensor = tensors.get(str(spec.target))
        if isinstance(tensor, torch.Tensor) and tensor.is_complex() and not is_written:
            parts = Var(str(spec.target))
            program.weights[parts] = torch.view_as_real(tensor.detach().resolve_conj())
            constants.append(Node("aten::view_as_complex", (parts,), [var]))
        elif spec.kind in _WEIGHTS or (spec.kind == InputKind.CONSTANT_TENSOR and is_written):
            var.name = str(spec.target)
            program.weights[var] = tensors[var.name]
            program.written += [var] * is_written
        elif spec.kind == InputKind.CONSTANT_TENSOR:
            constants.append(Node("python::identity", (tensors[str(spec.target)],), [var]))
        elif spec.kind != InputKind.USER_INPUT:
            reason = f"it uses {spec.arg.name}, an object or side effect that ONNX cannot hold"
            raise ExportError(diagnose(rules.capture_failed, reason=reason))
        elif var not in inputs:
            constants.append(Node("python::identity", (getattr(spec.arg, "value", None),), [var]))
    for slot, var in zip(example.slots, inputs, strict=True):
        if not isinstance(var.type, Type):
            raise invalid("dynamic_shapes", f"{slot.name} was asked to be dynamic, but the model fixes its value")
    graph.inputs, graph.nodes = inputs, constants + graph.nodes
    specs = signature.output_specs
    graph.outputs = [x for x, spec in zip(graph.outputs, specs, strict=True) if spec.kind == OutputKind.USER_OUTPUT]
    program.output_names = _output_names(exported.call_spec.out_spec)
    return program


def _output_names(structure: pytree.TreeSpec, nested: bool = False) -> list[str | None]:
    """Results that the model returns in a dict are named after their keys."""
    if structure.is_leaf():
        return [None]
    keys = structure.context if isinstance(structure.context, list) else getattr(structure.context, "_fields", ())
    names: list[str | None] = []
    for index, child in enumerate(structure.children()):
        key = keys[index] if len(keys) == structure.num_children and isinstance(keys[index], str) else None
        for position, name in enumerate(_output_names(child, nested or bool(key))):
            if isinstance(name, FullName) or isinstance(key, FullName):
                names.append(name or key)
            elif key:
                names.append(key if child.is_leaf() else f"{key}_{name or position}")
            else:
                names.append(f"{index}_{name}" if name and nested else name)
    return names


def _source(error: Exception, model: Any) -> Source:
    paths = {id(module): name for name, module in model.named_modules()} if isinstance(model, torch.nn.Module) else {}
    source = Source()
    for frame, line in traceback.walk_tb(error.__traceback__):
        if is_model_code(frame):
            source = source._replace(path=frame.f_code.co_filename, line=line)
        source = source._replace(module=paths.get(id(frames.running_module(frame)), source.module))
    return source


def _explain(error: Exception, model: Any) -> Finding:
    source = _source(error, model)
    if isinstance(error, GuardOnDataDependentSymNode):
        detail = "a condition, a count or a size is read from a tensor's contents"
        return located(diagnose(rules.data_dependent_branch, detail=detail), source)
    return located(diagnose(rules.capture_failed, reason=brief(error)), source)
