import os

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.tools.samples import CHECK, FIXED, STALE
from trueup.docstrings.checker import DocstringsChecker

CHILD = 'from base import Base\nclass Child(Base):\n    ":param aa: One.\\n:param bb: Two."\n'
STATES = {
    "child.py": [CHILD, CHILD.replace("bb", "cc")],
    "base.py": [None, "from deep import Base\n", "class Base:\n def __init__(s, aa): ...\n", "class Base(:\n"],
    "base/__init__.py": [None, "class Base:\n def __init__(s, bb): ...\n"],
    "deep.py": [None, "class Base:\n def __init__(s, cc): ...\n", "class Base:\n def __init__(s, aa): ...\n"],
    "pyproject.toml": [None, '[tool.trueup]\nignore = ["TD001"]\n', '[tool.trueup]\nignore = ["TD003"]\n'],
}
CHANGES = [(name, content) for name, contents in STATES.items() for content in contents]


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(CHANGES), min_size=4, max_size=8))
def test_no_sequence_of_changes_gets_a_stale_result(scratch, changes):
    scratch.write("child.py", CHILD)
    for name, content in changes:
        if content is None:
            (scratch.root / name).unlink(missing_ok=True)
        else:
            os.utime(scratch.write(name, content), (1, 1))
        assert scratch.run("docstrings", "child.py") == scratch.run("docstrings", "child.py", "--no-cache")


def test_a_second_run_checks_nothing_and_reports_the_same(scratch, monkeypatch):
    scratch.write("a.py", STALE)
    first = scratch.run(*CHECK, "--format", "sarif")
    with monkeypatch.context() as patch:
        patch.setattr(DocstringsChecker, "subjects", None)
        assert scratch.run(*CHECK, "--format", "sarif") == first
    scratch.run(*CHECK, "--fix")
    assert scratch.read("a.py") == FIXED


def test_a_damaged_or_unwritable_cache_changes_nothing(scratch):
    scratch.write("a.py", STALE)
    first = scratch.run(*CHECK)
    (shard,) = (scratch.root / ".trueup_cache").glob("*.json")
    shard.write_bytes(shard.read_bytes().replace(b"colour", b"forged"))
    assert scratch.run(*CHECK) == first
    os.rename(".trueup_cache", ".git/moved")
    scratch.write(".trueup_cache", "in the way")
    assert scratch.run(*CHECK) == first
