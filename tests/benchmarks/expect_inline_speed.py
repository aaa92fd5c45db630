"""Time accepting and checking 2,000 inline values against the same tests with inline-snapshot.

Install inline-snapshot, then run `python tests/benchmarks/expect_inline_speed.py`. The tools take turns, each as
pytest's only plugin. The figures are medians of CPU time. The exit status is 1 if trueup is the slower at accepting.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

from expect_speed import cpu_seconds

TEST = (
    'def test_{n}({fixture}):\n    text = "".join(f"line {{line}} of case {n}\\n" for line in range(3))\n    {check}\n'
)
TOOLS = {
    "trueup": {"head": "", "fixture": "expect", "check": 'expect.inline(text, "")', "accept": "--expect-accept"},
    "inline_snapshot": {
        "head": "from inline_snapshot import snapshot\n",
        "fixture": "",
        "check": "assert text == snapshot()",
        "accept": "--inline-snapshot=create",
    },
}
PLUGINS = {"trueup": "trueup", "inline_snapshot": "inline_snapshot.pytest_plugin"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modules", type=int, default=20, help="how many modules the tests are spread over")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    times = {(job, name): [] for job in ("accept", "check") for name in TOOLS}
    with tempfile.TemporaryDirectory() as scratch:
        for run in range(options.runs + 1):  # the first round compiles the plugins' bytecode
            for name, tool in TOOLS.items():
                directory = Path(scratch, f"{name}{run}")
                directory.mkdir()
                tests = [TEST.format(n=n, **tool) for n in range(2000 // options.modules if run else 1)]
                for index in range(options.modules):
                    (directory / f"test_{index}.py").write_text(tool["head"] + "\n\n".join(tests))
                command = ["pytest", "-q", "-p", PLUGINS[name]]
                # inline-snapshot fails the tests whose values it creates. The check shows that it has done so.
                times["accept", name].append(cpu_seconds(directory, *command, tool["accept"], check=False))
                times["check", name].append(cpu_seconds(directory, *command))

    ratios = {}
    for job in ("accept", "check"):
        ours, theirs = (median(times[job, name][1:]) for name in TOOLS)
        ratios[job] = ours / theirs
        print(f"{job}: trueup {ours:.2f} s, inline-snapshot {theirs:.2f} s, ratio {ratios[job]:.2f}")
    return int(ratios["accept"] > 1)


if __name__ == "__main__":
    sys.exit(main())
