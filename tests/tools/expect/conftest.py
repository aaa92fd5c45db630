import textwrap

import numpy  # noqa: F401  pytester unloads what an inner run imports, and an extension cannot be loaded twice
import pytest

from trueup.expect.command import main


class Project:
    """A scratch project. Runs through pytest's flags stay in this process; the command starts one of its own."""

    def __init__(self, pytester, capfd):
        self.pytester = pytester
        self.root = pytester.path
        self._capfd = capfd
        self.output = ""

    def write(self, source, name="test_a.py"):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source), encoding="utf-8")

    def edit(self, old, new, name="test_a.py"):
        text = (self.root / name).read_text(encoding="utf-8")
        assert old in text
        self.write(text.replace(old, new), name)

    def files(self):
        """The content of each expect file, by name."""
        return {path.name: path.read_bytes() for path in sorted(self.root.rglob("*.expect")) if path.is_file()}

    def path(self, name):
        return self.root / "expect" / name

    def pytest(self, *arguments):
        result = self.pytester.runpytest_inprocess("-p", "trueup", *arguments, no_reraise_ctrlc=True)
        self.output = result.stdout.str()
        return result.ret

    def accept(self, *arguments):
        assert self.pytest("--expect-accept", *arguments) == 0
        return self.files()

    def prune(self, *arguments):
        self.pytest("--expect-prune", *arguments)
        assert "Expect files:" in self.output
        return self.files()

    def command(self, *arguments):
        self._capfd.readouterr()
        status = main(list(arguments))
        self.output = "".join(self._capfd.readouterr())
        return status


@pytest.fixture
def project(pytester, capfd, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("EXPECTTEST_ACCEPT", raising=False)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    # An edit that keeps a module's size within one second would otherwise run stale bytecode.
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    pytester.makeini("[pytest]")
    return Project(pytester, capfd)
