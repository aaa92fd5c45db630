import os
import signal
import subprocess
import sys
import time

import pytest

from tests.tools.asserts.helpers import suite

PYTEST = f'"{sys.executable}" -m pytest -q -p no:cacheprovider'
UNITTEST = f'"{sys.executable}" -m unittest'
SOUND = suite("self.assertTrue(1 in [1])\nwith self.subTest(at=object()):\n    self.assertTrue(2 in [1])")
# No reading of the code could tell that this test depends on how it is spelt.
FRAGILE = suite("self.assertTrue('assertT' + 'rue' in open(__file__).read())")


@pytest.fixture(autouse=True)
def _only_the_probe(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.mark.parametrize("command", [PYTEST, f"{PYTEST} -p xdist -n 1", UNITTEST])
def test_restores_only_the_files_whose_tests_changed(scratch, command):
    scratch.write("test_sound.py", SOUND)
    scratch.write("test_fragile.py", FRAGILE)
    result = scratch.run("asserts", "--fix", "--verify", command)
    assert result.code == 2
    assert "passed before the fixes, and failed after them" in result.err
    assert scratch.read("test_fragile.py") == FRAGILE
    assert "assertTrue" not in scratch.read("test_sound.py")


def test_blames_the_file_of_a_mixin(scratch):
    mixin = FRAGILE.replace("(unittest.TestCase)", "")
    scratch.write("mixin.py", mixin)
    scratch.write("test_use.py", "import mixin, unittest\nclass Use(mixin.Case, unittest.TestCase): ...\n")
    scratch.write("test_sound.py", SOUND)
    assert scratch.run("asserts", "--fix", "--verify", UNITTEST).code == 2
    assert scratch.read("mixin.py") == mixin
    assert "assertTrue" not in scratch.read("test_sound.py")


def test_pytests_failed_is_the_same_verdict(scratch):
    scratch.write("test_sound.py", suite("self.assertRaises(KeyError, int)"))
    assert scratch.run("asserts", "--to", "pytest", "--fix", "--verify", UNITTEST).code == 0
    assert "pytest.raises" in scratch.read("test_sound.py")


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
@pytest.mark.parametrize(
    "command", [f"PYTHONPATH=src {PYTEST}", f"export PYTHONPATH='src'; {UNITTEST}", f"env PYTHONPATH=src {UNITTEST}"]
)
def test_a_command_may_set_its_own_path(scratch, command):
    scratch.write("src/library.py", "")
    scratch.write("test_sound.py", f"import library\n{SOUND}")
    assert scratch.run("asserts", "--fix", "--verify", command).code == 0
    assert "assertTrue" not in scratch.read("test_sound.py")


def test_names_the_files_that_the_command_did_not_test(scratch):
    scratch.write("test_sound.py", SOUND)
    scratch.write("test_other.py", SOUND)
    result = scratch.run("asserts", "--fix", "--verify", f"{UNITTEST} test_sound")
    assert "fixed test_other.py, but the command ran no test" in result.err
    assert "test_sound.py" not in result.err


def test_an_empty_command_is_an_error(scratch):
    scratch.write("test_sound.py", SOUND)
    assert scratch.run("asserts", "--fix", "--verify", "").code == 2
    assert scratch.read("test_sound.py") == SOUND


def test_a_command_that_runs_no_test_is_an_error(scratch):
    scratch.write("test_sound.py", SOUND)
    result = scratch.run("asserts", "--fix", "--verify", "echo nothing here")
    assert result.code == 2
    assert "ran no pytest or unittest test" in result.err
    assert "nothing here" in result.err
    assert scratch.read("test_sound.py") == SOUND


SLOW = suite(
    """
    self.assertTrue(1 in [1])
    if "assertI" + "n(" in open(__file__).read():
        open("waiting", "w").close()
        while os.path.exists("waiting"):
            time.sleep(0.05)
    """,
    "import os, time",
)


@pytest.fixture
def verifying(scratch):
    """A `--verify` run that has written its fix, and waits in the tests."""
    if os.name == "nt":
        pytest.skip("needs POSIX signals")
    scratch.write("test_slow.py", SLOW)
    command = [sys.executable, "-m", "trueup", "asserts", "--fix", "--verify", UNITTEST]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not (scratch.root / "waiting").exists() and process.poll() is None:
            time.sleep(0.02)
        yield process
        (scratch.root / "waiting").unlink()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_restores_when_interrupted(scratch, verifying, stop):
    verifying.send_signal(stop)
    assert verifying.wait() in (130, 143, -stop)
    assert scratch.read("test_slow.py") == SLOW
    assert "--verify" not in scratch.run("asserts").err


def test_the_run_after_a_killed_one_says_so_and_can_restore(scratch, verifying):
    assert "wait until it ends" in scratch.run("restore").err
    verifying.kill()
    verifying.wait()
    assert "was killed, and left unverified fixes in test_slow.py" in scratch.run("check").err
    assert scratch.run("asserts", "--fix").code == 2
    assert scratch.run("restore") == (0, "Restored test_slow.py\n", "")
    assert scratch.read("test_slow.py") == SLOW
    assert scratch.run("check").err.count("--verify") == 0


def test_restoring_loses_no_later_edit(scratch, verifying):
    verifying.kill()
    verifying.wait()
    scratch.write("test_slow.py", "edited = True")
    assert "it has been edited since" in scratch.run("restore").err
    assert scratch.read("test_slow.py") == "edited = True"
