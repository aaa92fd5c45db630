"""Read the settings of other tools. A file that its own tool would reject counts as absent."""

from __future__ import annotations

import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

from trueup.analysis.project import Project


def folders_around(project: Project) -> list[Path]:
    """The folders in which a tool looks for the checked file's settings, nearest first."""
    return _folders_between(project.path.parent, project.root())


@lru_cache(maxsize=16)
def _folders_between(folder: Path, root: Path) -> list[Path]:
    return [outer for outer in (folder, *folder.parents) if outer.is_relative_to(root)]


def toml_table(project: Project, path: Path, *keys: str) -> dict[str, Any] | None:
    """A table of a TOML file, such as `"tool", "ruff"`. Without keys, the whole file."""
    text = project.text(path)
    table: Any = None if text is None else _valid_toml(text)
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else None


def ini_section(project: Project, path: Path, name: str) -> dict[str, str] | None:
    """A section of an INI file."""
    text = project.text(path)
    return _parse_ini(text).get(name) if text else None


def parse_toml(text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    return tomllib.loads(text)


@lru_cache(maxsize=16)
def _valid_toml(text: str) -> dict[str, Any] | None:
    try:
        return parse_toml(text)
    except (ValueError, RecursionError):
        return None


@lru_cache(maxsize=16)
def _parse_ini(text: str) -> dict[str, dict[str, str]]:
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        return {}
    return {name: dict(parser[name]) for name in parser.sections()}
