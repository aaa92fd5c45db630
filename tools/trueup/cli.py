"""Arguments in, exit code out."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trueup import __version__, output
from trueup.engine import journal
from trueup.engine.checker import AnyChecker, UsageError
from trueup.engine.pool import available_cores
from trueup.engine.run import Request, Run
from trueup.engine.settings import Flags
from trueup.engine.signals import termination_as_interrupt
from trueup.registry import CHECKERS

_EXIT_CODES = "exit codes: 0 nothing left to report, 1 findings remain, 2 wrong usage or a file could not be checked"


def main(argv: Sequence[str] | None = None) -> int:
    """Run the `trueup` command, and return its exit code."""
    words = list(sys.argv[1:] if argv is None else argv)
    output.prepare_streams()
    with termination_as_interrupt():
        try:
            try:
                if argv is None and words[:1] != ["expect"]:
                    gc.disable()  # see `Workspace.trim`
                return _dispatch(words)
            finally:
                sys.stdout.flush()
        except UsageError as error:
            output.complain(str(error))
        except KeyboardInterrupt:
            output.complain("interrupted; each file is either unchanged or completely fixed")
            return 130
        except OSError as error:
            if not isinstance(error, BrokenPipeError):
                output.complain(str(error))
        finally:
            output.drop_unwritable()
    return 2


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["expect"]:
        from trueup.expect.command import main as expect

        return expect(words[1:])
    commands = {"check": CHECKERS} | {checker.name: (checker,) for checker in CHECKERS}
    if words and words[0] in commands:
        return _check(commands[words[0]], _checker_parser(words[0], commands[words[0]]), words[1:])
    options = _main_parser().parse_args(words)
    if words[0] == "restore":
        return _restore()
    from trueup import manual

    sys.stdout.write(
        manual.markdown() if options.markdown else manual.explain(options.name) if options.name else manual.index()
    )
    return 0


def _restore() -> int:
    restored, problems = journal.restore()
    for path in restored:
        print(f"Restored {os.path.relpath(path)}")
    for problem in problems:
        output.complain(problem)
    if not restored and not problems:
        print("Nothing to restore.")
    return 2 if problems else 0


def _main_parser() -> argparse.ArgumentParser:
    description = "Find and repair what rots in Python repositories."
    parser = argparse.ArgumentParser(prog="trueup", description=description, epilog=_EXIT_CODES)
    parser.add_argument("--version", action="version", version=f"trueup {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("check", help="run the three source checkers in one pass")
    for checker in CHECKERS:
        commands.add_parser(checker.name, help=checker.summary)
    commands.add_parser("expect", help="check, regenerate and prune expect files")
    commands.add_parser("restore", help="undo the fixes that a killed --verify run left unverified")
    rule = commands.add_parser("rule", help="list the rules, or explain one with its examples")
    rule.add_argument("name", nargs="?", metavar="NAME", help="a rule's name or code")
    rule.add_argument("--markdown", action="store_true", help="explain every rule, as Markdown")
    return parser


def _checker_parser(command: str, checkers: Sequence[AnyChecker]) -> argparse.ArgumentParser:
    description = "; ".join(checker.summary for checker in checkers)
    parser = argparse.ArgumentParser(
        prog=f"trueup {command}",
        usage="%(prog)s [OPTIONS] [PATHS]",
        description=f"{description[0].upper()}{description[1:]}.",
        epilog=_EXIT_CODES,
        allow_abbrev=False,
    )
    parser.add_argument("paths", nargs="*", metavar="PATHS", help="files and folders (default: the working directory)")
    parser.add_argument("--stdin-filename", metavar="PATH", help="check standard input (`-`) as if it were this file")
    for checker in checkers:
        add = parser.add_argument_group(checker.name).add_argument
        for option in (option for option in checker.options if option.flag):
            how: dict[str, Any] = {"metavar": option.metavar}
            if isinstance(option.default, bool):
                how = {"action": argparse.BooleanOptionalAction}
            elif isinstance(option.default, tuple):
                how["action"] = "append"
            elif option.choices:
                how |= {"choices": option.choices, "type": str.lower}
            add(f"--{option.name}", dest=f"{checker.name}.{option.name}", help=option.help, **how)

    add = parser.add_argument_group("fixing").add_argument
    add("--fix", action="store_true", help="write the safe fixes")
    add("--diff", action="store_true", help="print the fixes as a patch, and write nothing")
    add("--unsafe-fixes", action=argparse.BooleanOptionalAction, help="include fixes that need your review")

    add = parser.add_argument_group("choosing rules and files").add_argument
    rules: dict[str, Any] = {"action": "extend", "type": _split, "metavar": "RULES"}
    add("--select", help="run only these rules: names, codes or prefixes, with commas between", **rules)
    add("--extend-select", default=[], help="run these rules as well", **rules)
    add("--ignore", default=[], help="do not run these rules", **rules)
    add("--exclude", default=[], action="extend", type=_split, metavar="PATTERNS", help="skip these, as in .gitignore")
    add("--force-exclude", action="store_true", help="apply excludes to the paths on the command line too")
    add("--baseline", type=_absolute, metavar="FILE", help="neither report nor fix the findings recorded in FILE")
    add("--write-baseline", type=_absolute, metavar="FILE", help="record the current findings in FILE")

    add = parser.add_argument_group("running").add_argument
    add("--format", choices=output.FORMATS, type=str.lower, default="text", help="of the report")
    add("--statistics", action="store_true", help="count the findings of each rule instead of listing them")
    add("--jobs", "-j", type=_positive, metavar="N", help="processes to use (default: one per core)")
    add("--no-cache", action="store_true", help="neither read nor write .trueup_cache")
    add("--isolated", action="store_true", help="ignore every pyproject.toml")
    return parser


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _absolute(path: str) -> Path:
    # `link/..` is the parent of the link's target, which only the file system knows.
    return Path(os.path.realpath(path) if ".." in Path(path).parts else os.path.abspath(path))


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _conflict(arguments: argparse.Namespace, paths: list[str], reads_stdin: bool) -> str:
    """Why some flags cannot be used together, or nothing."""
    if arguments.diff and (arguments.format != "text" or arguments.statistics):
        return "--diff prints a patch, so it cannot be combined with --format or --statistics"
    if arguments.diff and arguments.write_baseline:
        return "--diff writes nothing, so it cannot be combined with --write-baseline"
    if arguments.statistics and arguments.format in ("sarif", "github"):
        return f"--statistics cannot be written as {arguments.format}"
    if reads_stdin and (paths not in ([], ["-"]) or arguments.write_baseline):
        return "standard input cannot be combined with other paths or with --write-baseline"
    return ""


def _read_stdin() -> bytes:
    if sys.stdin is None:
        raise UsageError("standard input is closed")
    return sys.stdin.buffer.read()


def _check(checkers: Sequence[AnyChecker], parser: argparse.ArgumentParser, words: list[str]) -> int:
    split = words.index("--") if "--" in words else len(words)
    arguments = parser.parse_intermixed_args(words[:split])
    paths = [*arguments.paths, *words[split + 1 :]]
    reads_stdin = "-" in arguments.paths or arguments.stdin_filename is not None
    if conflict := _conflict(arguments, paths, reads_stdin):
        parser.error(conflict)
    options = {
        checker.name: {option.name: vars(arguments).get(f"{checker.name}.{option.name}") for option in checker.options}
        for checker in checkers
    }
    writes = arguments.fix and not arguments.diff and not reads_stdin
    if not writes and any(checker.supervises(options[checker.name]) for checker in checkers):
        parser.error("there is nothing to verify without --fix on files")
    if notice := journal.unfinished():
        if writes:
            raise UsageError(notice)
        output.complain(notice)
    flags = Flags(
        options,
        arguments.select,
        arguments.extend_select,
        arguments.ignore,
        arguments.exclude,
        arguments.baseline,
        arguments.unsafe_fixes,
        arguments.isolated,
    )
    request = Request(
        paths=[
            _absolute(path) for path in ([arguments.stdin_filename or "stdin.py"] if reads_stdin else paths or ["."])
        ],
        checkers=checkers,
        all_checkers=CHECKERS,
        flags=flags,
        mode="diff" if arguments.diff else "fix" if arguments.fix else "check",
        processes=arguments.jobs or available_cores(),
        use_cache=not arguments.no_cache,
        force_exclude=arguments.force_exclude,
        write_baseline=arguments.write_baseline,
        unsaved=_read_stdin() if reads_stdin else None,
    )
    report = Run(request, output.progress).execute()
    output.show(report, request, arguments.format, arguments.statistics)
    return 2 if report.failures else int(bool(report.findings or (arguments.diff and report.changes)))
