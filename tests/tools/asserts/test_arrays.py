"""Tensor and array predicates. These are the checker's only tests that import torch."""

import itertools
import random

import numpy as np
import pytest

from tests.tools.asserts.helpers import body_of, cases, fix, load, suite, verdict

torch = pytest.importorskip("torch")

HEAD = "import numpy as np\nimport torch\n\na = b = torch.ones(2)\nx = y = np.ones(2)"
PYTORCH = f"from torch.testing._internal.common_utils import TestCase\n{HEAD}"


@cases("""
assert torch.equal(a, b) => torch.testing.assert_close(a, b, rtol=0, atol=0, check_dtype=False)
---
self.assertTrue(a.equal(other=b)) => torch.testing.assert_close(a, b, rtol=0, atol=0, check_dtype=False)
---
assert torch.equal(a, b), "moved"
=>
torch.testing.assert_close(
    a,
    b,
    rtol=0,
    atol=0,
    check_dtype=False,
    msg=lambda report: f"{report}\\nmoved",
)
---
assert a.allclose(b, 0.1) => torch.testing.assert_close(*torch.broadcast_tensors(a, b), rtol=0.1, atol=1e-08)
---
assert np.allclose(x, 1, atol=0.1) => np.testing.assert_allclose(x, 1, rtol=1e-05, atol=0.1, equal_nan=False)
---
assert np.array_equal(x, [1, 1])
=>
np.testing.assert_equal(np.shape(x), np.shape([1, 1]))
np.testing.assert_array_equal(x, [1, 1])
""")
def test_rewrites_only_with_unsafe_fixes(scratch, before, after):
    text = suite(before, HEAD)
    fixed, report = fix(scratch, text)
    assert fixed == text
    assert "array-predicate" in report
    fixed, report = fix(scratch, text, "--unsafe-fixes")
    assert (body_of(fixed), report) == (after, "")


@cases("""
assert torch.equal(a, b) => torch.testing.assert_close(a, b, rtol=0, atol=0)
---
self.assertTrue(torch.equal(a, b)) => self.assertEqual(a, b, rtol=0, atol=0, exact_device=True)
---
self.assertFalse(torch.equal(a, b)) => self.assertNotEqual(a, b, rtol=0, atol=0, exact_device=True)
---
assert np.array_equal(x, y) => np.testing.assert_array_equal(x, y, strict=True)
---
same = torch.equal(a + 1, b) => same = (a + 1 == b).all().item()
---
if not torch.equal(a, b): pass => if not (a == b).all(): pass
""")
def test_strict_dtype(scratch, before, after):
    flags = "--unsafe-fixes", "--strict-dtype", "--extend-select", "tensor-equal-value"
    assert body_of(fix(scratch, suite(before, PYTORCH, base="TestCase"), *flags, run=False)[0]) == after


@pytest.mark.parametrize(
    "line",
    [
        "assert not torch.equal(a, b)",
        "self.assertFalse(np.allclose(x, y))",
        "same = torch.equal(a, b)",
        "assert np.equal(x, y).all()",
        "torch = Fake(); assert torch.equal(a, b)",
        "assert Fake().equal(a)",
    ],
)
def test_has_nothing_to_say(scratch, line):
    text = suite(line, f"{HEAD}\nclass Fake:\n    def equal(*_): return True")
    assert fix(scratch, text, "--unsafe-fixes") == (text, "")


@cases("""
assert torch.equal(1, 1) => no tensor
---
assert torch.allclose(a, b.double()) => dtypes may differ
---
self.assertTrue(torch.equal(a, b), {}[1]) => only on failure
---
with self.assertRaises(RuntimeError):
    assert torch.allclose(a, b)
=> catches errors
---
assert np.allclose(x, y, atol=np.ones(2)) => may be an array
---
assert np.allclose(np.float16([0.1]), 0.1) => rounds a Python float
""")
def test_leaves_with_a_reason(scratch, before, after):
    text = suite(before, HEAD)
    fixed, report = fix(scratch, text, "--unsafe-fixes")
    assert fixed == text
    assert after in report


def test_a_name_imported_from_torch_gives_way_to_the_module(scratch):
    text = "from torch import equal as same\n\n\ndef test(a, b):\n    assert same(a, b)\n"
    assert fix(scratch, text, "--unsafe-fixes")[0].startswith("import torch\n\n\ndef test(a, b):\n    torch.testing.")


def test_a_precision_would_widen_the_tolerance_of_the_method(scratch):
    text = suite("self.assertTrue(torch.equal(a, b))", PYTORCH, "precision = 0.1", "TestCase")
    assert body_of(fix(scratch, text, "--unsafe-fixes", run=False)[0]).startswith("torch.testing.assert_close")


def test_settings_name_more_pytorch_classes(scratch):
    scratch.write("pyproject.toml", '[tool.trueup.asserts]\ntorch-test-cases = ["lab.Case"]\n')
    text = suite("self.assertFalse(torch.equal(a, b))", f"import lab\n{HEAD}", base="lab.Case")
    assert body_of(fix(scratch, text, "--unsafe-fixes", run=False)[0]).startswith("self.assertNotEqual(")


def operands():
    values = [0, 1, 1 + 1e-6, 1 + 1e-3, 5e-9, 2**24 + 1, float("nan"), float("inf")]
    shapes = [(), (1,), (2,), (2, 2), (3,), (0,), (0, 2)]
    dtypes = [torch.bool, torch.int64, torch.float16, torch.float32, torch.float64, torch.complex64]
    rng = random.Random(0)
    recipes = list(itertools.product(values, shapes, dtypes))
    for _ in range(1000):
        first, other = rng.sample(recipes, 2)
        second = [rng.choice([mine, mine, theirs]) for mine, theirs in zip(first, other, strict=True)]
        yield [torch.full(shape, value, dtype=torch.float64).to(dtype) for value, shape, dtype in (first, second)]


@pytest.mark.parametrize(
    ("base", "line"),
    [
        ("unittest.TestCase", "assert torch.equal(a, b), 'why'"),
        ("unittest.TestCase", "assert torch.allclose(a, b)"),
        ("unittest.TestCase", "assert a.allclose(b, atol=0.01, equal_nan=True)"),
        ("unittest.TestCase", "assert np.array_equal(a.numpy(), b.numpy())"),
        ("unittest.TestCase", "assert np.array_equal(a.numpy(), b.numpy(), equal_nan=True)"),
        ("unittest.TestCase", "assert np.array_equal(a.numpy(), [1, 1])"),
        ("unittest.TestCase", "self.assertTrue(np.allclose(a.numpy(), b.numpy()))"),
        ("unittest.TestCase", "assert np.allclose(a.numpy(), 1)"),
        ("unittest.TestCase", "same = torch.equal(a, b); assert same is True"),
        ("unittest.TestCase", "if not torch.equal(a.clone(), b): self.fail()"),
        ("TestCase", "self.assertTrue(torch.equal(a, b))"),
        ("TestCase", "self.assertFalse(torch.equal(a, b), 'why')"),
    ],
)
def test_no_dense_pair_changes_a_verdict(scratch, base, line):
    text = suite(line, PYTORCH, base=base).replace("test(self)", "test(self, a, b)")
    fixed, report = fix(scratch, text, "--unsafe-fixes", "--extend-select", "tensor-equal-value", run=False)
    assert (fixed != text, report) == (True, "")
    before, after = (load(version).Case("test").test for version in (text, fixed))
    seen = set()
    with np.errstate(all="ignore"):
        for a, b in operands():
            was, now = verdict(before, a, b), verdict(after, a, b)
            if was == "raised RuntimeError" and a.dtype != b.dtype and "allclose" in line:
                assert now != "passed"
            else:
                assert now == was, (a, b)
            seen.add(was)
    assert {"passed", "failed"} <= seen
