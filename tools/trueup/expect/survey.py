"""Follow pytest's collection, and work out from it which tests each expect file can belong to."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Generator
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from trueup.expect import mixin, names, parameters
from trueup.expect.items import classes_of, identify, located
from trueup.expect.ledger import Standing
from trueup.expect.outline import Outline, Outliner
from trueup.expect.plan import Request
from trueup.expect.selection import Selection

_UNSEEN = Standing("unseen")
_BUILDS_NAMES = re.compile(r"""(?:["'}*]|%s)\.expect["']""")
_BY_OTHER_MEANS = Standing("doubtful", "code beside it builds such file names, so it may be read by other means")


class Survey:
    def __init__(self, config: pytest.Config, request: Request | None) -> None:
        self._config = config
        self._outliner = Outliner()
        self._selection = Selection(config, self._outliner) if request and not request.every_test else None
        self._tracked = {Path(path) for path in request.tracked} if request and request.tracked is not None else None
        self._directories: set[Path] = set()
        self._modules: dict[Path, pytest.Module] = {}
        """The modules that were imported."""
        self._unimportable: set[Path] = set()
        self._unrelated: set[Path] = set()
        """The modules that were passed over because they have nothing to do with expect files."""
        self._owners: defaultdict[tuple[Path, str], list[pytest.Item]] = defaultdict(list)
        """Items by directory and file stem, before any is deselected."""
        self._functions: defaultdict[Path, defaultdict[str, list[pytest.Item]]] = defaultdict(lambda: defaultdict(list))
        """Items by module and dotted name."""
        self._outline = cache(self._make_outline)
        self._neighbours = cache(_files_by_module_part)
        self._python_files = cache(lambda directory: sorted(directory.glob("*.py")))
        self._mentions = cache(self._sources_in)
        self._builds_names = cache(self._check_for_building)
        self._is_spelt_out = cache(self._check_parameters)
        # These drop items before any hook here sees them.
        self._is_narrowed = bool(config.getoption("lf", False)) or any("::" in argument for argument in config.args)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if isinstance(collector, pytest.Directory):
            self._directories.add(Path(os.path.realpath(collector.path)))
            if report.passed:
                report.result = [node for node in report.result if self._wants(node, collector.session)]
        elif isinstance(collector, pytest.Module) and type(collector).__module__ != "_pytest.doctest":
            if report.passed and not self._config.getoption("lf", False):
                self._modules.setdefault(located(collector.path), collector)
            else:
                self._unimportable.add(located(collector.path))

    def _wants(self, node: pytest.Item | pytest.Collector, session: pytest.Session) -> bool:
        if not isinstance(node, pytest.Module) or session.isinitpath(node.path):
            return True
        if self._tracked is not None and located(node.path) not in self._tracked:
            return False
        if self._selection is None or self._selection.wants_module(node.path):
            return True
        self._unrelated.add(located(node.path))
        return False

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        test = identify(item)
        self._functions[test.module][test.function].append(item)
        self._owners[test.module.parent, test.stem].append(item)
        for cls in classes_of(item)[:1]:
            if module := mixin.module_file(cls):
                conventional = f"{cls.__qualname__}.{item.name}"
                for stem in {conventional, names.mixin_stem(conventional)}:
                    self._owners[module.parent, stem].append(item)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._selection is None:
            return
        needed = set()
        for directory in {directory for directory, _ in self._owners}:
            for file in names.files_in(directory / names.DIRECTORY):
                needed.update(self._owners_of(directory, file) or self._siblings(directory, file))
        wanted = [item in needed or self._selection.wants_item(item) for item in items]
        if not all(wanted):
            self._config.hook.pytest_deselected(items=[i for i, keep in zip(items, wanted, strict=True) if not keep])
            items[:] = [item for item, keep in zip(items, wanted, strict=True) if keep]

    def standings(self) -> dict[str, Standing]:
        """Judge the files that the run's arguments cover."""
        directories = self._directories | {directory for directory, _ in self._owners}
        files = [d / names.DIRECTORY / name for d in directories for name in names.files_in(d / names.DIRECTORY)]
        keep = self._config.getini("expect_keep")
        standings = {}
        for path in sorted(files):
            if self._tracked is not None and path not in self._tracked:
                continue
            standing = self._standing(path.parent.parent, path.name)
            if standing is None:
                continue
            if any(fnmatchcase(path.name, pattern) for pattern in keep):
                standing = _UNSEEN
            standings[str(path)] = standing
        return standings

    def _standing(self, directory: Path, file: str) -> Standing | None:
        """Judge one file, or give None if it is outside the run or is not ours."""
        if owners := self._owners_of(directory, file):
            if any(map(_has_other_assert_expected, owners)) and not names.parse_fixture_file(file):
                return _UNSEEN
            is_ours = names.parse_fixture_file(file) or all(mixin.ExpectMixin in classes_of(item) for item in owners)
            if not is_ours and self._may_be_read_by_hand(directory, file):
                return _BY_OTHER_MEANS
            return Standing("owned", f"`{owners[0].nodeid}` passed without it", tuple(i.nodeid for i in owners))
        if parts := names.parse_fixture_file(file):
            return self._fixture_standing(directory, file, parts)
        return self._conventional_standing(directory, file) if self._covers(directory) else None

    def _owners_of(self, directory: Path, file: str) -> list[pytest.Item]:
        parts = names.parse_fixture_file(file)
        stems = [parts.stem] if parts else names.mixin_stems(file)
        return [item for stem in stems for item in self._owners.get((directory, stem), ())]

    def _siblings(self, directory: Path, file: str) -> list[pytest.Item]:
        """Give the items of the function that a fixture's file is named after, whatever their parameters."""
        parts = names.parse_fixture_file(file)
        if parts is None:
            return []
        return [
            item
            for module in self._neighbours(directory).get(parts.module.lower(), ())
            for function, items in self._functions.get(module, {}).items()
            if names.function_part(function) == parts.function
            for item in items
        ]

    def _fixture_standing(self, directory: Path, file: str, parts: names.FixtureFile) -> Standing | None:
        modules = self._neighbours(directory).get(parts.module.lower(), [])
        if not modules:
            return Standing("gone", f"there is no module `{parts.module}`") if self._covers(directory) else None
        modules = [module for module in modules if module.suffix == ".py"] or modules
        if self._is_narrowed or not all(module in self._modules for module in modules):
            return _UNSEEN if self._covers(directory) else None
        if siblings := self._siblings(directory, file):
            tests = {(test.module, test.function) for test in map(identify, siblings)}
            if not all(self._is_spelt_out(*test) for test in tests):
                return Standing("doubtful", "its test's parameters are computed, so they may differ elsewhere")
            # A shortened name may also be that of a neighbour which is not collected here.
            namesakes = {(m, name) for m in modules for name in self._outline(m).defined}
            if any(names.function_part(name) == parts.function for _, name in namesakes - tests):
                return Standing("doubtful", "its test may still be defined, but was not collected here")
            reason = f"`{parts.function}` no longer has these parameters"
            return Standing("dropped", reason, tuple(item.nodeid for item in siblings))
        for module in modules:
            if doubt := self._outline(module).doubt(parts.function, shortened=True):
                return Standing("doubtful", doubt)
        return Standing("gone", f"there is no `{parts.function}` in {modules[0].name}")

    def _conventional_standing(self, directory: Path, file: str) -> Standing | None:
        """Judge a file whose name does not say which of the directory's modules it is for."""
        modules = [module for module in self._python_files(directory) if module not in self._unrelated]
        test = names.mixin_stems(file)[0]
        is_named_for_a_test = "." in test and test.rpartition(".")[2].startswith("test")
        if not is_named_for_a_test and not self._is_stray_of_ours(directory, file):
            return None
        if self._is_narrowed or any(module in self._unimportable for module in modules):
            return _UNSEEN
        if "~" in test:
            return Standing("doubtful", "its name is shortened, so its test cannot be looked up")
        for module in modules:
            if doubt := self._outline(module).doubt(test, shortened=False):
                return Standing("doubtful", doubt) if module in self._modules else _UNSEEN
        if file in self._mentions(directory):
            return Standing("doubtful", "a module beside it has its name")
        if not is_named_for_a_test and self._may_be_read_by_hand(directory, file):
            return _BY_OTHER_MEANS
        return Standing("gone", f"there is no test `{test}` in this directory")

    def _may_be_read_by_hand(self, directory: Path, file: str) -> bool:
        """Tell whether code here spells out the file's name, or puts such names together or imports what does."""
        return file in self._mentions(directory) or self._builds_names(directory)

    def _check_for_building(self, directory: Path) -> bool:
        imports = self._selection or Selection(self._config, self._outliner)
        modules: set[Path] = set()
        for module in self._python_files(directory):
            modules |= imports.reachable(module, modules)
        modules.update(filter(Path.is_file, self._conftests(directory)))
        return any(_BUILDS_NAMES.search(self._outliner.text(module)) for module in modules)

    def _conftests(self, directory: Path) -> list[Path]:
        return [d / "conftest.py" for d in (directory, *directory.parents) if d.is_relative_to(self._config.rootpath)]

    def _is_stray_of_ours(self, directory: Path, file: str) -> bool:
        """Tell a misnamed file among tests from a script for Tcl's `expect`, which has the same suffix."""
        if not any(module.parent == directory for module in self._modules):
            return False
        try:
            with open(directory / names.DIRECTORY / file, "rb") as stream:
                return stream.read(2) != b"#!"
        except OSError:
            return False

    def _covers(self, directory: Path) -> bool:
        """Tell whether the whole directory was asked for, rather than passed on the way to a file."""
        if directory not in self._directories:
            return False
        if self._config.args_source is not pytest.Config.ArgsSource.ARGS:
            return True
        start = self._config.invocation_params.dir
        return any(directory.is_relative_to(os.path.realpath(start / argument)) for argument in self._config.args)

    def _make_outline(self, module: Path) -> Outline:
        if module not in self._modules:
            return self._outliner.unimported(module)
        return self._outliner.imported(module, self._modules[module].obj, set(self._functions[module]))

    def _sources_in(self, directory: Path) -> str:
        return "\n".join(map(self._outliner.text, self._python_files(directory)))

    def _check_parameters(self, module: Path, function: str) -> bool:
        items = self._functions[module][function]
        bases = [base for base in classes_of(items[0]) if base.__module__ not in ("builtins", "unittest.case")]
        conftests = self._conftests(module.parent)
        paths = dict.fromkeys([module, *map(mixin.module_file, bases), *filter(Path.is_file, conftests)])
        trees = [self._outliner.tree(path) if path else None for path in paths]
        return all(trees) and parameters.are_spelt_out(items, [tree for tree in trees if tree])


def _files_by_module_part(directory: Path) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for path in sorted(directory.iterdir()):
        if not path.is_dir():
            found[names.module_part(path.name).lower()].append(path)
    return found


def _has_other_assert_expected(item: pytest.Item) -> bool:
    """Tell whether a test may use its file without our knowing, as those on PyTorch's own `TestCase` do."""
    definers = [cls for cls in classes_of(item) if "assertExpected" in vars(cls)]
    return bool(definers) and not issubclass(definers[0], mixin.ExpectMixin)
