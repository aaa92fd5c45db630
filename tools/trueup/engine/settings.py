"""`[tool.trueup]` and the command line, merged into the settings of each folder."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from trueup.analysis.tool_settings import parse_toml
from trueup.engine.checker import AnyChecker, UsageError
from trueup.engine.patterns import Patterns, is_valid
from trueup.engine.selection import codes, did_you_mean
from trueup.engine.suppression_rules import source_rules

_KEYS = (
    "extend",
    "select",
    "extend-select",
    "ignore",
    "exclude",
    "per-file-ignores",
    "src",
    "baseline",
    "unsafe-fixes",
)


class Flags(NamedTuple):
    """What the command line says, which wins over any file."""

    options: Mapping[str, Mapping[str, Any]]
    select: Sequence[str] | None
    extend_select: Sequence[str]
    ignore: Sequence[str]
    exclude: Sequence[str]
    baseline: Path | None
    unsafe_fixes: bool | None
    isolated: bool


class Settings(NamedTuple):
    codes: frozenset[str]
    options: Mapping[str, Mapping[str, Any]]
    """By checker, then by option."""
    per_file_ignores: Sequence[tuple[Patterns, frozenset[str]]] = ()
    excludes: Sequence[Patterns] = ()
    src: Sequence[Path] = ()
    baseline: Path | None = None
    unsafe_fixes: bool = False

    def codes_for(self, path: Path) -> frozenset[str]:
        return self.codes.difference(*(ignored for patterns, ignored in self.per_file_ignores if patterns.match(path)))


class SettingsFinder:
    """A file's settings come from the nearest `pyproject.toml` above it, within its repository, with our table."""

    def __init__(self, checkers: Sequence[AnyChecker], flags: Flags) -> None:
        self._checkers = checkers
        self._rules = source_rules(checkers)
        self._flags = flags
        self._blank = Settings(
            codes=frozenset(rule.code for rule in self._rules if rule.default),
            options={checker.name: {option.name: option.default for option in checker.options} for checker in checkers},
        )
        self._defaults = self._with_flags(self._blank)
        self.for_folder = cache(self._for_folder)

    def _for_folder(self, folder: Path) -> Settings:
        if self._flags.isolated:
            return self._defaults
        file = folder / "pyproject.toml"
        if os.path.isfile(file) and (settings := self._from_file(file, extended_by=())):
            return self._with_flags(settings)
        if folder == folder.parent or os.path.lexists(folder / ".git"):
            return self._defaults
        return self.for_folder(folder.parent)

    def _from_file(self, file: Path, extended_by: Sequence[str]) -> Settings | None:
        if (values := _read(file)) is None:
            return None
        table = _Table(values, str(file), "tool.trueup")
        table.allow([*_KEYS, *(checker.name for checker in self._checkers)])
        if "extend" not in values:
            return self._with_table(self._blank, table, file.parent)
        base_file = Path(os.path.abspath(file.parent / table.get("extend", "")))
        if os.path.isdir(base_file):
            base_file /= "pyproject.toml"
        chain = [*extended_by, os.path.realpath(file)]
        if os.path.isfile(base_file) and os.path.realpath(base_file) in chain:
            raise UsageError(f"{table.where('extend')} leads back to {base_file}")
        if not os.path.isfile(base_file) or not (base := self._from_file(base_file, chain)):
            raise UsageError(f"{table.where('extend')}: there is no `[tool.trueup]` in {base_file}")
        return self._with_table(base, table, file.parent)

    def _with_table(self, base: Settings, table: _Table, root: Path) -> Settings:
        """A table's lists of rules, patterns and folders add to the base's. Its other values replace them."""

        def named(owner: _Table, key: str) -> frozenset[str]:
            return codes(owner.get(key, ()), self._rules, owner.where(key))

        selected = named(table, "select") if "select" in table.values else base.codes
        per_file = table.table("per-file-ignores")
        ignores = [(_patterns([line], root, per_file.where(line)), named(per_file, line)) for line in per_file.values]
        baseline = table.get("baseline", str(base.baseline or ""))
        return Settings(
            codes=(selected | named(table, "extend-select")) - named(table, "ignore"),
            options={
                checker.name: _options(checker, table.table(checker.name), base.options[checker.name])
                for checker in self._checkers
            },
            per_file_ignores=[*base.per_file_ignores, *ignores],
            excludes=[*base.excludes, _patterns(table.get("exclude", ()), root, table.where("exclude"))],
            src=[*(Path(os.path.abspath(root / folder)) for folder in table.get("src", ())), *base.src],
            baseline=Path(os.path.abspath(root / baseline)) if baseline else None,
            unsafe_fixes=table.get("unsafe-fixes", base.unsafe_fixes),
        )

    def _with_flags(self, settings: Settings) -> Settings:
        flags, rules = self._flags, self._rules
        selected = settings.codes if flags.select is None else codes(flags.select, rules, "--select")
        selected |= codes(flags.extend_select, rules, "--extend-select")
        options = {
            checker.name: _options_with_flags(
                checker, settings.options[checker.name], flags.options.get(checker.name, {})
            )
            for checker in self._checkers
        }
        return settings._replace(
            codes=selected - codes(flags.ignore, rules, "--ignore"),
            options=options,
            excludes=[*settings.excludes, *map(_flag_patterns, flags.exclude)],
            baseline=flags.baseline or settings.baseline,
            unsafe_fixes=settings.unsafe_fixes if flags.unsafe_fixes is None else flags.unsafe_fixes,
        )


def _options(checker: AnyChecker, table: _Table, base: Mapping[str, Any]) -> dict[str, Any]:
    table.allow([option.name for option in checker.options if option.setting])
    values = {}
    for option in checker.options:
        value = table.get(option.name, base[option.name])
        if option.choices and option.name in table.values and (value := value.lower()) not in option.choices:
            raise UsageError(f"{table.where(option.name)} must be one of: {', '.join(option.choices)}")
        values[option.name] = value
    return values


def _options_with_flags(checker: AnyChecker, base: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    values = dict(base)
    for name, flag in flags.items():
        if flag is not None:  # a flag that can be repeated adds to its setting
            values[name] = (*values[name], *flag) if isinstance(flag, list) else flag
    idle = [option for option in checker.options if option.needs and not option.needs.is_met(values)]
    return values | {option.name: option.default for option in idle}


def _read(file: Path) -> Any:
    try:
        # A file that is not for us is not ours to reject. The null bytes are those of UTF-16.
        if b"trueup" not in file.read_bytes().lower().replace(b"\0", b""):
            return None
        tools = parse_toml(file.read_text(encoding="utf-8-sig")).get("tool", {})
    except UnicodeDecodeError:
        raise UsageError(f"{file}: a TOML file must be saved as UTF-8") from None
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{file}: {error}") from None
    if not isinstance(tools, dict):
        return None
    for name in tools:
        if name != "trueup" and name.lower() == "trueup":
            raise UsageError(f"{file}: unknown table `tool.{name}`; did you mean `tool.trueup`?")
    return tools.get("trueup")


def _patterns(lines: Sequence[str], base: Path, where: str) -> Patterns:
    lines = [f"/{line[2:]}" if line.startswith("./") else line for line in lines]
    for line in lines:
        if not is_valid(line):
            raise UsageError(f"{where}: `{line}` is not a valid pattern")
    return Patterns(lines, base)


def _flag_patterns(pattern: str) -> Patterns:
    """A pattern with no folder in it applies everywhere, also outside the working directory. Others start there."""
    if "/" in pattern.rstrip("/"):
        folder = _below_anchor(str(Path.cwd()))
        pattern = _below_anchor(os.path.abspath(pattern)) + ("/" if pattern.endswith("/") else "")
        if pattern.startswith(f"{folder}/"):  # the working directory's own name is no pattern
            return _patterns([pattern.removeprefix(folder)], Path.cwd(), "--exclude")
    return _patterns([pattern], Path(Path.cwd().anchor), "--exclude")


def _below_anchor(path: str) -> str:
    return os.path.splitdrive(path)[1].replace(os.sep, "/")


class _Table:
    """A TOML table that checks the type of what is taken from it."""

    def __init__(self, values: Any, file: str, name: str) -> None:
        if not isinstance(values, dict):
            raise UsageError(f"{file}: `{name}` must be a table")
        self.values = values
        self._file = file
        self._name = name

    def where(self, key: str) -> str:
        return f"{self._file}: `{self._name}.{key}`"

    def allow(self, keys: Collection[str]) -> None:
        for key in self.values:
            if key not in keys:
                hint = did_you_mean(key, keys) or f"; the keys are: {', '.join(keys) or 'none'}"
                raise UsageError(f"{self._file}: unknown key `{key}` in `{self._name}`{hint}")

    def table(self, key: str) -> _Table:
        return _Table(self.values.get(key, {}), self._file, f"{self._name}.{key}")

    def get(self, key: str, default: bool | str | tuple[str, ...]) -> Any:
        value = self.values.get(key, default)
        if isinstance(default, tuple):
            if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
                raise UsageError(f"{self.where(key)} must be a list of strings")
            return tuple(value)
        if not isinstance(value, type(default)):
            raise UsageError(f"{self.where(key)} must be {'a string' if isinstance(default, str) else 'true or false'}")
        return value
