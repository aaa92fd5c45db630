"""Time chains of documented subclasses at two lengths: python tests/benchmarks/docstrings_growth.py"""

import sys
import tempfile
from pathlib import Path

from checkers_speed import TRUEUP, medians

ROOT = "class C0:\n    def __init__(self, size): ...\n"
IMPORTS = "from dataclasses import dataclass\nfrom tags import tag\n"
HEADER = "class C{index}(C{previous}):\n"
ARGUMENT = '    """A link.\n\n    Args:\n        %s: How large.\n    """\n'
LINKS = {
    "inherited constructor": HEADER + ARGUMENT % "size",
    "stale entry in each": HEADER + ARGUMENT % "gone",
    "own constructor, stale": HEADER + ARGUMENT % "gone" + "    def __init__(self, size): ...\n",
    "dataclasses": "@dataclass\n" + HEADER + ARGUMENT % "gone" + "    field{index}: int\n",
    "decorated": "@tag\n" + HEADER + ARGUMENT % "gone",
    "stale attribute": HEADER + ARGUMENT.replace("Args", "Attributes") % "gone",
}


def write_chain(folder, link, length, across_modules):
    folder.mkdir()
    (folder / "tags.py").write_text("def tag(cls):\n    return cls\n")
    (folder / "m0.py").write_text(IMPORTS + ROOT)
    for index in range(1, length):
        text = link.format(index=index, previous=index - 1)
        if across_modules:
            (folder / f"m{index}.py").write_text(f"{IMPORTS}from m{index - 1} import C{index - 1}\n{text}")
        else:
            with open(folder / "m0.py", "a") as file:
                file.write(text)


def main(length):
    for across_modules in (False, True):
        for label, link in LINKS.items():
            with tempfile.TemporaryDirectory() as name:
                write_chain(Path(name, "short"), link, length, across_modules)
                write_chain(Path(name, "long"), link, 10 * length, across_modules)
                short, long = medians([[*TRUEUP, "--no-cache", path] for path in ("short", "long")], name, 3)
            print(
                f"{'a module each' if across_modules else 'one file':14} {label:23}"
                f" {length}: {short.cpu:5.2f} s   {10 * length}: {long.cpu:5.2f} s CPU, {long.megabytes:3.0f} MB"
                f"   {long.cpu / short.cpu:4.1f} x"
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50)
