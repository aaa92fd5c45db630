"""The suites of `suites.txt`, and generated ones, do the same before and after they lose TestCase."""

import random
import re
from pathlib import Path

import pytest

from tests.tools.asserts.drop_testcase.suites import convert_all

pytestmark = pytest.mark.skipif(pytest.version_tuple < (9,), reason="the subtests fixture is new in pytest 9")


def _sections(marker, text):
    parts = re.split(rf"^{marker} (.+)\n", text, flags=re.MULTILINE)[1:]
    return dict(zip(parts[::2], parts[1::2], strict=True))


WRITTEN = {
    name: _sections("---", f"--- test_it.py\nimport unittest\n{text}" if not text.startswith("---") else text)
    for name, text in _sections("===", Path(__file__).with_name("suites.txt").read_text()).items()
}


def _generated(seed):
    """A hierarchy whose hooks, tests and cleanups log that they run, and now and then fail or skip."""
    rng = random.Random(seed)
    has_skip_marks = seed % 3 == 0  # a mark skips its test before the class is set up, so these have no class hooks
    possible_hooks = ["setUp", "tearDown", *([] if has_skip_marks else ["setUpClass", "tearDownClass"])]

    def method(owner, name, has_base):
        owner = owner[:3]  # the whole name in a string would keep the class from being renamed
        on_class = name.endswith("Class")
        receiver, add = ("cls", "addClassCleanup") if on_class else ("self", "addCleanup")
        steps = [f"log('{owner}.{name}')"]
        steps += [
            f"{receiver}.{add}(step, '{owner}.{name}.{n}', {rng.random() < 0.1})"
            for n in range(rng.choice([0, 0, 1, 2]))
        ]
        steps += [f"super().{name}()"] if has_base and not name.startswith("test") and rng.random() < 0.7 else []
        steps += ["step('failure', True)"] if rng.random() < 0.12 else []
        steps += ["self.skipTest('no')"] if name in ("setUp", "test_a") and rng.random() < 0.1 else []
        rng.shuffle(steps)
        decorator = "@classmethod" if on_class else ""
        if name.startswith("test") and has_skip_marks:
            decorator = rng.choice(["", "", "", "@unittest.skip('no')", "@unittest.skipIf('', 'no')"])
        return "".join(
            f"    {line}\n" for line in [decorator, f"def {name}({receiver}):", *(f"    {s}" for s in steps)]
        )

    def cls(name, bases, tests):
        hooks = [hook for hook in possible_hooks if rng.random() < 0.35]
        return f"class {name}({bases}):\n    size = 1\n" + "".join(method(name, one, bases) for one in [*hooks, *tests])

    head = "import unittest\ndef step(name, fails):\n    log(name)\n    assert not fails\n"
    base = head + cls(f"Base{seed}", "unittest.TestCase", []) + cls(f"Mixin{seed}", "", ["test_a"])
    classes = cls(f"First{seed}Tests", f"base.Base{seed}", ["test_a", "test_b"])
    classes += cls(f"Second{seed}Case", f"base.Mixin{seed}, base.Base{seed}", ["test_c"])
    classes += cls(f"Third{seed}Tests", f"First{seed}Tests", ["test_c"])
    return {"base.py": base, "test_it.py": f"from . import base\n{head}{classes}"}


GENERATED = {f"generated_{seed}": _generated(seed) for seed in range(40)}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    written = {
        name: {file: text for file, text in files.items() if file.endswith(".py")} for name, files in WRITTEN.items()
    }
    return convert_all(tmp_path_factory.mktemp("suites"), written | GENERATED)


@pytest.mark.parametrize("name", WRITTEN)
def test_written(results, name):
    result, expected = results[name], WRITTEN[name]
    assert result.before.outcomes
    assert result.after == result.before
    if "stays" in expected:
        assert expected["stays"].strip() in result.reasons
        assert "TestCase" in result.text
    else:
        assert not result.reasons
        assert not re.search(r"unittest\.TestCase(?!\(\))", result.text)
    for piece in filter(None, expected.get("has", "").split("...\n")):
        assert piece in result.text


@pytest.mark.parametrize("name", GENERATED)
def test_generated(results, name):
    result = results[name]
    assert len(result.before.outcomes) == 7
    assert result.after == result.before
    assert not result.reasons
    assert "unittest." not in result.text
