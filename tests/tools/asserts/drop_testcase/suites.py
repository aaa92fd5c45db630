"""Many small suites in one project, so that pytest runs only twice: before the conversion and after it."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from typing import NamedTuple

FLAGS = ("asserts", "--no-cache", "--to", "pytest", "--drop-testcase")

# Each suite's account: the outcome of each test, and whatever it passes to `log`.
CONFTEST = """
import builtins, json, os, pytest

account = open(os.environ["ACCOUNT"], "w")

def note(*entry):
    print(json.dumps(entry), file=account, flush=True)

builtins.log = lambda *what: note(os.environ["PYTEST_CURRENT_TEST"], "log", " ".join(map(str, what)))

@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "call" or not report.passed:
        note(item.nodeid, item.name, "xfailed" if hasattr(report, "wasxfail") else report.outcome)
    return report

def pytest_collectreport(report):
    if report.failed:
        note(report.nodeid, "collection", report.longreprtext)
"""


class Account(NamedTuple):
    outcomes: dict
    log: list


class Result(NamedTuple):
    before: Account
    after: Account
    text: str
    reasons: str


def _run_tests(root):
    environment = {**os.environ, "ACCOUNT": str(root / "account"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-B", "-m", "pytest", "-q", "--tb=no", "--continue-on-collection-errors"]
    subprocess.run([*command, "-p", "no:cacheprovider"], cwd=root, env=environment, capture_output=True, check=False)
    accounts = defaultdict(lambda: Account({}, []))
    for test, kind, what in map(json.loads, (root / "account").read_text().splitlines()):
        account = accounts[test.partition("/")[0]]
        if kind == "log":
            account.log.append(what)
        else:
            account.outcomes.setdefault(re.sub(r"Tests?|Cases?", "", test), []).append(what)  # a class may be renamed
    for account in accounts.values():
        for test, outcomes in account.outcomes.items():  # a failed teardown is reported apart from its test
            account.outcomes[test] = "failed" if "failed" in outcomes else sorted(outcomes)
    return accounts


def convert_all(root, suites):
    """Each suite is a package of files by name. A second run must change nothing."""
    (root / "conftest.py").write_text(CONFTEST)
    (root / "pyproject.toml").write_text("[tool.pytest.ini_options]\npython_files = ['test_*.py', 'base.py']\n")
    for name, files in suites.items():
        (root / name).mkdir()
        for file, text in {"__init__.py": "", **files}.items():
            (root / name / file).write_text(text)
    before = _run_tests(root)
    command = [sys.executable, "-m", "trueup", *FLAGS, "--unsafe-fixes", "--format", "json"]
    done = subprocess.run([*command, "--fix"], cwd=root, capture_output=True, text=True, check=False)
    assert done.returncode < 2, done.stderr
    assert not subprocess.run([*command, "--diff"], cwd=root, capture_output=True, check=False).stdout
    after = _run_tests(root)
    reasons = defaultdict(str)
    for finding in json.loads(done.stdout):
        reasons[finding["path"].partition("/")[0]] += f"{finding['help']}\n"
    texts = {name: "".join((root / name / file).read_text() for file in files) for name, files in suites.items()}
    return {name: Result(before[name], after[name], texts[name], reasons[name]) for name in suites}
