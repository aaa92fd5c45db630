"""Time the source checkers on the installed torch tree, beside ruff: python tests/benchmarks/checkers_speed.py"""

import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

BIN = Path(sys.executable).parent
TRUEUP = [BIN / "trueup", "docstrings", "--isolated"]
ARGUMENT_RULES = "stale-argument,duplicate-argument,missing-argument"
RUFF = [BIN / "ruff", "check", "--isolated", "--no-cache", "--preview", "--select", "DOC102"]


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def measure(command, folder):
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"failed: {command}")
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024)


def medians(commands, folder, rounds):
    """The commands take turns, so that a change in the machine's load touches them all."""
    samples = [[measure(command, folder) for command in commands] for _ in range(rounds)]
    return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*samples, strict=True)]


def show(label, cost, peer_label, peer):
    print(
        f"{label:10} {cost.cpu:6.2f} s CPU {cost.wall:6.2f} s wall {cost.megabytes:4.0f} MB"
        f"   {cost.cpu / peer.cpu:5.2f} x CPU, {cost.wall / peer.wall:5.2f} x wall of {peer_label}"
    )


def main():
    torch = Path(importlib.util.find_spec("torch").origin).parent
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # The first run compiles the bytecode, as an installer would have.
        os.environ |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
        check = [BIN / "trueup", "check", "--isolated", "--no-cache", torch]
        measure([*TRUEUP, torch], folder)
        uncached = [*TRUEUP, "--no-cache", torch]
        commands = [[*RUFF, torch], uncached, [*uncached, "--select", ARGUMENT_RULES], [*TRUEUP, torch], check]
        ruff, cold, arguments, cached, everything = medians(commands, folder, 5)
        show("ruff", ruff, "ruff", ruff)
        show("cold", cold, "ruff", ruff)
        show("arguments", arguments, "ruff", ruff)
        show("cached", cached, "ruff", ruff)
        show("check", everything, "cold", cold)

        (folder / "clean.py").write_text('def f(a):\n    """Do it.\n\n    Args:\n        a: One.\n    """\n')
        bare, one = medians([[sys.executable, "-c", "pass"], [*TRUEUP, "--no-cache", "clean.py"]], folder, 21)
        show("one file", one, "python -c pass", bare)

        shutil.copytree(torch, folder / "torch", ignore=shutil.ignore_patterns("*.pyc", "lib", "include", "bin"))
        (folder / "torch/new.py").write_text(
            "from functools import partial\ndef scale(k, x):\n    return k * x\nforward = partial(scale, 2)\n"
        )
        bare, new = medians([[sys.executable, "-c", "pass"], [*check[:-1], "torch/new.py"]], folder, 21)
        show("new file", new, "python -c pass", bare)

        for copy in range(10):
            shutil.copytree(
                torch / "distributed", folder / f"all/{copy}/distributed", ignore=shutil.ignore_patterns("*.pyc")
            )
        few, many = medians([[*TRUEUP, "--no-cache", path] for path in ("all/0", "all")], folder, 3)
        show("10 x files", many, "1 x", few)


if __name__ == "__main__":
    main()
