"""The command as a process: signals, workers, and output that cannot be written."""

import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap

import pytest

from tests.tools.samples import CHECK, STALE


def start(prelude, *words, **options):
    script = f"{textwrap.dedent(prelude)}\nimport sys\nfrom trueup.cli import main\nsys.exit(main())"
    return subprocess.Popen([sys.executable, "-c", script, *words], **options)


def test_sigterm_during_a_write_leaves_no_temporary_file(scratch):
    scratch.write("a.py", STALE)
    prelude = "import os, signal; os.fsync = lambda _: signal.raise_signal(signal.SIGTERM)"
    assert start(prelude, *CHECK, "--fix", "--no-cache").wait() == -signal.SIGTERM
    assert (scratch.read("a.py"), sorted(os.listdir())) == (STALE, [".git", "a.py"])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_sigterm_while_the_workers_start_stops_the_run(scratch):
    text = STALE + ("#" * 99 + "\n") * 4500
    for name in ("a.py", "b.py"):
        scratch.write(name, text)
    prelude = """
        import multiprocessing, os, signal
        multiprocessing.set_start_method("fork")
        os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGTERM))
    """
    process = start(prelude, *CHECK, "--fix", "--no-cache", "--jobs", "2", stderr=subprocess.PIPE, text=True)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert (process.returncode, scratch.read("a.py")) == (-signal.SIGTERM, text)


def test_workers_end_when_the_main_process_is_killed(scratch):
    for index in range(12):
        scratch.write(f"m{index}.py", STALE + ("#" * 99 + "\n") * 1000)
    prelude = """
        import os, signal, trueup.output
        def progress(outcomes, total):
            next(outcomes)
            os.kill(os.getpid(), signal.SIGKILL)
        trueup.output.progress = progress
    """
    process = start(prelude, *CHECK, "--no-cache", "--jobs", "2", stdout=subprocess.PIPE)
    process.communicate(timeout=60)  # the pipe stays open while any worker lives
    assert process.returncode == -signal.SIGKILL


@pytest.mark.parametrize("start_method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_workers_search_the_project_through_the_main_process(scratch, start_method):
    loop = "for name in 'ab':\n    globals()[name] = lambda: 1\n" + ("#" * 99 + "\n") * 4500
    scratch.write("used.py", loop)
    scratch.write("unused.py", loop)
    scratch.write("user.py", "from used import name\n")
    prelude = f"import multiprocessing; multiprocessing.set_start_method({start_method!r})"
    assert start(prelude, "templates", "--fix", "--no-cache", "--jobs", "2").wait(timeout=120) == 0
    assert 'name = "b"' in scratch.read("used.py").replace("'", '"')
    assert "name" not in scratch.read("unused.py")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("check >/dev/full", 2),
        ("check --diff >/dev/full 2>/dev/full", 2),
        ("check nothing.py 2>/dev/full", 2),
        ("check >&-", 1),
        ("check --diff >&- 2>&-", 1),
        ("--help >/dev/full", 2),
        ("expect >/dev/full", 2),
    ],
)
def test_output_that_cannot_be_written(scratch, monkeypatch, words, code):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    scratch.write("a.py", STALE)
    done = subprocess.run(["sh", "-c", f'"$0" -m trueup {words}', sys.executable], capture_output=True, text=True)
    assert done.returncode == code
    assert "Traceback" not in done.stderr
    assert "Exception ignored" not in done.stderr
