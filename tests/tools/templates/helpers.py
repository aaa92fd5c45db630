import re
import subprocess
import sys
import types
from pathlib import Path

EVERYTHING = ("--extend-select", "templated-function", "--unsafe-fixes")


def cases(name):
    """The programs of a file in `cases/`, as (title, the rest of the header, code)."""
    text = Path(__file__).with_name("cases").joinpath(name).read_text(encoding="utf-8")
    parts = re.split(r"^=== (\w+): ?(.*)\n", text, flags=re.MULTILINE)[1:]
    return list(zip(parts[::3], parts[1::3], parts[2::3], strict=True))


def behaviour(code):
    """What the `probe()` of a program gives."""
    module = sys.modules["program"] = types.ModuleType("program")
    try:
        exec(compile(code, "program.py", "exec", dont_inherit=True), vars(module))
        return repr(module.probe())
    finally:
        del sys.modules["program"]


def output(scratch, code):
    """What a fresh interpreter prints in the project."""
    done = subprocess.run([sys.executable, "-B", "-c", code], cwd=scratch.root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
