"""The pytest plugin: its options and the `expect` fixture."""

from __future__ import annotations

import argparse

import pytest

from trueup.expect.fixture import Expect
from trueup.expect.items import identify
from trueup.expect.pytest_run.session import ExpectSession

_SESSION = pytest.StashKey[ExpectSession]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("trueup", "expect files")
    group.addoption(
        "--expect-accept", action="store_true", help="Write the expect files and inline values of the tests that pass"
    )
    group.addoption("--expect-prune", action="store_true", help="Delete expect files that are certainly unused")
    # Marks the run that `trueup expect` started, as against one that a test starts in turn.
    group.addoption("--expect-exchange", action="store_true", help=argparse.SUPPRESS)
    parser.addini("expect_keep", "Patterns for the names of expect files that are never orphans", type="linelist")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_SESSION] = ExpectSession(config)
    config.pluginmanager.register(config.stash[_SESSION])


@pytest.fixture
def expect(request: pytest.FixtureRequest) -> Expect:
    """Compare values with files in `expect/`: `expect(value)`; or with a literal: `expect.inline`."""
    test = identify(request.node)
    recorder = request.config.stash[_SESSION].recorder(request.node)
    return Expect(recorder, test.directory, test.stem, test.owner)
