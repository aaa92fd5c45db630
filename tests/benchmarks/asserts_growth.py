"""How `trueup asserts --to pytest --fix` grows with the size of one function, and of one class hierarchy.

Run it as `python tests/benchmarks/asserts_growth.py`. Ten times the size should cost at most twelve times as much.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

HEAD = "import unittest\n\n\nclass TestMany(unittest.TestCase):\n    def test_many(self):\n"
READ_AT_ONCE = """\
        with self.assertRaises(ValueError) as cm:
            int("x{n}")
        self.assertIn("x{n}", str(cm.exception), f"{{cm.exception}}")
"""
READ_LATER = """\
        if self.id():
            with self.assertRaises(ValueError) as cm:
                int("x{n}")
        self.assertIn("x{n}", str(cm.exception))
"""
BASE = "import unittest\n\n\nclass Base(unittest.TestCase):\n    def setUp(self):\n        self.sizes = []\n"
SUBCLASS = """

class Part{n}Tests(Base):
    def setUp(self):
        Base.setUp(self)
        self.addCleanup(self.sizes.clear)

    def test_b(self):
        self.assertEqual(self.sizes, [])

    def test_a(self):
        self.sizes.append({n})
"""


def one_function(block, count):
    return {"test_many.py": HEAD + "".join(block.format(n=n) for n in range(count))}


def one_hierarchy(per_file, count):
    files = {"base.py": BASE}
    for first in range(0, count, per_file):
        classes = (SUBCLASS.format(n=n) for n in range(first, min(first + per_file, count)))
        files[f"test_{first}.py"] = "from base import Base\n" + "".join(classes)
    return files


# What makes the files, the smaller size, the flags, and a word that must be gone afterwards.
SHAPES = {
    "blocks that are read at once": (partial(one_function, READ_AT_ONCE), 1000, [], "assertRaises"),
    "blocks that reach later uses": (partial(one_function, READ_LATER), 1000, [], "assertRaises"),
    "subclasses in one file": (partial(one_hierarchy, sys.maxsize), 250, ["--drop-testcase"], "setUp"),
    "subclasses, ten in a file": (partial(one_hierarchy, 10), 250, ["--drop-testcase"], "setUp"),
}


def measure(files, flags, word):
    """The CPU seconds and the peak megabytes of one run."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        command = [sys.executable, "-m", "trueup", "asserts", "--no-cache", "--to", "pytest", "--fix", *flags, folder]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            usage = os.wait4(process.pid, 0)[2]
        if any(word in Path(folder, name).read_text() for name in files):
            raise SystemExit(f"some `{word}` was not converted")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    for name, (make, size, flags, word) in SHAPES.items():
        seconds, megabytes = measure(make(size), flags, word)
        more_seconds, more_megabytes = measure(make(10 * size), flags, word)
        print(
            f"{name}: {size:,} take {seconds:.2f} s and {megabytes:.0f} MB; "
            f"{10 * size:,} take {more_seconds / seconds:.1f} and {more_megabytes / megabytes:.1f} times that"
        )


if __name__ == "__main__":
    main()
