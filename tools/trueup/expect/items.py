"""Where the files of a pytest item are, and what they are called."""

from __future__ import annotations

import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import pytest

from trueup.expect.files import names


class ItemName(NamedTuple):
    module: Path
    """The test's file, in the real directory."""
    function: str
    """The dotted name in the module."""
    parameters: str | None

    @property
    def stem(self) -> str:
        return names.fixture_stem(self.module.name, self.function, self.parameters)

    @property
    def directory(self) -> str:
        """Where the fixture keeps this test's files."""
        return _expect_directory(self.module)

    @property
    def owner(self) -> str:
        parameters = "" if self.parameters is None else f"[{self.parameters}]"
        return f"{self.module}::{self.function.replace('.', '::')}{parameters}"


def identify(item: pytest.Item) -> ItemName:
    groups = groups_of(item)
    function, bracket, parameters = item.name.partition("[")
    if not (function and bracket and parameters.endswith("]")):
        return ItemName(located(item.path), ".".join([*groups, item.name]), None)
    return ItemName(located(item.path), ".".join([*groups, function]), parameters[:-1])


def groups_of(item: pytest.Item) -> list[str]:
    """Name what lies between a test and its file: classes, or a plugin's collectors."""
    if isinstance(item.parent, pytest.File):
        return []
    chain = item.listchain()
    file = next((index for index, node in enumerate(chain) if isinstance(node, pytest.File)), len(chain))
    return [node.name for node in chain[file + 1 : -1]]


@lru_cache(maxsize=256)
def located(file: Path) -> Path:
    """Resolve the directory but not the file: a linked test module has its own expect files, beside the link."""
    return Path(os.path.realpath(file.parent), file.name)


@lru_cache(maxsize=256)
def _expect_directory(module: Path) -> str:
    return str(module.parent / names.DIRECTORY)


def classes_of(item: pytest.Item) -> tuple[type, ...]:
    """Give the class of a test and its bases, or nothing for a function."""
    cls: type | None = getattr(item, "cls", None)
    return cls.__mro__ if cls else ()
