"""Assertions in an `except` block. ruff's PT017 reports an `assert` that names the exception which the block binds."""

from __future__ import annotations

import ast
import re

from trueup.asserts.rewriting.rewrite import Rewrite
from trueup.asserts.safety.side_effects import is_inert
from trueup.editing.edits import Declined
from trueup.editing.lines import indentation
from trueup.syntax.documents import Edit
from trueup.syntax.nodes import last_name

# The end of a handler's first line, such as `) as error:  # why`
_BINDING = re.compile(r"\)? as (\w+):[ \t]*(?:#.*)?(?=\n)")


def without_caught_exception(rewrite: Rewrite, operands: list[ast.expr], message: ast.expr | None) -> list[ast.expr]:
    """The operands for the `assert`. A lone one gets a variable, and several get the exception under a second name."""
    source = rewrite.file.source
    for handler in (node for node in rewrite.values.place.path if isinstance(node, ast.ExceptHandler) and node.name):
        readers = [node for node in [*operands, message] if node and _reads(node, handler)]
        if len(readers) == 1 and message not in readers and source.segment(handler).count(".assert") == 1:
            operands = _hoisted(rewrite, operands, operands.index(readers[0]))
        elif readers:
            _bind_again(rewrite, handler)
    return operands


def _reads(node: ast.expr, handler: ast.ExceptHandler) -> bool:
    return any(isinstance(part, ast.Name) and part.id == handler.name for part in ast.walk(node))


def _hoisted(rewrite: Rewrite, operands: list[ast.expr], index: int) -> list[ast.expr]:
    """The operands with a variable for one of them, and for those before it that must still be evaluated first."""
    earlier = [
        node if is_inert(rewrite.values, node) else rewrite.stand_in(node, "actual") for node in operands[:index]
    ]
    reader = operands[index]
    role = "message" if last_name(reader) == "str" else "raised" if isinstance(reader, ast.Name) else "actual"
    return [*earlier, rewrite.stand_in(reader, role), *operands[index + 1 :]]


def _bind_again(rewrite: Rewrite, handler: ast.ExceptHandler) -> None:
    """`except KeyError as error:` becomes `except KeyError as caught:` and `error = caught`, for all its assertions."""
    assert handler.type
    source = rewrite.file.source
    if not (binding := _BINDING.match(source.text, source.span(handler.type)[1])):
        raise Declined(f"linters report an `assert` on `{handler.name}` in its handler; use `pytest.raises`")
    rewrite.file.require_no_lifetime_test(rewrite.values.place)
    name, margin = rewrite.variable("caught"), indentation(source, handler.body[0].lineno)
    end = binding.end()
    rewrite.edits += [Edit(*binding.span(1), name), Edit(end, end, f"\n{margin}{handler.name} = {name}")]
