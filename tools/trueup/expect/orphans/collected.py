"""What pytest collected, before any test was deselected."""

from __future__ import annotations

from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest

from trueup.expect.files import names
from trueup.expect.items import classes_of, identify


class Collected:
    def __init__(self, tracked: set[Path] | None) -> None:
        self._tracked = tracked
        self.directories: set[Path] = set()
        self.imported: dict[Path, pytest.Module] = {}
        self.unimportable: set[Path] = set()
        self.unrelated: set[Path] = set()
        """The modules that were passed over because they have nothing to do with expect files."""
        self.functions: defaultdict[Path, dict[str, list[pytest.Item]]] = defaultdict(dict)
        """Items by module and dotted name."""
        self._by_stem: defaultdict[Path, dict[str, list[pytest.Item]]] = defaultdict(dict)
        """Items by directory, and by how the names of their files start."""
        self.neighbours = cache(self._files_by_module_part)

    def add(self, item: pytest.Item) -> None:
        test = identify(item)
        self.functions[test.module].setdefault(test.function, []).append(item)
        self._by_stem[test.module.parent].setdefault(test.stem, []).append(item)
        if (classes := classes_of(item)) and (module := names.module_file(classes[0])):
            conventional = f"{classes[0].__qualname__}.{item.name}"
            for stem in {conventional, names.mixin_stem(conventional)}:
                self._by_stem[module.parent].setdefault(stem, []).append(item)

    def counts(self, path: Path) -> bool:
        """Tell whether a file is part of the run. For the hook, only those that Git tracks are."""
        return self._tracked is None or path in self._tracked

    def expect_files(self) -> list[tuple[Path, str]]:
        """Give the directory of tests and the name of each expect file."""
        directories = sorted(self.directories.union(self._by_stem))
        return [(directory, file) for directory in directories for file in names.files_in(directory / names.DIRECTORY)]

    def owners(self, directory: Path, file: str) -> list[pytest.Item]:
        """Give the items that an expect file is named after."""
        parts = names.parse_fixture_file(file)
        stems = [parts.stem] if parts else names.mixin_stems(file)
        return [item for stem in stems for item in self._by_stem[directory].get(stem, ())]

    def cases(self, directory: Path, file: str) -> list[pytest.Item]:
        """Give the items of the function that a fixture's file is named after, whatever their parameters."""
        parts = names.parse_fixture_file(file)
        if parts is None:
            return []
        return [
            item
            for module in self.neighbours(directory).get(parts.module.lower(), ())
            for function, items in self.functions[module].items()
            if names.function_part(function) == parts.function
            for item in items
        ]

    def _files_by_module_part(self, directory: Path) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in sorted(directory.iterdir()):
            if not path.is_dir():
                found[names.module_part(path.name).lower()].append(path)
        return found
