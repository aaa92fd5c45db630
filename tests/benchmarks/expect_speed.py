"""Time 2,000 text expectations against the same tests with syrupy.

Run `python tests/benchmarks/expect_speed.py`. The tools take turns, each as pytest's only plugin, and the figures
are medians of CPU time and of each round's ratio. The exit status is 1 if trueup is the slower at checking.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

MODULE = """
import pytest

@pytest.mark.parametrize("n", range({count}))
def test_text({fixture}, n):
    text = "".join(f"line {{line}} of case {{n}}\\n" for line in range(10))
    {check}
"""
TOOLS = {
    "trueup": {"fixture": "expect", "check": "expect(text)", "write": "--expect-accept", "folder": "expect"},
    "syrupy": {
        "fixture": "snapshot",
        "check": "assert text == snapshot",
        "write": "--snapshot-update",
        "folder": "__snapshots__",
    },
}


def cpu_seconds(directory, *arguments, check=True):
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    environment = os.environ | {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONDONTWRITEBYTECODE": "",  # both plugins run from bytecode, however they were installed
        "PYTHONPYCACHEPREFIX": str(directory.parent / "bytecode"),
    }
    subprocess.run([sys.executable, "-m", *arguments], cwd=directory, env=environment, check=check, capture_output=True)
    return used() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modules", type=int, default=20, help="how many modules the tests are spread over")
    parser.add_argument("--runs", type=int, default=9)
    options = parser.parse_args()

    times = {(job, name): [] for job in ("write", "check", "command") for name in TOOLS}
    with tempfile.TemporaryDirectory() as scratch:
        for name, tool in TOOLS.items():
            Path(scratch, name).mkdir()
            for index in range(options.modules):
                Path(scratch, name, f"test_{index}.py").write_text(MODULE.format(count=2000 // options.modules, **tool))
        for _ in range(options.runs + 1):  # the first round compiles the bytecode
            for name, tool in TOOLS.items():
                directory = Path(scratch, name)
                shutil.rmtree(directory / tool["folder"], ignore_errors=True)
                times["write", name].append(cpu_seconds(directory, "pytest", "-q", "-p", name, tool["write"]))
                times["check", name].append(cpu_seconds(directory, "pytest", "-q", "-p", name))
            times["command", "trueup"].append(cpu_seconds(Path(scratch, "trueup"), "trueup", "expect"))

    ratios = {}
    for job, baseline in (("check", "check"), ("write", "write"), ("command", "check")):
        ours, theirs = times[job, "trueup"][1:], times[baseline, "syrupy"][1:]
        ratios[job] = median(a / b for a, b in zip(ours, theirs, strict=True))
        print(f"{job}: trueup {median(ours):.2f} s, syrupy {median(theirs):.2f} s, ratio {ratios[job]:.2f}")
    return int(ratios["check"] > 1)


if __name__ == "__main__":
    sys.exit(main())
