"""What a run of the tests found out about the expect files, and what the command asks of the run."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

EXCHANGE = "TRUEUP_EXPECT_EXCHANGE"
"""The variable that names the directory for the request and the plan."""
STOPPING = "stopping"
"""The file in that directory by which pytest says that it has seen Ctrl-C."""


class Problem(NamedTuple):
    kind: Literal["missing", "stale", "orphaned", "shared", "unreadable"]
    path: str
    test: str = ""
    detail: str = ""
    before: str = ""
    """A digest of the file as the run saw it."""
    content: str = ""
    """What the file should hold."""
    held: bool = False
    """Whether the file must not be written, because its test did not pass."""


@dataclass
class Plan:
    problems: list[Problem] = field(default_factory=list)
    current: list[str] = field(default_factory=list)
    """The files that match their tests."""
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

    def save(self, directory: Path) -> None:
        (directory / "plan.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, directory: Path) -> Plan:
        plan = cls(**json.loads((directory / "plan.json").read_text()))
        plan.problems = [Problem(*fields) for fields in plan.problems]
        return plan


@dataclass
class Request:
    accepting: bool
    """Whether differences are recorded, rather than failing their tests."""
    every_test: bool
    tracked: list[str] | None
    """The real paths of the files in Git's index, if the run is limited to them."""

    def save(self, directory: Path) -> None:
        (directory / "request.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, directory: Path) -> Request:
        return cls(**json.loads((directory / "request.json").read_text()))
