"""How `trueup asserts --to pytest --fix` grows with the number of `assertRaises ... as` blocks in one function.

Run it as `python tests/benchmarks/asserts_growth.py`. Ten times the blocks should cost at most twelve times as much.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

HEAD = "import unittest\n\n\nclass TestMany(unittest.TestCase):\n    def test_many(self):\n"
SHAPES = {
    "each block read at once": """\
        with self.assertRaises(ValueError) as cm:
            int("x{n}")
        self.assertIn("x{n}", str(cm.exception), f"{{cm.exception}}")
""",
    "blocks that reach later uses": """\
        if self.id():
            with self.assertRaises(ValueError) as cm:
                int("x{n}")
        self.assertIn("x{n}", str(cm.exception))
""",
}


def measure(block, count):
    """The CPU seconds and the peak megabytes of one run."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "test_many.py")
        file.write_text(HEAD + "".join(block.format(n=n) for n in range(count)))
        command = [sys.executable, "-m", "trueup", "asserts", "--no-cache", "--to", "pytest", "--fix", file]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            usage = os.wait4(process.pid, 0)[2]
        if "assertRaises" in file.read_text():
            raise SystemExit("some blocks were not converted")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    for name, block in SHAPES.items():
        (seconds, megabytes), (more_seconds, more_megabytes) = (measure(block, count) for count in (1000, 10000))
        print(
            f"{name}: 1,000 take {seconds:.2f} s and {megabytes:.0f} MB; "
            f"10,000 take {more_seconds / seconds:.1f} and {more_megabytes / megabytes:.1f} times that"
        )


if __name__ == "__main__":
    main()
