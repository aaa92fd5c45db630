"""Every rewrite, run before and after on generated operands."""

import ast
import re
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tools.asserts.helpers import load, verdict
from trueup.cli import main


class Odd:
    """Each comparison gives whatever it was told to, whatever the others give."""

    def __init__(self, answers):
        self.answers = answers

    def __sub__(self, other):
        return self.answers[0]

    def __eq__(self, other):
        return self.answers[0]

    def __ne__(self, other):
        return self.answers[1]

    def __lt__(self, other):
        return self.answers[2]

    def __le__(self, other):
        return self.answers[3]

    def __gt__(self, other):
        return self.answers[4]

    def __ge__(self, other):
        return self.answers[5]

    def __contains__(self, other):
        return self.answers[6]

    __hash__ = object.__hash__


SCALARS = st.sampled_from(
    [
        None,
        True,
        0,
        1,
        1.0,
        1.04,
        1 + 1e-9,
        float("nan"),
        float("inf"),
        1j,
        Decimal(1),
        Fraction(1),
        "",
        "a",
        "a+",
        b"a",
    ]
)
OPERANDS = st.one_of(
    SCALARS,
    st.sampled_from([int, str, (int, float), re.compile("a"), KeyError, range(2), object()]),
    st.lists(SCALARS, max_size=2).flatmap(lambda items: st.sampled_from([items, tuple(items), set(items)])),
    st.dictionaries(SCALARS, SCALARS, max_size=1),
    st.lists(st.sampled_from([True, False, NotImplemented, 0, "yes"]), min_size=7, max_size=7).map(Odd),
)
PAIRS = st.one_of(st.tuples(OPERANDS, OPERANDS), OPERANDS.map(lambda operand: (operand, operand)))

TESTS = [f"a {operator} b" for operator in ("==", "!=", "<", "<=", ">", ">=", "in", "not in", "is", "is not")]
TESTS += ["a is None", "isinstance(a, b)", "not a in b"]
EXACTLY_NEGATED = TESTS[6:]
BINARY = "Equal NotEqual Less LessEqual Greater GreaterEqual In NotIn Is IsNot IsInstance NotIsInstance AlmostEqual"
BINARY += " NotAlmostEqual ListEqual TupleEqual DictEqual MultiLineEqual"
REWRITES = {
    "": [*(f"self.assertTrue({test})" for test in TESTS), *(f"self.assertFalse({test})" for test in EXACTLY_NEGATED)],
    "pytest": [
        *(f"self.assert{name}(a, b)" for name in BINARY.split()),
        *(f"self.assert{name}(a)" for name in ("True", "False", "IsNone", "IsNotNone")),
        *(f"self.assertFalse({test})" for test in TESTS),
        *(f"self.assert{no}AlmostEqual(a, b, {bound})" for no in ("", "Not") for bound in ("1", "delta=0.5")),
        "self.assertAlmostEqual([a][0], [b].pop())",
        *("self.assertRegex(a, 'a')", "self.assertNotRegex(a, 'a')", "self.assertRegex('a', str(b))"),
        *(
            "self.assertSetEqual({a}, {b})",
            "self.assertSequenceEqual([a], [b])",
            "self.assertSequenceEqual((a,), (1,))",
        ),
        *("self.assertRaises(TypeError, a, b)", "self.assertRaises(TypeError, abs, a + b)"),
        *("self.assertRaises(TypeError, a, -b)", "self.assertRaisesRegex(TypeError, 'str', lambda: a + b)"),
        *("self.fail(a)", "self.assertCountEqual([1, 'a'], ('a', 1))"),
        *("with self.assertRaises(TypeError): a + b", "with self.assertRaisesRegex(TypeError, 'str'): a < b"),
        *(
            "self.assertWarns(Warning, warnings.warn, a, FutureWarning)",
            "with self.assertWarnsRegex(Warning, 'a'): warnings.warn(f'{a}')",
        ),
    ],
    "unittest": [
        *(f"assert {no}({test})" for test in [*TESTS, "a"] for no in ("", "not ")),
        *("with pytest.raises(TypeError): a + b", "with pytest.raises(TypeError, match='str'): a < b"),
        *("with pytest.warns(Warning, match='a'): warnings.warn(f'{a}')", "pytest.fail(str(a))", "pytest.skip(str(a))"),
    ],
}


@pytest.mark.parametrize("style", REWRITES)
def test_no_operand_changes_a_verdict(scratch, style):
    methods = (f"    def check_{index}(self, a, b):\n        {line}\n" for index, line in enumerate(REWRITES[style]))
    text = "import unittest\nimport warnings\n\nimport pytest\n\n\nclass Case(unittest.TestCase):\n" + "\n".join(
        methods
    )
    scratch.write("test_case.py", text)
    assert main(["asserts", "--fix", *(["--to", style] if style else [])]) == 0
    versions = text, scratch.read("test_case.py")
    old, new = (map(ast.dump, ast.parse(version).body[-1].body) for version in versions)
    assert not set(old) & set(new)
    before, after = (load(version).Case() for version in versions)

    @settings(max_examples=300, derandomize=True, deadline=None)
    @given(PAIRS)
    def compare(pair):
        for index, line in enumerate(REWRITES[style]):
            was, now = (verdict(getattr(case, f"check_{index}"), *pair) for case in (before, after))
            assert (line, now) == (line, was)

    compare()
