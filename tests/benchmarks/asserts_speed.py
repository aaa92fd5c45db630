"""Time `trueup asserts --to pytest --fix` against ruff on twelve modules of CPython's own tests.

Run it as `python tests/benchmarks/asserts_speed.py`. It needs ruff, and an interpreter that has its `test` package.
"""

import importlib.util
import os
import resource
import shutil
import statistics
import subprocess
import tempfile
import time

MODULES = "bisect textwrap fractions operator csv string dictviews range complex collections functools ordered_dict"
COMMANDS = {
    "ruff": "ruff check --isolated --no-cache --select PT009,PT027 --fix --unsafe-fixes .",
    "trueup": "trueup asserts --isolated --no-cache --to pytest --fix .",
}
ROUNDS = 7


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command, environment):
    """The wall and CPU seconds of one run on fresh copies."""
    with tempfile.TemporaryDirectory() as folder:
        for name in MODULES.split():
            shutil.copyfile(importlib.util.find_spec(f"test.test_{name}").origin, f"{folder}/test_{name}.py")
        wall, cpu = time.perf_counter(), cpu_seconds()
        done = subprocess.run(command.split(), cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode > 1:
            raise SystemExit(done.stderr)
        return time.perf_counter() - wall, cpu_seconds() - cpu


def main():
    with tempfile.TemporaryDirectory() as bytecode:  # the first round compiles it, as an installer would have
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode}
        rounds = [
            {tool: measure(command, environment) for tool, command in COMMANDS.items()} for _ in range(ROUNDS + 1)
        ][1:]
    for index, clock in enumerate(["wall", "CPU"]):
        ruff, trueup = (statistics.median(times[tool][index] for times in rounds) for tool in COMMANDS)
        print(f"{clock}: trueup {trueup:.2f} s, ruff {ruff:.2f} s, ratio {trueup / ruff:.1f}")


if __name__ == "__main__":
    main()
