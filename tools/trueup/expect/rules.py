"""What can be wrong with an expect file."""

from __future__ import annotations

from trueup.diagnostics import AnyRule, rule


@rule(
    "TE001",
    "stale-expect-file",
    summary="An expect file or inline value differs from the value that its test gives.",
    description=(
        "Either the code has a new fault, or the file records behaviour that was meant to change. Read the diff, then "
        "repair the code or run `trueup expect --accept`. `trueup expect --review` asks about each file."
    ),
    message="`{test}` gives another value{detail}",
    help="If the change is right, run `trueup expect --accept`",
)
def stale_expect_file(*, test: str, detail: str) -> None: ...


@rule(
    "TE002",
    "missing-expect-file",
    summary="A test has no expect file to compare its value with.",
    description="A test never creates its own file, or it would pass anywhere that the file had been left out.",
    message="`{test}` needs this file",
    help="Run `trueup expect --accept`",
)
def missing_expect_file(*, test: str) -> None: ...


@rule(
    "TE003",
    "orphaned-expect-file",
    summary="No test uses an expect file.",
    description=(
        "Its test is gone, or passed without using it. A file that is only used on other platforms can be listed "
        "under `expect_keep` in pytest's settings."
    ),
    message="No test uses this file: {reason}",
    help="Run `trueup expect --prune`",
)
def orphaned_expect_file(*, reason: str) -> None: ...


@rule(
    "TE004",
    "shared-expect-file",
    summary="Two tests or values would have the same expect file or inline literal.",
    description=(
        "`assertExpected` names a file after the class and the method alone, so classes of one name in one directory "
        "collide, as do names that differ only in case. Accepting one value would overwrite the other. "
        "A literal in a loop or a parametrized test can hold only one value."
    ),
    message="This {what} is ambiguous: {reason}",
    help="Give each test and each value a name of its own",
)
def shared_expect_file(*, what: str, reason: str) -> None: ...


@rule(
    "TE005",
    "untracked-expect-file",
    summary="A test's expect file has not been added to Git.",
    description="The test passes here and would fail in every other checkout. Reported with `--tracked`.",
    message="This file is in use, but would be left out of the commit",
    help="Add it with `git add`",
)
def untracked_expect_file() -> None: ...


@rule(
    "TE006",
    "unusable-expect-file",
    summary="An expect file or inline value cannot be read, written or deleted.",
    description=(
        "The system refused, the file changed during the run, or it is in a later version of the format. An inline "
        "value can only be accepted if its expected text is a string literal, and by a run of all its test's cases."
    ),
    message="This {what} cannot be {action}: {reason}",
)
def unusable_expect_file(*, what: str, action: str, reason: str) -> None: ...


RULES: tuple[AnyRule, ...] = (
    stale_expect_file,
    missing_expect_file,
    orphaned_expect_file,
    shared_expect_file,
    untracked_expect_file,
    unusable_expect_file,
)
