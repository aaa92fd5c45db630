"""How long the lines of new code may be."""

from __future__ import annotations

import re

from trueup.engine.project import Project
from trueup.engine.source import Source

_USUAL = (88, 100, 120)
_FORMATTERS = re.compile(r"^\[tool\.(?:ruff|black)\].*?(?=^\[|\Z)", re.MULTILINE | re.DOTALL)
_SETTING = re.compile(r"^line[-_]length\s*=\s*(\d+)", re.MULTILINE)


def line_length(source: Source, project: Project) -> int:
    """The limit that ruff or black is given, or else the usual one that the file keeps to."""
    root = project.root()
    for folder in (folder for folder in source.path.parents if folder.is_relative_to(root)):
        own = [project.text(folder / name) or "" for name in (".ruff.toml", "ruff.toml")]
        for settings in [*own, *_FORMATTERS.findall(project.text(folder / "pyproject.toml") or "")]:
            if setting := _SETTING.search(settings):
                return int(setting[1])
    lengths = sorted(map(len, source.lines))
    longest = lengths[len(lengths) * 99 // 100]
    if longest <= 79 and len(lengths) > 200:  # only a long file can show that
        return 79
    return next((limit for limit in _USUAL if longest <= limit), _USUAL[-1])
