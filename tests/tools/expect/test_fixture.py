"""Checking and accepting through the `expect` fixture."""

import os
import re
import shlex

import pytest

ONE = 'def test_one(expect):\n    expect("old\\n")\n'
FILE = "test_a--test_one.expect"


def test_a_missing_file_fails_writes_nothing_and_names_a_command_that_works(project):
    project.write(ONE + 'def test_two(expect):\n    expect("two")\n')
    assert project.pytest() == 1
    assert not (project.root / "expect").exists()
    command = re.search(r"run: trueup expect (.*)", project.output)[1]
    assert project.command(*shlex.split(command)) == 1
    assert project.files() == {FILE: b"# trueup-expect 1 text\nold\n"}


def test_a_stale_file_fails_with_a_diff_and_stays(project):
    project.write(ONE)
    before = project.accept()
    project.edit("old", "new")
    assert project.pytest() == 1
    assert re.search(r"-old\nE +\+new", project.output)
    assert project.pytest("--color=yes") == 1
    assert "\x1b[32m+new" in project.output
    assert project.files() == before


def test_accepting_writes_only_what_differs_and_says_so(project):
    project.write(ONE + 'def test_same(expect):\n    expect("same")\n')
    project.accept()
    os.utime(project.path("test_a--test_same.expect"), ns=(1, 1))
    project.edit('expect("old\\n")', 'expect("new\\n"); expect(2); expect(3, "named")')
    assert set(project.accept()) == {
        FILE,
        "test_a--test_one+2.expect",
        "test_a--test_one-named.expect",
        "test_a--test_same.expect",
    }
    assert project.path("test_a--test_same.expect").stat().st_mtime_ns == 1
    assert "2 added, 1 changed, 1 left unchanged" in project.output
    assert project.pytest() == 0


def test_distinct_tests_never_share_a_file(project):
    source = """
        import pytest
        @pytest.mark.parametrize("v", ["a/b", "a:b", "ab", "aB", "a_b", "", ".", "é", "x" * 300, "x" * 301, "a]-b"])
        def test_id(expect, v): expect([__name__, v])
        def test_names(expect):
            for name in ["n", "N", "a/b", "a_b", "../../up", "2", "", "y" * 300]: expect(name, name)
            expect("first"); expect("second")
        def test_Names(expect): expect("upper")
        class TestA:
            def test_x(self, expect): expect("A")
        class Testa:
            def test_x(self, expect): expect("a")
    """
    project.write(source)
    project.write(source, "test_b.py")
    files = project.accept()
    assert len({name.casefold() for name in files}) == 2 * (11 + 10 + 3)
    assert set(os.listdir(project.root / "expect")) == set(files)
    assert project.pytest() == 0
    assert project.prune() == files


def test_one_name_for_two_values_is_an_error(project):
    project.write('def test_one(expect):\n    expect("a", "n")\n    expect("b", "n")\n')
    assert project.pytest("--expect-accept") == 1
    assert "two different values" in project.output
    assert project.files() == {}


@pytest.mark.parametrize(
    "source",
    [
        pytest.param("def test_one(expect): expect('new'); assert False", id="fails"),
        pytest.param("def test_one(expect): expect('new'); pytest.skip()", id="skips"),
        pytest.param("def test_one(expect): expect('new'); pytest.xfail()", id="xfails"),
        pytest.param("@pytest.mark.xfail\ndef test_one(expect): expect('new')", id="marked xfail"),
        pytest.param("def test_one(expect): expect('new'); pytest.exit('bye', 0)", id="exits"),
        pytest.param("def test_one(expect): expect('new'); raise KeyboardInterrupt", id="ctrl-c"),
        pytest.param(
            "def test_one(expect): expect('new')\ndef test_two(): raise KeyboardInterrupt", id="ctrl-c afterwards"
        ),
        pytest.param(
            "def test_one(expect, request): expect('new'); request.addfinalizer(lambda: 1 / 0)", id="teardown fails"
        ),
        pytest.param(
            "def test_one(expect, subtests):\n  expect('new')\n  with subtests.test(): assert False", id="subtest fails"
        ),
    ],
)
def test_a_test_that_does_not_pass_never_gets_its_file_rewritten(project, source):
    project.write(ONE)
    before = project.accept()
    project.write("import pytest\n" + source)
    project.pytest("--expect-accept", "--expect-prune")
    assert "Expect files:" in project.output
    assert project.files() == before


def test_an_xfail_whose_condition_is_false_is_accepted(project):
    project.write("import pytest\n@pytest.mark.xfail(False, reason='elsewhere')\n" + ONE)
    assert set(project.accept()) == {FILE}


def test_only_the_last_attempt_of_a_rerun_counts_and_it_deletes_nothing(project):
    project.write(ONE)
    before = project.accept()
    project.write(
        """
        from _pytest.runner import runtestprotocol
        def pytest_runtest_protocol(item, nextitem):
            for attempt in range(2):
                item._initrequest()
                for report in runtestprotocol(item, nextitem=nextitem, log=False):
                    report.outcome = "rerun" if report.failed else report.outcome
                    item.ihook.pytest_runtest_logreport(report=report)
            return True
        """,
        "conftest.py",
    )
    project.write("seen = []\ndef test_one(expect):\n  if not seen:\n    seen.append(1); expect('flaky'); assert False")
    project.pytest("--expect-accept", "--expect-prune")
    assert project.files() == before
    project.write("values = ['old\\n', 'flaky']\ndef test_one(expect): expect(values.pop())")
    assert project.pytest() == 0


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda data: data.replace(b"\n", b"\r\n"), id="crlf"),
        pytest.param(lambda data: b"\xef\xbb\xbf" + data, id="bom"),
        pytest.param(lambda data: data.rstrip(), id="no final newline"),
        pytest.param(lambda data: data + b"\n\n", id="blank lines"),
    ],
)
def test_a_file_as_editors_save_it_compares_equal(project, save):
    project.write(r'def test_one(expect): expect("a \r\nb\n\n")')
    project.path(FILE).write_bytes(save(project.accept()[FILE]))
    saved = project.files()
    assert project.pytest() == 0
    assert project.accept() == saved
    project.edit(r"\r", "")
    assert project.pytest() == 1


def test_a_rewritten_file_keeps_its_line_endings(project):
    project.write(ONE)
    project.path(FILE).write_bytes(project.accept()[FILE].replace(b"\n", b"\r\n"))
    project.edit("old", "new")
    assert project.accept()[FILE] == b"# trueup-expect 1 text\r\nnew\r\n"


def test_a_file_in_a_later_format_is_never_overwritten(project):
    project.write(ONE)
    project.write("# trueup-expect 3 text\nold\n", f"expect/{FILE}")
    before = project.files()
    assert project.pytest("--expect-accept", "--expect-prune") == 1
    assert "format 3" in project.output
    assert project.files() == before


def test_a_file_that_is_not_utf8_is_stale_and_says_why(project):
    project.write(ONE)
    good = project.accept()
    project.path(FILE).write_bytes(good[FILE].decode().encode("utf-16"))
    assert project.pytest() == 1
    assert "not UTF-8" in project.output
    assert project.accept() == good


def test_a_file_edited_during_the_run_is_never_overwritten(project):
    project.write(ONE)
    project.accept()
    project.write(f"def test_one(expect): expect('new')\ndef test_two(): open('expect/{FILE}', 'w').write('mine')")
    assert project.pytest("--expect-accept") == 1
    assert "changed while the tests ran" in project.output
    assert project.files() == {FILE: b"mine"}


def test_a_link_to_the_file_of_another_test_is_an_error(project):
    project.write(ONE)
    before = project.accept()[FILE]
    project.write(ONE + "def test_two(expect): expect('other')")
    project.path("test_a--test_two.expect").symlink_to(FILE)
    assert project.pytest("--expect-accept") == 1
    assert project.files()[FILE] == before


def test_the_plugin_is_silent_where_it_is_not_used(project, monkeypatch):
    monkeypatch.setenv("EXPECTTEST_ACCEPT", "1")
    project.write("import pytest\n@pytest.fixture\ndef expect(): return 1\ndef test_one(expect): assert expect == 1")
    project.write("spawn ssh", "expect/login.expect")
    assert project.pytest() == 0
    assert "expect files" not in project.output.lower()
    assert set(project.files()) == {"login.expect"}


def test_a_test_may_mock_open(project):
    project.write(
        """
        from unittest import mock
        def test_a(expect):
            with mock.patch("builtins.open", mock.mock_open(read_data="x")):
                expect(open("file").read())
        """
    )
    assert len(project.accept()) == 1
    assert project.pytest() == 0


def test_namesakes_in_a_plugins_groups_have_files_of_their_own(project):
    project.write(
        """
        import pytest
        class Group(pytest.Collector):
            def collect(self):
                for test in getattr(self.parent.obj, self.name)():
                    yield pytest.Function.from_parent(self, name=test.__name__, callobj=test)
        def pytest_pycollect_makeitem(collector, name):
            return Group.from_parent(collector, name=name) if name.startswith("about_") else None
        """,
        "conftest.py",
    )
    project.write("".join(f"def about_{n}():\n  def works(expect): expect({n})\n  yield works\n" for n in (1, 2)))
    files = project.accept()
    assert list(files) == ["test_a--about_1.works.expect", "test_a--about_2.works.expect"]
    project.edit("expect(2)\n  yield", "expect(2)\n  if False: yield")
    assert project.prune() == files
