"""The rules of the ONNX exporter. They live here, away from torch, so that `trueup rule` can list them."""

from __future__ import annotations

from trueup.diagnostics.rule import AnyRule, rule


@rule(
    "TX001",
    "unsupported-operator",
    summary="An operator has no translation to ONNX.",
    description="The exporter has no symbolic function for this operator, and PyTorch offers no decomposition of it "
    "into operators that have one.",
    message="{operator} has no translation to ONNX{detail}",
    help="supply one with trueup_onnx.register_symbolic, or pass aten_fallback=True",
)
def unsupported_operator(*, operator: str, detail: str) -> None: ...


@rule(
    "TX002",
    "unsupported-variant",
    summary="An operator is used in a way that ONNX cannot express.",
    description="The operator has a translation, but with these arguments, types or shapes it would not compute what "
    "PyTorch computes.",
    message="{operator} cannot be exported here: {reason}",
    help="rewrite this call, or supply a translation with trueup_onnx.register_symbolic",
)
def unsupported_variant(*, operator: str, reason: str) -> None: ...


@rule(
    "TX003",
    "opset-too-low",
    summary="An operator needs a newer opset than the one asked for.",
    description="The file always has the opset that was asked for. Where that opset cannot express an operator, the "
    "export is refused and the message names one that can.",
    message="{operator} needs opset {needed} or newer, not {opset}: {reason}",
    help="raise opset_version",
)
def opset_too_low(*, operator: str, needed: int, opset: int, reason: str) -> None: ...


@rule(
    "TX004",
    "data-dependent-branch",
    summary="Python code depends on a tensor's contents or sizes in a way that cannot be exported.",
    description="Branches and loops become `If` and `Loop`. This one has a path that cannot be captured or joined with "
    "the others, or a number that is read from a tensor is used where only a constant can stand.",
    message="Python code depends on tensor data or sizes: {detail}",
    help="give every path results of the same types and ranks, or compute with tensors, as with torch.where",
)
def data_dependent_branch(*, detail: str) -> None: ...


@rule(
    "TX005",
    "capture-failed",
    summary="The model could not be turned into a graph.",
    description="The model raised an error on the example, or does something that PyTorch's graph capture cannot "
    "record. The original exception is the `__cause__` of the `ExportError`.",
    message="the model could not be captured: {reason}",
)
def capture_failed(*, reason: str) -> None: ...


@rule(
    "TX006",
    "static-dimension",
    summary="A dimension that was asked to be dynamic is fixed by the model.",
    description="The model's code works for only one size of this dimension, often because a size is turned into a "
    "Python `int` or meets a weight of fixed size.",
    message="dimension {axis} of {input} was asked to be dynamic, but {reason}",
    help="remove the code that fixes the size, or leave the dimension static",
)
def static_dimension(*, input: str, axis: int, reason: str) -> None: ...


@rule(
    "TX007",
    "invalid-argument",
    summary="An argument of the export is wrong, or asks for something that the exporter does not do.",
    description="No argument that would change the result is ignored: it either works or is refused by name.",
    message="{argument}: {reason}",
)
def invalid_argument(*, argument: str, reason: str) -> None: ...


@rule(
    "TX008",
    "unsupported-mutation",
    summary="An in-place write has an effect that an ONNX graph cannot keep.",
    description="ONNX graphs are pure functions. Writes to intermediate tensors are rewritten, but state that is "
    "carried from one call to the next has no equivalent.",
    message="an in-place write cannot be exported: {reason}",
    help="take the state as an input and return its new value",
)
def unsupported_mutation(*, reason: str) -> None: ...


@rule(
    "TX009",
    "output-mismatch",
    summary="ONNX Runtime and PyTorch give different results.",
    description="Verification ran the ONNX model and the PyTorch model on the same inputs. The message says which "
    "output differs, and how.",
    message="{output} differs from PyTorch{inputs}: {difference}",
    help="if the difference is only rounding, pass a larger rtol or atol",
)
def output_mismatch(*, output: str, inputs: str, difference: str) -> None: ...


@rule(
    "TX010",
    "first-difference",
    summary="The first operator whose result differs between ONNX Runtime and PyTorch.",
    description="After a mismatch, every intermediate result is compared in order. This is where the two part.",
    message="{operator} is the first operator whose result differs: {difference}",
    level="note",
)
def first_difference(*, operator: str, difference: str) -> None: ...


@rule(
    "TX011",
    "invalid-model",
    summary="The ONNX checker or ONNX Runtime rejects the model.",
    description="The model is not valid ONNX, or fails when it is run. If no registered symbolic function is "
    "involved, this is a fault in the exporter.",
    message="{judge} rejects the model: {reason}",
)
def invalid_model(*, judge: str, reason: str) -> None: ...


@rule(
    "TX012",
    "not-verified",
    summary="The model, or a part of it, could not be compared with PyTorch.",
    description="ONNX Runtime lacks a kernel that the model needs, or the results cannot be compared, for example "
    "because they are random. The file is written all the same.",
    message="the model was not verified: {reason}",
    level="warning",
)
def not_verified(*, reason: str) -> None: ...


@rule(
    "TX013",
    "symbolic-failed",
    summary="A symbolic function raised an exception.",
    description="This is a fault in the function, whether it is built in or registered. The original exception is "
    "the `__cause__` of the `ExportError`.",
    message="the translation of {operator} failed: {error}",
)
def symbolic_failed(*, operator: str, error: str) -> None: ...


@rule(
    "TX014",
    "aten-fallback",
    summary="An operator was written as an ATen node.",
    description="With `aten_fallback=True`, an operator that has no translation becomes an `ATen` node. Only a "
    "runtime that can call PyTorch's operators runs such a model.",
    message="{operator} has no translation and was written as an ATen node",
    level="warning",
)
def aten_fallback(*, operator: str) -> None: ...


@rule(
    "TX015",
    "restricted-dimension",
    summary="The file is right for only some sizes of a dynamic dimension.",
    description="The model's code tests a size, and the capture followed the example's side of the test. Inputs on "
    "the other side must not be given to the file.",
    message="the file holds only where {condition}",
    help="use torch.cond for a branch on a size, or state the range with torch.export.Dim(min=..., max=...)",
    level="warning",
)
def restricted_dimension(*, condition: str) -> None: ...


@rule(
    "TX016",
    "file-error",
    summary="A model file could not be read or written.",
    description="A file that is already at the destination is left as it was.",
    message="{path}: {reason}",
)
def file_error(*, path: str, reason: str) -> None: ...


@rule(
    "TX017",
    "ignored-argument",
    summary="A part of an argument of the export has no effect.",
    description="`torch.onnx.export` takes it too, and what the file computes does not depend on it. Examples are a "
    "name that is left over, and a dynamic axis of an output that has one size there.",
    message="{argument}: {reason}",
    level="warning",
)
def ignored_argument(*, argument: str, reason: str) -> None: ...


RULES: tuple[AnyRule, ...] = (
    unsupported_operator,
    unsupported_variant,
    opset_too_low,
    data_dependent_branch,
    capture_failed,
    static_dimension,
    invalid_argument,
    unsupported_mutation,
    output_mismatch,
    first_difference,
    invalid_model,
    not_verified,
    symbolic_failed,
    aten_fallback,
    restricted_dimension,
    file_error,
    ignored_argument,
)
