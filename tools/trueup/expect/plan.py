"""What a run of the tests found out about the expect files, and what the command asks of the run."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from trueup.expect.expectation import Expectation

EXCHANGE = "TRUEUP_EXPECT_EXCHANGE"
"""The variable that names a private directory, through which the command and pytest pass these files."""
OPTIONS_FILE = "options.pickle"
PLAN_FILE = "plan.pickle"
STOPPING_FILE = "stopping"  # pytest has seen Ctrl-C


class Ownership(NamedTuple):
    """What collection alone says about a file.

    owned: It is an orphan if all of `tests` pass without using it.
    dropped: Its parameters are gone, so it is an orphan once one of `tests` has passed.
    gone: It has no test.
    doubtful: It may have a test on another machine.
    unseen: Its module was not collected in full.
    """

    verdict: Literal["owned", "dropped", "gone", "doubtful", "unseen"]
    reason: str = ""
    tests: tuple[str, ...] = ()


@dataclass
class Plan:
    problems: list[Expectation] = field(default_factory=list)
    current: list[str] = field(default_factory=list)
    """The files that match their tests."""
    current_inline: int = 0
    """The number of inline values that do."""
    doubtful: dict[str, str] = field(default_factory=dict)
    """Unused files that may have a test elsewhere, with the reason for thinking so."""
    unchecked: int = 0
    """The number of files whose tests did not run to the end."""
    failed: int = 0
    """The number of tests that failed."""
    incomplete: str = ""
    """Why the run does not speak for all the tests that were selected."""
    stopped_by_failure: bool = False
    """Whether that is only because of `-x` or `--maxfail`."""
    cancelled: bool = False
    """Whether the user pressed Ctrl-C."""


class RunOptions(NamedTuple):
    accepting: bool
    """Whether differences are recorded, rather than failing their tests."""
    every_test: bool = True
    tracked: set[str] | None = None
    """The real paths of the files in Git's index, if the run is limited to them."""
