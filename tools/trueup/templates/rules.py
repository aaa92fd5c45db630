"""The rules of `trueup templates`."""

import re

from trueup.diagnostics import Example, rule

STORING_WORD = re.compile(r"(?:setattr|globals|locals|vars|__dict__|exec)\b")


@rule(
    "TT001",
    "hidden-function",
    summary="A loop, installer or `exec` makes functions that have no `def`.",
    description="""
        A function that is stored under a computed name at import time cannot be found by grep, editors or type
        checkers. This rule reports loops and helpers that put functions into `globals()` or set them on a class or
        module, and `exec` of a function's source.

        The fix writes one `def` for each function, with wrapper calls as decorators. It is safe only if every name
        still resolves where and when it did: a template from another module, or a bound function that a test may
        patch, needs `--unsafe-fixes`. Where there is no fix, the finding says why. `exec` is never expanded.
    """,
    message="{subject} stamped out at import time, with no `def` to find",
    examples=[
        Example(
            bad="""
                def _converter(kind):
                    def convert(value):
                        return kind(value)

                    return convert


                for _suffix, _kind in {"int": int, "text": str}.items():
                    globals()[f"to_{_suffix}"] = _converter(_kind)
            """,
            good="""
                def to_int(value):
                    return int(value)


                def to_text(value):
                    return str(value)
            """,
            fixed=True,
        )
    ],
)
def HIDDEN_FUNCTION(*, subject: str) -> None: ...


@rule(
    "TT002",
    "templated-function",
    summary="A function is assigned from a factory or `functools.partial`, and a `def` would do the same.",
    description="""
        `name = factory(constants)` hides a function's signature and body from readers and tools. It is also an
        ordinary way to write Python, so the rule is opt-in and its fix is unsafe. It reports an assignment only if it
        can be expanded. `--explain` also reports the ones that have to stay, with the reason.
    """,
    message="{subject} made from a template, with no `def` to find",
    default=False,
    examples=[
        Example(
            bad="""
                def _repeater(count):
                    def repeat(value):
                        return (value,) * count

                    return repeat


                pair = _repeater(2)
            """,
            good="""
                def pair(value):
                    return (value,) * 2
            """,
            fixed=True,
            flags="--unsafe-fixes",
        )
    ],
)
def TEMPLATED_FUNCTION(*, subject: str) -> None: ...


@rule(
    "TT003",
    "inlinable-call",
    summary="A direct call of a single-expression function that `--inline` names.",
    description="""
        The fix puts the function's expression in place of the call and adds the imports that it needs. Each argument
        is still evaluated once and in order. Inlining a decorated function skips its wrapper, so that fix is unsafe.
        Without `--inline` this rule reports nothing.
    """,
    message="call of `{function}`, which `--inline` names",
    examples=[
        Example(
            bad="""
                def _half(value):
                    return value / 2


                def middle(low, high):
                    return _half(low + high)
            """,
            good="""
                def _half(value):
                    return value / 2


                def middle(low, high):
                    return (low + high) / 2
            """,
            fixed=True,
            flags="--inline _half",
        )
    ],
)
def INLINABLE_CALL(*, function: str) -> None: ...


@rule(
    "TT004",
    "computed-lookup",
    summary="A lookup by a computed name may reach a function that `--inline` names.",
    description="""
        A call through `globals()[...]` or `getattr(module, ...)` cannot be inlined. It keeps working, because
        `--inline` never removes a definition, but it has to be rewritten by hand before the function can go.
        Without `--inline` this rule reports nothing.
    """,
    message="a lookup of `{pattern}` by name cannot be inlined",
    help="it keeps working; rewrite it by hand before removing the functions",
    level="warning",
    examples=[
        Example(
            bad="""
                def _to_int(value):
                    return int(value)


                def convert(kind, value):
                    return globals()[f"_to_{kind}"](value)
            """,
            good="""
                def convert(kind, value):
                    return {"int": int}[kind](value)
            """,
            flags="--inline _to_*",
        )
    ],
)
def COMPUTED_LOOKUP(*, pattern: str) -> None: ...


RULES = (HIDDEN_FUNCTION, TEMPLATED_FUNCTION, INLINABLE_CALL, COMPUTED_LOOKUP)
