"""The rules of the asserts checker."""

from __future__ import annotations

from trueup.diagnostics import Example, rule


def _in_test_case(*lines: str, imports: str = "import unittest") -> str:
    body = "".join(f"        {line}\n" for line in lines)
    return f"{imports}\n\n\nclass TestOrder(unittest.TestCase):\n    def test_total(self):\n{body}"


def _with_torch(line: str) -> str:
    return f"import torch\n\n\ndef test_copy(a, b):\n    {line}\n"


_UNITTEST_STYLE = _in_test_case("self.assertEqual(sum([1, 2]), 3)", "with self.assertRaises(TypeError):", "    sum(1)")
_PYTEST_STYLE = _in_test_case(
    "assert sum([1, 2]) == 3",
    "with pytest.raises(TypeError):",
    "    sum(1)",
    imports="import unittest\n\nimport pytest",
)


@rule(
    "TA001",
    "vague-assertion",
    summary="`assertTrue` or `assertFalse` hides the values of a comparison",
    description=(
        "`assertTrue(a in b)` fails with `False is not true`, while `assertIn(a, b)` shows both values. The same goes "
        "for `==`, `!=`, `is`, `isinstance` and the orderings. `assertFalse` is reported only where the negation is "
        "exact: `not a == b` is not `a != b`, and `not a < b` is not `a >= b`."
    ),
    message="`{method}` hides the values that `{better}` would show",
    examples=[
        Example(_in_test_case("self.assertTrue(3 in range(5))"), _in_test_case("self.assertIn(3, range(5))"), True)
    ],
)
def vague_assertion(*, method: str, better: str) -> None: ...


@rule(
    "TA002",
    "removed-alias",
    summary="an assertion goes by a name that Python 3.12 removed",
    description="`assertEquals`, `failUnless`, `assertRegexpMatches` and the like raise AttributeError on Python 3.12.",
    message="`{alias}` was removed in Python 3.12; its name is `{method}`",
    examples=[Example(_in_test_case("self.assertEquals(1 + 2, 3)"), _in_test_case("self.assertEqual(1 + 2, 3)"), True)],
)
def removed_alias(*, alias: str, method: str) -> None: ...


@rule(
    "TA003",
    "value-as-message",
    summary="`assertTrue(a, b)` looks like a comparison, but `b` is only the message",
    description=(
        "`assertTrue(len(items), 3)` passes for any list that is not empty. There is no fix, because the test that "
        "was meant may fail."
    ),
    message="`{method}` takes `{value}` as its message, and compares nothing with it",
    help="use `assertEqual` or `assertNotEqual`; if it is the message, write `msg=`",
    examples=[Example(_in_test_case('self.assertTrue(len("ab"), 2)'), _in_test_case('self.assertEqual(len("ab"), 2)'))],
)
def value_as_message(*, method: str, value: str) -> None: ...


@rule(
    "TA004",
    "unittest-style",
    summary="under `--to pytest`, an assertion is a method of TestCase",
    description=(
        "The `assert*` methods and `fail` become `assert` statements and calls of pytest. One that could "
        "then pass, fail or raise differently stays, and the finding says why."
    ),
    message="`{method}` is unittest style",
    examples=[Example(_UNITTEST_STYLE, _PYTEST_STYLE, True, "--to pytest")],
)
def unittest_style(*, method: str) -> None: ...


@rule(
    "TA005",
    "pytest-style",
    summary="under `--to unittest`, a TestCase uses `assert` or pytest's helpers",
    description=(
        "Inside TestCase classes, `assert` statements and pytest's `raises`, `warns`, `fail` and `skip` become methods "
        "of the class. One that could then pass, fail or raise differently stays, and the finding says why."
    ),
    message="`{construct}` is pytest style",
    examples=[Example(_PYTEST_STYLE, _UNITTEST_STYLE, True, "--to unittest")],
)
def pytest_style(*, construct: str) -> None: ...


@rule(
    "TA006",
    "array-predicate",
    summary="an assertion on `torch.equal`, `allclose` or `array_equal` does not say which elements differ",
    description=(
        "The helpers of `torch.testing` and `numpy.testing` report how many elements differ, where, and by how much. "
        "Their defaults are not those of the predicates, so the fix spells out tolerances, NaN, dtypes and "
        "broadcasting. It is unsafe because sparse, meta, quantized and masked operands can still be judged "
        "differently. `--strict-dtype` writes shorter forms that also compare dtypes."
    ),
    message="`{predicate}` does not say which elements differ",
    examples=[
        Example(
            _with_torch("assert torch.equal(a, b)"),
            _with_torch("torch.testing.assert_close(a, b, rtol=0, atol=0, check_dtype=False)"),
            True,
            "--unsafe-fixes",
        )
    ],
)
def array_predicate(*, predicate: str) -> None: ...


@rule(
    "TA007",
    "tensor-equal-value",
    summary="`torch.equal` is used as a value",
    description=(
        "For code bases that retire `torch.equal` in favour of `==`. Since `==` broadcasts, the fix compares the "
        "shapes first, unless `--strict-dtype` is given. It is unsafe because sparse, meta and quantized operands "
        "can be judged differently."
    ),
    message="`{predicate}` can be written with `==`",
    default=False,
    examples=[
        Example(
            _with_torch("print(torch.equal(a, b), torch.numel(a))"),
            _with_torch("print(a.shape == b.shape and (a == b).all().item(), torch.numel(a))"),
            True,
            "--unsafe-fixes",
        )
    ],
)
def tensor_equal_value(*, predicate: str) -> None: ...


@rule(
    "TA008",
    "removed-assertion",
    summary="`assertDictContainsSubset` was removed in Python 3.12",
    description=(
        "It raises AttributeError on Python 3.12, and no other method took its place. There is no fix, because every "
        "replacement treats some mappings differently."
    ),
    message="`{method}` was removed in Python 3.12",
    help="write `assertLessEqual(subset.items(), dictionary.items())`",
    examples=[
        Example(
            _in_test_case('self.assertDictContainsSubset({"tea": 1}, dict(tea=1, jam=2))'),
            _in_test_case('self.assertLessEqual({"tea": 1}.items(), dict(tea=1, jam=2).items())'),
        )
    ],
)
def removed_assertion(*, method: str) -> None: ...


@rule(
    "TA009",
    "always-true",
    summary="`assertTrue` is given a generator, or something else that is always true",
    description=(
        "`assertTrue(n > 0 for n in sizes)` passes without looking at any size, because a generator is true. So is a "
        "lambda, the result of `map` or `filter`, and a tuple or string that is not empty. There is no fix, because "
        "the test that was meant may fail."
    ),
    message="`{method}` is given {kind}, which is always true",
    examples=[
        Example(
            _in_test_case("self.assertTrue(n > 0 for n in [1, 2])"),
            _in_test_case("self.assertTrue(all(n > 0 for n in [1, 2]))"),
        )
    ],
)
def always_true(*, method: str, kind: str) -> None: ...


RULES = (
    vague_assertion,
    removed_alias,
    value_as_message,
    unittest_style,
    pytest_style,
    array_predicate,
    tensor_equal_value,
    removed_assertion,
    always_true,
)
