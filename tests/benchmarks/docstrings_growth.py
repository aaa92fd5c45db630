"""Time chains of documented subclasses at two lengths: python tests/benchmarks/docstrings_growth.py"""

import sys
import tempfile
from pathlib import Path

from checkers_speed import TRUEUP, medians

ROOT = "class C0:\n    def __init__(self, size): ...\n"
DOCSTRING = '    """A link.\n\n    Args:\n        {}: How large.\n    """\n'
BODIES = {
    "inherited constructor": DOCSTRING.format("size"),
    "stale entry in each": DOCSTRING.format("gone"),
    "own constructor, stale": DOCSTRING.format("gone") + "    def __init__(self, size): ...\n",
}


def write_chain(folder, body, length, across_modules):
    folder.mkdir()
    (folder / "m0.py").write_text(ROOT)
    for index in range(1, length):
        text = f"class C{index}(C{index - 1}):\n{body}"
        if across_modules:
            (folder / f"m{index}.py").write_text(f"from m{index - 1} import C{index - 1}\n{text}")
        else:
            with open(folder / "m0.py", "a") as file:
                file.write(text)


def main(length):
    for across_modules in (False, True):
        for label, body in BODIES.items():
            with tempfile.TemporaryDirectory() as name:
                write_chain(Path(name, "short"), body, length, across_modules)
                write_chain(Path(name, "long"), body, 10 * length, across_modules)
                short, long = medians([[*TRUEUP, "--no-cache", path] for path in ("short", "long")], name, 3)
            print(
                f"{'a module each' if across_modules else 'one file':14} {label:23}"
                f" {length}: {short.cpu:5.2f} s   {10 * length}: {long.cpu:5.2f} s CPU, {long.megabytes:3.0f} MB"
                f"   {long.cpu / short.cpu:4.1f} x"
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50)
