"""Makes one Python state of those that several paths leave. Where they differ, it holds new tensors and numbers."""

from __future__ import annotations

import copy
import enum
import functools
import gc
import math
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sympy
import torch

from trueup_onnx.capture.control_flow import heap, leaves
from trueup_onnx.capture.control_flow.heap import Contents, Snapshot
from trueup_onnx.capture.control_flow.leaves import Leaf, Quantity
from trueup_onnx.capture.control_flow.lists import DynamicList, Moved, Stored, flattened
from trueup_onnx.capture.control_flow.session import LOOP, MODEL, Joined, Session, Span, Undo, Unjoinable
from trueup_onnx.capture.control_flow.unsettled import Either, Unjoined, kind_of
from trueup_onnx.model_code import is_model_code
from trueup_onnx.torch_internals import frames, shapes, tape
from trueup_onnx.torch_internals.calls import unwatched
from trueup_onnx.torch_internals.shapes import Expression

UNSET: Any = enum.Enum("Unset", "UNSET").UNSET  # type: ignore[attr-defined]
"""The value of a variable on a path that never reads it."""
_BY_VALUE = (
    str,
    bytes,
    complex,
    range,
    frozenset,
    torch.dtype,
    torch.device,
    types.MethodType,
    types.BuiltinMethodType,
)
_PROMOTION = [bool, int, float]
_OF_EVERY_MODULE = vars(torch.nn.Module()).keys()


class Outcome:
    """What a path has changed and returned. It is made at the path's end."""

    def __init__(self, session: Session, snapshot: Snapshot, value: Any, dead: Collection[int] = ()) -> None:
        self.value, self.dead = value, dead
        self.changes = snapshot.changes()
        self.replacements = session.facts.replacements
        self.tests: list[Expression] = []
        self.moved: dict[int, Any] = {}
        """For a dynamic list, the plain one whose place it has taken."""
        roots = [value]
        for key, contents in self.changes.items():
            roots += () if key in dead else heap.values(contents)
            if (successor := _successor(contents)) is not None:
                self.moved[id(successor)] = snapshot.objects[key]
                roots.append(successor)
        self._new = Snapshot(roots, beyond=snapshot.objects)
        self.leaves = {id(each): leaves.describe(session, each) for each in self._new.leaves}


def _successor(contents: Contents) -> DynamicList | None:
    return contents[0].to if isinstance(contents, list) and contents and type(contents[0]) is Moved else None


class Column(NamedTuple):
    """One result of an `If` or `Loop`."""

    operands: list[Any]
    """For each path a node, a number, a list of these to make a sequence of, or `None` if any value will do."""
    signature: Any


class Join:
    """Joins outcomes, and adds a mark to the graph for each column. Nothing is assigned before `apply`."""

    def __init__(
        self,
        session: Session,
        span: Span,
        snapshot: Snapshot,
        outcomes: Sequence[Outcome],
        begin: Any,
        symbols: set[Expression],
        names: dict[int, str],
        private: Collection[int],
    ) -> None:
        """`begin` is the region's first mark, `symbols` those that exist there, and `names` names the cells.

        The `private` ones are read only by the function itself.
        """
        self._session, self._span, self._snapshot, self._outcomes = session, span, snapshot, list(outcomes)
        self._begin, self._symbols = begin, symbols
        self._in_loop = span.extent == LOOP
        self._is_within_loop = self._in_loop or any(each.span.extent == LOOP for each in session.paths)
        self._private = private
        self._others: Snapshot | None = None
        self.columns: list[Column] = []
        self._joined: dict[Any, Any] = {}
        self._fresh: dict[Any, Any] = {}
        self._partners: dict[tuple[int, int], Any] = {}
        self._writes: list[tuple[Any, Contents]] = []
        self._moves: list[tuple[Any, DynamicList]] = []
        self._copied: list[tuple[Any, Any]] = []
        self._name = "the result"
        self.value = self._join([each.value for each in outcomes])
        changed = dict.fromkeys(key for each in outcomes for key in each.changes)
        if span == MODEL:  # nothing runs after the model, so only what it returns matters
            returned = Snapshot([self.value]).objects
            changed = {key: None for key in changed if key in returned}
        for key in (key for key in snapshot.saved if key in changed):
            self._name = f"`{names[key]}`" if key in names else "a variable"
            self._join_holder(key)

    def fits(self, earlier: Join) -> bool:
        """Whether the last outcome, which `earlier` lacks, has added nothing to it."""
        these, those = (
            [(x.operands[: len(earlier._outcomes)], x.signature) for x in each.columns] for each in (self, earlier)
        )
        return repr(these) == repr(those)

    @unwatched
    def apply(self) -> Any:
        for holder, contents in self._writes:
            heap.write(holder, contents)
        value = self.value
        for plain, dynamic in self._moves:
            self._move(plain, dynamic)
            value = dynamic if value is plain else value
        for pair in self._copied:
            self._watch(pair)
        return value

    def _join_holder(self, key: int) -> None:
        holder, before = self._snapshot.saved[key]
        found = [UNSET if key in each.dead else each.changes.get(key, before) for each in self._outcomes]
        if isinstance(holder, types.CellType):
            values = [next(iter(heap.values(each))) if each and each is not UNSET else UNSET for each in found]
            value = self._join_variable(values) if key in self._private else self._join(values)
            self._writes.append((holder, {} if value is UNSET else {"cell_contents": value}))
        elif isinstance(before, dict) and before.keys() >= _OF_EVERY_MODULE:
            self._writes.append((holder, self._join_attributes(found)))
        elif type(holder) is list and (any(_successor(x) is not None for x in found) or len(set(map(len, found))) > 1):
            lists = [each if (successor := _successor(each)) is None else successor for each in found]
            self._moves.append((holder, DynamicList(self._join_items(lists))))
        else:
            self._writes.append((holder, self._join_contents(found)))

    def _join_variable(self, values: list[Any]) -> Any:
        """A loop cannot give way to a wider region, so there a variable may stay one of several kinds."""
        options = [
            {} if x is UNSET else x.options if isinstance(x, Either) else {kind_of(x): (True, x)} for x in values
        ]
        kinds = sorted({kind for each in options for kind in each}, key=repr)
        if len(kinds) < 2 or not (self._is_within_loop or any(isinstance(x, Either) for x in values)):
            return self._join(values)
        self._session.has_either, joined = True, {}
        for kind in kinds:
            pairs = [each.get(kind, (False, UNSET)) if each else (UNSET, UNSET) for each in options]
            joined[kind] = self._join([holds for holds, _ in pairs]), self._join([value for _, value in pairs])
        return Either(joined)

    def _join_attributes(self, found: list[Any]) -> Contents:
        joined = {}
        for name in dict.fromkeys(name for each in found for name in each):
            self._name = f"`{name}`"
            try:
                if any(name not in each for each in found):
                    raise Unjoinable(f"`{name}` is set on only some paths")
                unjoined = [each[name] for each in found if type(each[name]) is Unjoined]
                joined[name] = unjoined[0] if unjoined else self._join([each[name] for each in found])
            except Unjoinable as error:
                if self._span == MODEL:
                    raise
                if not self._session.plan.has_unsettled:
                    self._session.plan.has_unsettled = True
                    self._session.restart()
                joined[name] = Unjoined(self._span, str(error))
        return joined

    def _join_contents(self, found: list[Any]) -> Contents:
        first, *others = (each for each in found if each is not UNSET)
        if isinstance(first, list):
            if any(len(each) != len(first) for each in others):
                raise Unjoinable(f"the length of {self._name} depends on the path")
            return [self._join([x if x is UNSET else x[index] for x in found]) for index in range(len(first))]
        for each in others:
            if list(each) != list(first):
                odd = next(iter(each.keys() ^ first.keys()), None)
                raise Unjoinable(
                    f"{odd!r} is set on only some paths" if odd else "the order of a dict depends on the path"
                )
        joined, name = {}, self._name
        for key in first:
            self._name = f"`{key}`" if isinstance(key, str) else name
            joined[key] = self._join([each if each is UNSET else each[key] for each in found])
        self._name = name
        return joined

    def _join(self, values: list[Any]) -> Any:
        values = [each.moved.get(id(value), value) for value, each in zip(values, self._outcomes, strict=True)]
        real = [value for value in values if value is not UNSET]
        if not real:
            return UNSET
        first = real[0]
        if all(value is first for value in real) and (len(real) > 1 or id(first) in self._snapshot.objects):
            return first
        if all(map(leaves.is_leaf, real)):
            return self._join_leaves(values)
        if all(isinstance(value, Stored) for value in real):
            return self._join_items([x if x is UNSET else DynamicList(x) for x in values])
        key = tuple(map(id, values))
        if key not in self._joined:
            self._joined[key] = self._join_objects(values, real, key)
        return self._joined[key]

    def _join_objects(self, values: list[Any], real: list[Any], key: tuple[int, ...]) -> Any:
        first, kinds = real[0], {type(value) for value in real}
        is_ragged = kinds in ({list}, {tuple}) and len(set(map(len, real))) > 1
        if is_ragged or (DynamicList in kinds and kinds <= {DynamicList, list, tuple}):
            is_mutable = all(getattr(value, "is_mutable", type(value) is list) for value in real)
            if is_mutable or self._is_within_loop or not is_ragged:
                lists = [self._as_left_by(each, x) for each, x in zip(self._outcomes, values, strict=True)]
                joined = DynamicList(self._join_items(lists), is_mutable=is_mutable)
                return self._note_copy(joined, values, key) if is_mutable else joined
        if len(kinds) > 1:
            raise self._differ(*(next(x for x in real if type(x) is kind) for kind in sorted(kinds, key=str)[:2]))
        if isinstance(first, tuple):
            items = self._join_contents([x if x is UNSET else list(x) for x in values])
            return first._make(items) if hasattr(first, "_make") else type(first)(items)
        if isinstance(first, slice):
            return slice(*self._join_contents([x if x is UNSET else [x.start, x.stop, x.step] for x in values]))
        if isinstance(first, torch.nn.Module) or not heap.holders(first):
            if len(real) == 1 or (isinstance(first, _BY_VALUE) and all(value == first for value in real)):
                return first
            raise Unjoinable(f"{self._name} is a different {type(first).__name__} on each path")
        is_plain = type(first) in (list, dict, set, deque, OrderedDict, defaultdict)
        joined = self._joined[key] = copy.copy(first) if is_plain else _blank(type(first))
        for index, holder in enumerate(heap.holders(joined)):
            parts = (x if x is UNSET else heap.holders(x)[index] for x in values)
            found = [self._contents(each, part) for each, part in zip(self._outcomes, parts, strict=True)]
            heap.write(holder, self._join_contents(found))
        return self._note_copy(joined, values, key)

    def _contents(self, outcome: Outcome, holder: Any) -> Any:
        if id(holder) in self._snapshot.saved:
            return outcome.changes.get(id(holder), self._snapshot.saved[id(holder)][1])
        return holder if holder is UNSET else heap.read(holder)

    def _as_left_by(self, outcome: Outcome, value: Any) -> Any:
        if isinstance(value, DynamicList):
            return DynamicList(self._contents(outcome, vars(value))["items"])
        if type(value) is not list:
            return value
        contents = self._contents(outcome, value)
        return contents if (successor := _successor(contents)) is None else successor

    def _note_copy(self, joined: Any, values: list[Any], key: tuple[int, ...]) -> Any:
        """A joined object is a copy. That shows if the original has another name, and one of the two is changed."""
        self._session.joined_from[id(joined)] = Joined(joined, self._span, [x for x in values if x is not UNSET])
        for index, value in enumerate(values):
            if value is UNSET:
                continue
            other = self._partners.setdefault((index, id(value)), joined)
            if other is not joined:
                self._copied.append((joined, other))
            elif id(value) in self._snapshot.objects and self._has_other_names(value):
                self._copied.append((joined, value))
        return joined

    def _has_other_names(self, value: Any) -> bool:
        """Whether an older object can still be reached other than through what is being joined."""
        if self._others is None:
            emptied = {key for each in self._outcomes for key in each.changes}
            emptied |= set.intersection(*(set(each.dead) for each in self._outcomes)) & self._snapshot.saved.keys()
            kept = []
            for holder, before in map(self._snapshot.saved.__getitem__, emptied):
                versions = [set(map(id, heap.values(self._contents(each, holder)))) for each in self._outcomes]
                if not isinstance(holder, types.CellType):
                    kept += [x for x in heap.values(before) if all(id(x) in version for version in versions)]
            self._others = _reachable_by_callers(self._session, kept, emptied)
        return id(value) in self._others.objects

    def _watch(self, pair: tuple[Any, Any]) -> None:
        saved = [(holder, heap.read(holder)) for each in pair for holder in heap.holders(each)]
        reason = f"a {type(pair[0]).__name__} is changed that has two names on only some paths"

        def check() -> None:
            if not all(heap.is_same(heap.read(holder), before) for holder, before in saved):
                self._session.widen(self._span, reason)

        self._session.at_end.append(check)

    def _move(self, plain: list[Any], dynamic: DynamicList) -> None:
        """Put a dynamic list wherever a plain one is referred to."""
        session = self._session
        if any(_goes_through(iterator, plain) for iterator, _ in session.iterated):
            session.widen(self._span, "a list grows on only some paths while a loop goes through it")
        try:
            replace_everywhere(session, plain, dynamic, "a list that grows")
        except Unjoinable as error:
            session.widen(self._span, str(error))
        plain[:] = [Moved(dynamic)]

    def _leaf(self, outcome: Outcome, value: Any) -> Leaf:
        if id(value) in outcome.leaves:
            return outcome.leaves[id(value)]
        with self._session.tape.graph.inserting_before(self._begin):
            return leaves.describe(self._session, value)

    def _differ(self, first: Any, second: Any) -> Unjoinable:
        def spell(value: Any) -> str:
            name = "tensor" if isinstance(value, torch.Tensor) else type(value).__name__.removeprefix("Sym").lower()
            return str(value) if value is None or isinstance(value, Leaf) else f"a {name}"

        return Unjoinable(f"{self._name} is {spell(first)} on one path and {spell(second)} on another")

    def _common_leaf(self, found: Sequence[Leaf], *, is_item: bool = False) -> Leaf:
        """One of the leaves whose type can stand for all."""
        tensors = [each for each in found if each.kind is torch.Tensor]
        widest = (
            max(tensors, key=lambda x: len(x.quantities))
            if tensors
            else max(found, key=lambda x: _PROMOTION.index(x.kind))
        )
        is_output = self._span == MODEL and not is_item
        for each in found:
            if each.kind is torch.Tensor:
                fits = each.dtype == widest.dtype and (len(each.quantities) == len(widest.quantities) or is_output)
            else:  # an output may be `0` on one path and a tensor on another, but it has one type in the file
                fits = each.kind is widest.kind or (is_output and _can_cast(each.dtype, widest.dtype))
            if not fits or each.grid != widest.grid:
                raise self._differ(widest, each)
        return widest

    def _join_leaves(self, values: list[Any]) -> Any:
        found = [None if x is UNSET else self._leaf(each, x) for each, x in zip(self._outcomes, values, strict=True)]
        real = [each for each in found if each]
        common = self._common_leaf(real)
        if self._span != MODEL and any(id(value) in self._session.annotated for value in values):
            raise Unjoinable(f"{self._name} is another tensor on each path, and has attributes of its own")
        key = tuple(
            x and (id(value) if x.kind is torch.Tensor else _number_key(x))
            for x, value in zip(found, values, strict=True)
        )
        if key in self._joined:
            return self._joined[key]
        if common.kind is torch.Tensor:
            rank = len(common.quantities)
            is_regular = all(x.kind is torch.Tensor and len(x.quantities) == rank for x in real) or not rank
            columns = [[x and x.quantities[axis] for x in found] if is_regular else None for axis in range(rank)]
            sizes = [self._join_size(each) for each in columns]
            joined: Any = leaves.new_tensor([size for size, _ in sizes], common)
            traits = {"any_rank": not is_regular, "any_strides": not all(each.is_contiguous for each in real)}
            signature: Any = common.dtype, [each for _, each in sizes], traits
        else:
            traits = {}
            joined, signature = self._join_number([x and x.quantities[0] for x in found], common.kind)
            if not isinstance(joined, torch.SymInt | torch.SymFloat | torch.SymBool):
                return joined
        self.columns.append(Column([each and each.operand for each in found], signature))
        self._session.tape.bind(self._session.tape.mark("joined", None, [x for x in traits if traits[x]]), joined)
        self._joined[key] = joined
        if common.kind is torch.Tensor:
            self._session.joined_from[id(joined)] = Joined(joined, self._span, [x for x in values if x is not UNSET])
        return joined

    def _shared(self, found: Sequence[tuple[Outcome, Quantity | None]]) -> Expression | None:
        """An expression from outside the region that equals the quantity on every path."""
        quantities = [each for _, each in found if each]
        if len(quantities) < len(found):
            return None
        for option in dict.fromkeys(x for each in quantities for x in (each.expression, each.original)):
            if option.free_symbols <= self._symbols and all(
                each and (option == each.expression or _replaced(option, outcome) == each.expression)
                for outcome, each in found
            ):
                return option
        return None

    def _join_size(self, found: list[Quantity | None] | None) -> tuple[Any, Any]:
        if found is None:
            return self._session.facts.new_number(int, 0), None
        size, signature = self._join_number(found, int)
        if isinstance(size, torch.SymInt) and any(each and each.expression == 1 for each in found):
            self._session.maybe_one |= shapes.expression(size).free_symbols - self._symbols
        return size, signature

    def _join_number(self, found: list[Quantity | None], kind: type) -> tuple[Any, Any]:
        """A number that stands for all, and what tells it from one that stands for more."""
        session = self._session
        real = [(outcome, each) for outcome, each in zip(self._outcomes, found, strict=True) if each]
        shared = self._shared(real)
        if kind is float and len({repr(each.lower) for _, each in real}) > 1:  # such as 0.0 and -0.0
            shared = None
        if shared is None and kind is bool and not self._in_loop:
            formula = sympy.Or(*(sympy.And(*outcome.tests, each.expression) for outcome, each in real))
            is_usable = formula.free_symbols <= self._symbols and all(x.is_integer for x in formula.free_symbols)
            shared = _shortened(formula) if is_usable else None
        if shared is not None:
            constant = real[0][1].lower  # sympy has no -0.0
            is_constant = kind is float and not shared.free_symbols and math.isfinite(constant)
            return float(constant) if is_constant else leaves.number_for(session, shared, kind), (kind, shared)
        key = (kind, *(each and (each.expression, repr(each.lower) if kind is float else 0) for each in found))
        if key not in self._fresh:
            lower, upper = min(each.lower for _, each in real), max(each.upper for _, each in real)
            if self._in_loop:  # so that a few rounds find bounds that hold in every iteration
                lower, upper = min(lower, 1) if lower >= 0 else -math.inf, math.inf
            number = session.facts.new_number(kind, lower, upper)
            session.origins.update(dict.fromkeys(shapes.expression(number).free_symbols, self._span))
            self._fresh[key] = number, (kind, len(self._fresh), lower if kind is int else None)
        joined: tuple[Any, Any] = self._fresh[key]
        return joined

    def _join_items(self, lists: list[Any]) -> Stored:
        """Lists of different lengths, as sequences."""
        structures, parts = [], []
        for outcome, each in zip(self._outcomes, lists, strict=True):
            if isinstance(each, DynamicList):
                if not isinstance(each.items, Stored):
                    raise Unjoinable(f"{self._name} has other items on each path")
                structures.append(each.items.structure)
                parts.append([each.items.sequences])
                continue
            flat = [] if each is UNSET else [flattened(item) for item in each]
            if not all(item and all(map(leaves.is_leaf, item)) for item, _ in flat):
                raise Unjoinable("a list whose length depends on the path holds more than tensors and numbers")
            structures += [structure for _, structure in flat]
            parts.append([[self._leaf(outcome, value) for value in item] for item, _ in flat])
        if any(each != structures[0] for each in structures):
            raise Unjoinable("a list whose length depends on the path holds items of different types")
        sequences = []
        for index in range(structures[0].num_leaves):
            found = [(outcome, x[index]) for outcome, items in zip(self._outcomes, parts, strict=True) for x in items]
            common = self._common_leaf([leaf for _, leaf in found], is_item=True)
            axes = range(len(common.quantities) if common.kind is torch.Tensor else 0)
            shared = [self._shared([(outcome, leaf.quantities[axis]) for outcome, leaf in found]) for axis in axes]
            operands = [
                items[0][index].operand if isinstance(each, DynamicList) else [item[index].operand for item in items]
                for each, items in zip(lists, parts, strict=True)
            ]
            self.columns.append(Column(operands, (common.kind, common.dtype, shared)))
            sizes = (
                [None if each is None else Quantity(each, each) for each in shared]
                if axes
                else [None] * len(common.quantities)
            )
            sequences.append(
                common._replace(operand=self._session.tape.mark("joined", common.dtype, []), quantities=sizes)
            )
        return Stored(structures[0], sequences, self._span)


def _replaced(formula: Expression, outcome: Outcome) -> Expression | None:
    """A formula with what a path knows of its symbols."""
    try:
        return formula.xreplace(outcome.replacements)
    except ZeroDivisionError:
        return None


def _can_cast(source: torch.dtype, target: torch.dtype) -> bool:
    with tape.untraced():
        return torch.can_cast(source, target)


def _goes_through(iterator: Any, items: list[Any]) -> bool:
    inner = gc.get_referents(iterator) if hasattr(iterator, "__next__") or type(iterator) is tuple else ()
    return any(each is items or _goes_through(each, items) for each in inner)


def _number_key(leaf: Leaf) -> Any:
    return (
        leaf.kind,
        leaf.quantities[0] and leaf.quantities[0].expression,
        isinstance(leaf.operand, float) and repr(leaf.operand),
    )


def _shortened(formula: Expression) -> Expression:
    """`a | (~a & b)` as `a | b`."""
    known: set[Expression] = set()
    terms = []
    for term in sorted(sympy.Or.make_args(formula), key=lambda x: len(sympy.And.make_args(x))):
        terms.append(sympy.And(*(part for part in sympy.And.make_args(term) if part not in known)))
        known.add(~terms[-1])
    return sympy.Or(*terms)


def _blank(kind: type) -> Any:
    base = next(
        (each for each in (OrderedDict, dict, list, set, types.SimpleNamespace) if issubclass(kind, each)), object
    )
    try:
        return base.__new__(kind)
    except TypeError:
        raise Unjoinable(f"each path makes a {kind.__name__} of its own") from None


def replace_everywhere(session: Session, old: Any, new: Any, description: str) -> None:
    """Make all that the running code can reach refer to another object, until the run is wound back."""
    for frame in filter(is_model_code, frames.stack()):
        if not session.plan.is_generated(frame.f_code) and any(x is old for x in frames.variables(frame).values()):
            session.rewrite(frame)
            raise Unjoinable(f"{description} is shared with code that cannot be rewritten")
    for holder in list(_reachable_by_callers(session).holders_of(old)):
        if type(holder) is tuple:
            raise Unjoinable(f"{description} is held by a tuple")
        contents = heap.read(holder)
        for key in list(contents) if isinstance(contents, dict) else range(len(contents)):
            contents[key] = new if contents[key] is old else contents[key]
        session.undo.append(Undo(functools.partial(heap.write, holder, heap.read(holder))))
        heap.write(holder, contents)


def _reachable_by_callers(session: Session, more: Sequence[Any] = (), beyond: Collection[int] = ()) -> Snapshot:
    plain = (frame for frame in frames.stack() if is_model_code(frame) and not session.plan.is_generated(frame.f_code))
    activations = session.activations.values()
    roots = [
        *(value for frame in plain for value in frames.variables(frame).values()),
        *(each.state for each in activations),
    ]
    return Snapshot.with_context([*roots, *more], [piece for each in activations for piece in each.pieces], beyond)
