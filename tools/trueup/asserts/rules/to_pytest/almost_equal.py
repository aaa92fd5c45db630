"""`assertAlmostEqual` and its negation."""

from __future__ import annotations

import ast

from trueup.asserts.rewriting.rewrite import Rewrite
from trueup.asserts.rules.to_pytest.registry import condition_for
from trueup.asserts.safety.side_effects import is_inert
from trueup.editing.edits import Declined
from trueup.syntax.nodes import is_literal, is_none


@condition_for("assertAlmostEqual", "assertNotAlmostEqual")
def _almost_equal(rewrite: Rewrite, method: str, first: ast.expr, second: ast.expr, **tolerance: ast.expr) -> str:
    """Equal operands pass before any subtraction, which infinities and objects that are no numbers rely on."""
    if len(tolerance) > 1:
        raise Declined("it has both `places` and `delta`")
    for name, bound in tolerance.items():
        is_number = all(is_literal(origin) and not is_none(origin) for origin in rewrite.values.origins(bound))
        if not is_number or not is_inert(rewrite.values, bound):
            raise Declined(f"`{name}` may be None, which means 7 places")
    negated = "Not" in method
    a, b = rewrite.reuse(first, "first"), rewrite.reuse(second, "second")
    distance = f"{rewrite.builtin('abs')}({a} - {b})"
    if "delta" in tolerance:
        near = f"{distance} {'>' if negated else '<='} {rewrite.keep(tolerance['delta'])}"
    else:
        places = rewrite.keep(tolerance["places"]) if tolerance else 7
        near = f"{rewrite.builtin('round')}({distance}, {places}) {'!=' if negated else '=='} 0"
    # `assertNotAlmostEqual` subtracts first, so that it raises for equal objects that are no numbers.
    return f"{near} and not {a} == {b}" if negated else f"{a} == {b} or {near}"
