"""Views and in-place writes. A write makes new contents for the storage, and views are read again from those."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from trueup.diagnostics import exporter_rules as rules
from trueup_onnx.aten.graph import VIEW_OR_COPY
from trueup_onnx.errors import Unsupported, diagnose
from trueup_onnx.torch_internals import torchscript as jit
from trueup_onnx.torchscript import scalars
from trueup_onnx.torchscript.code import Schema, overloads
from trueup_onnx.torchscript.data import Box, Cell, Datum, Maybe, Memory, Refusal, Run, Tensor, Unset, View
from trueup_onnx.torchscript.evaluation import Evaluator

_SAME_ORDER = VIEW_OR_COPY | {
    f"aten::{name}"
    for name in [
        "view",
        "view_as",
        "unflatten",
        "squeeze",
        "unsqueeze",
        "alias",
        "detach",
        "to",
        "type_as",
        "dropout",
        "lift_fresh",
        "resolve_conj",
    ]
}
_SELF_INVERSE = frozenset({"aten::t", "aten::transpose", "aten::mT", "aten::numpy_T"})
_DISTINCT_ELEMENTS = frozenset(
    f"aten::{name}"
    for name in [
        "select",
        "slice",
        "narrow",
        "permute",
        "movedim",
        "moveaxis",
        "swapaxes",
        "swapdims",
        "diagonal",
        "split",
        "split_with_sizes",
        "chunk",
        "unbind",
        "tensor_split",
        "hsplit",
        "vsplit",
        "dsplit",
    ]
)
_RESHAPES_IN_PLACE = frozenset(
    {"aten::unsqueeze_", "aten::squeeze_", "aten::t_", "aten::transpose_", "aten::swapaxes_", "aten::swapdims_"}
)
_OTHER_NAMES = {"aten::normal_": "aten::normal_functional"}
_REBINDS = frozenset({"aten::resize_", "aten::resize_as_", "aten::set_", "aten::as_strided_"})


class Heap(Memory):
    """Operator calls on references."""

    def __init__(self, evaluator: Evaluator) -> None:
        super().__init__()
        self.evaluator = evaluator

    def read(self, tensor: Tensor) -> Datum:
        content: Datum | Refusal = tensor.cell.content
        if isinstance(content, Refusal):
            raise content
        if tensor.seen is not None and tensor.seen[0] is content:
            return tensor.seen[1]
        return functools.reduce(self._viewed, tensor.views, content)

    def contents(self, x: Any) -> Any:
        """An argument with its present contents in place of each reference."""
        if isinstance(x, Tensor):
            return self.read(x)
        if isinstance(x, Box):
            return self.contents(x.cell.content)
        if isinstance(x, list | tuple):
            return [self.contents(item) for item in x]
        if isinstance(x, Refusal):
            raise x
        if isinstance(x, Maybe | Unset):
            raise Unsupported("whether an argument is None is known only at run time")
        return x

    def store(self, result: Any) -> Any:
        """A result with new memory for each tensor and list."""
        if isinstance(result, Datum) and isinstance(result.sample, torch.Tensor):
            return Tensor(Cell(result))
        if isinstance(result, list):
            return Box(Cell([self.store(item) for item in result]))
        return tuple(map(self.store, result)) if isinstance(result, tuple) else result

    def write(self, cell: Cell, content: Any) -> None:
        """Set a cell. Whatever may or may not share its memory is refused if it is read again."""
        others = [other for other in self.bystanders(cell) if not isinstance(other.content, Refusal)]
        if others:
            reason = "whether it also changes another value that is read later depends on the inputs"
            finding = diagnose(rules.unsupported_mutation, reason=reason)
            refusal = self.evaluator.refusal(finding._replace(help="write to a clone, or use the out-of-place form"))
            for other in others:
                self.put(other, refusal)
        self.put(cell, content)

    def call(self, schema: Schema, args: Sequence[Any], count: int | None = None, keep_rank: bool = False) -> Any:
        if schema.mutable:
            return self._mutate(schema, args)
        operands = [self.contents(x) for x in args]
        if "norm" in schema.name:
            named = {argument.name: x for argument, x in zip(schema.arguments, args, strict=False)}
            if isinstance(named.get("running_mean"), Tensor) and named.get("training", named.get("use_input_stats")):
                return self._with_running_statistics(schema, args, named)
        result = self.evaluator.apply(schema.operator, *operands, count=count, keep_rank=keep_rank)
        if not isinstance(result, list | tuple):
            return self._place(schema, args, operands, result, View(schema.operator, tuple(operands[1:])))
        items = [
            self._place(schema, args, operands, x, View(schema.operator, tuple(operands[1:]), item, len(result)))
            for item, x in enumerate(result)
        ]
        return Box(Cell(items)) if isinstance(result, list) else tuple(items)

    def _with_running_statistics(self, schema: Schema, args: Sequence[Any], named: dict[str, Any]) -> Any:
        """In training, normalizations update these although their schemas do not say so."""
        statistics = [named["running_mean"], named["running_var"]]
        finding = self.evaluator.refusal(
            diagnose(rules.unsupported_mutation, reason="running statistics are read after their update")
        ).findings[0]
        result = self.call(schema, [None if any(x is each for each in statistics) else x for x in args])
        for tensor in statistics:
            self.assign(tensor, self.evaluator.unavailable(finding, self.read(tensor).sample))
        return result

    def _place(self, schema: Schema, args: Sequence[Any], operands: Sequence[Any], result: Any, view: View) -> Any:
        """Find the memory that a result is in. The samples show it even where the schema does not."""
        if not isinstance(result, Datum) or not isinstance(result.sample, torch.Tensor):
            return self.store(result)
        roots: frozenset[Cell] = frozenset()
        for position, (reference, operand) in enumerate(zip(args, operands, strict=True)):
            if isinstance(reference, Tensor):
                shared = jit.share_memory(result.sample, operand.sample)
                if position == 0 and schema.name in VIEW_OR_COPY and not _has_known_strides(reference, operand):
                    roots |= reference.cell.aliases
                elif shared and position == 0:
                    if result.sample is operand.sample and (result.literal or _same_value(result, operand)):
                        return reference
                    return Tensor(reference.cell, (*reference.views, view), (reference.cell.content, result))
                elif shared or (result.rough and not self.evaluator.on_example and _may_be_view(schema, position)):
                    if position == 0 and schema.name in _DISTINCT_ELEMENTS | _SELF_INVERSE | {
                        "aten::view",
                        "aten::unsqueeze",
                    }:
                        return Tensor(reference.cell, (*reference.views, view), (reference.cell.content, result))
                    roots |= reference.cell.aliases
            elif isinstance(reference, Box) and isinstance(operand, list):
                for item, datum in zip(reference.cell.content, operand, strict=True):
                    if isinstance(item, Tensor) and jit.share_memory(result.sample, datum.sample):
                        roots |= item.cell.aliases
            elif isinstance(operand, Run) and schema.name not in ("aten::cat", "aten::stack"):
                roots |= operand.roots
        return Tensor(self.new(result, roots))

    def _viewed(self, base: Datum, view: View) -> Datum:
        result = self.evaluator.apply(
            view.operator, base, *view.args, count=view.total, keep_rank="squeeze" in view.operator
        )
        found: Datum = result if view.item is None else result[view.item]
        return found

    def _mutate(self, schema: Schema, args: Sequence[Any]) -> Any:
        written = [position for position, argument in enumerate(schema.arguments) if argument.written]
        targets = [args[position] for position in written]
        for target in targets:
            if isinstance(target, Refusal):
                raise target
        pure = _out_of_place(schema)
        if pure is None or not all(isinstance(target, Tensor) for target in targets):
            raise Unsupported("it writes in place, and has no out-of-place form")
        if schema.name in _RESHAPES_IN_PLACE:
            return self._reshape_in_place(pure, args)
        operands = [
            self.contents(x)
            for x, argument in zip(args, schema.arguments, strict=True)
            if not (argument.written and argument.keyword_only)
        ]
        result = self.evaluator.apply(pure.operator, *operands)
        for target, new in zip(targets, result if isinstance(result, tuple) else [result], strict=True):
            if isinstance(new, Refusal):
                raise new
            if written != [0] and self.read(target).type.shape != new.type.shape:
                if target.views or self.read(target).type.shape != (0,):
                    raise Unsupported("its `out` tensor may have to be resized")
                self.write(target.cell, self._converted(new, self.read(target)))
            else:
                self.assign(target, new)
        return targets[0] if len(targets) == 1 else tuple(targets)

    def _reshape_in_place(self, pure: Schema, args: Sequence[Any]) -> Tensor:
        target: Tensor = args[0]
        if target.born < self.since:
            raise Unsupported("it changes the shape of a tensor from outside the branch or loop")
        rest = tuple(self.contents(x) for x in args[1:])
        self.write(target.cell, target.cell.content)
        result = self._viewed(self.read(target), view := View(pure.operator, rest))
        target.views, target.seen = (*target.views, view), (target.cell.content, result)
        return target

    def assign(self, target: Tensor, new: Datum) -> None:
        """Give a tensor new contents of the same shape."""
        chain = [target.cell.content]
        if isinstance(chain[0], Refusal):
            raise chain[0]
        for view in target.views[:-1]:
            chain.append(self._viewed(chain[-1], view))
        old = self.read(target)
        new = content = self._like(self._converted(new, old), old)
        for parent, view in reversed(list(zip(chain, target.views, strict=False))):
            content = self._like(self._written_back(parent, view, content), parent)
        self.write(target.cell, content)
        target.seen = (content, new)

    def _converted(self, new: Datum, old: Datum) -> Datum:
        if new.sample.dtype != old.sample.dtype:
            new = self.evaluator.apply("aten::to.dtype", new, old.sample.dtype)
        return new

    def _like(self, new: Datum, old: Datum) -> Datum:
        """New contents in the old memory: with its shape and strides, and shared with nothing."""
        fits = new.sample.shape == old.sample.shape
        sample = new.sample.clone()
        if fits and not sample.is_quantized and sample.stride() != old.sample.stride() and 0 not in old.sample.stride():
            sample = torch.empty_strided(sample.shape, old.sample.stride(), dtype=sample.dtype).copy_(sample)
        value = new.value
        if value is not None and not new.static and old.type.shape is not None:
            value = self.evaluator.named(value, old.type.shape)
        return Datum(value, sample, new.fixed, new.literal, old.rough or not fits)

    def _written_back(self, parent: Datum, view: View, new: Datum) -> Datum:
        apply, name = self.evaluator.apply, view.operator.partition(".")[0]
        result: Datum
        if name in _SAME_ORDER and view.operator != "aten::view.dtype":
            result = apply("aten::reshape", new, scalars.sizes(self.evaluator, parent))
        elif name in _SELF_INVERSE:
            result = apply(view.operator, new, *view.args)
        elif view.operator == "aten::slice.Tensor" and view.args[1:] in _WHOLE:
            result = new
        elif view.operator in ("aten::slice.Tensor", "aten::select.int"):
            result = apply(f"{name}_scatter", parent, new, *view.args)
        elif name in _DISTINCT_ELEMENTS:
            flat = apply("aten::reshape", parent, [-1])
            sizes = scalars.sizes(self.evaluator, parent)
            positions = apply("aten::reshape", apply("aten::arange", scalars.size(self.evaluator, flat, 0)), sizes)
            chosen = apply("aten::reshape", self._viewed(positions, view), [-1])
            flat = apply("aten::scatter.src", flat, 0, chosen, apply("aten::reshape", new, [-1]))
            result = apply("aten::reshape", flat, sizes)
        else:
            raise Unsupported(f"it writes through {name}, whose elements may share memory")
        return result


_WHOLE = [(start, end, 1) for start in (None, 0) for end in (None, 2**63 - 1)]


def _same_value(first: Datum, second: Datum) -> bool:
    return first.value is not None and second.value is not None and first.value.ir is second.value.ir


def _may_be_view(schema: Schema, position: int) -> bool:
    return position < len(schema.arguments) and schema.arguments[position].aliased and schema.name != "aten::to"


def _has_known_strides(tensor: Tensor, datum: Datum) -> bool:
    """Whether reshaping shares memory for every input if it does for the sample, and for none if it does not."""
    shape = datum.type.shape
    if datum.rough or shape is None:
        return False
    if datum.static and tensor.cell.content.static:
        return True
    sliced = any(view.operator.partition(".")[0] not in _SAME_ORDER for view in tensor.views)
    telling = all(isinstance(size, int) or seen > 1 for size, seen in zip(shape, datum.sample.shape, strict=False))
    return bool(datum.sample.is_contiguous()) and not sliced and (telling or len(shape) == 1)


@functools.cache
def _out_of_place(schema: Schema) -> Schema | None:
    """The overload that returns what this one writes."""
    if schema.name in _REBINDS:
        return None
    if schema.name == "aten::zero_":
        return overloads("aten::zeros_like")["aten::zeros_like"]
    name = schema.name
    if name.startswith("aten::__i"):
        name = name.replace("__i", "__", 1)
    elif name.endswith("_"):
        name = _OTHER_NAMES.get(name, name[:-1])
    wanted = [x.type for x in schema.arguments if not (x.written and x.keyword_only)]
    return next(
        (
            x
            for x in overloads(name).values()
            if not x.mutable and [y.type for y in x.arguments] == wanted and "Tensor" in x.returns
        ),
        None,
    )
