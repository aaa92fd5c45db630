"""How long the lines of new code may be."""

from __future__ import annotations

from trueup.analysis.project import Project
from trueup.analysis.scopes import Source
from trueup.analysis.tool_settings import folders_around, toml_table

_USUAL = (88, 100, 120)
_TABLES = ((".ruff.toml",), ("ruff.toml",), ("pyproject.toml", "tool", "ruff"), ("pyproject.toml", "tool", "black"))


def line_length(source: Source, project: Project) -> int:
    """The limit that ruff or black is given, or else the usual one that the file keeps to."""
    for folder in folders_around(project):
        for name, *keys in _TABLES:
            table = toml_table(project, folder / name, *keys) or {}
            if isinstance(limit := table.get("line-length", table.get("line_length")), int):
                return limit
    lengths = sorted(map(len, source.lines))
    longest = lengths[len(lengths) * 99 // 100]
    if longest <= 79 and len(lengths) > 200:  # only a long file can show that
        return 79
    return next((limit for limit in _USUAL if longest <= limit), _USUAL[-1])
