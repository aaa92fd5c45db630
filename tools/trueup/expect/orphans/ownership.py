"""Work out, from what pytest collected, which tests each expect file can belong to."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import pytest

from trueup.expect.files import names
from trueup.expect.items import classes_of, identify
from trueup.expect.mixin import ExpectMixin
from trueup.expect.modules import Modules
from trueup.expect.orphans import parameters
from trueup.expect.orphans.collected import Collected
from trueup.expect.orphans.defined_tests import DefinedTests
from trueup.expect.plan import Ownership

# The end of `name + ".expect"`, `f"{name}.expect"`, `"%s.expect"` or `"*.expect"`
_BUILDS_NAMES = re.compile(r"""(?:["'}*]|%s)\.expect["']""")
_UNSEEN = Ownership("unseen")
_READ_BY_HAND = Ownership("doubtful", "code beside it builds such file names, so it may be read by other means")


class OwnerSearch:
    def __init__(self, config: pytest.Config, collected: Collected, modules: Modules) -> None:
        self._config = config
        self._collected = collected
        self._modules = modules
        self._defined = cache(self._find_defined)
        self._python_files = cache(lambda directory: sorted(filter(collected.counts, directory.glob("*.py"))))
        self._all_text = cache(lambda directory: "\n".join(map(modules.text, self._python_files(directory))))
        self._builds_names = cache(self._check_for_building)
        self._is_spelt_out = cache(self._check_parameters)
        # These drop items before any hook of ours sees them.
        self._is_narrowed = bool(config.getoption("lf", False)) or any("::" in argument for argument in config.args)

    def ownerships(self) -> dict[str, Ownership]:
        """Judge the files that the run's arguments cover."""
        keep = self._config.getini("expect_keep")
        found = {}
        for directory, file in self._collected.expect_files():
            path = directory / names.DIRECTORY / file
            if self._collected.counts(path) and (ownership := self._judge(directory, file)):
                found[str(path)] = _UNSEEN if any(fnmatchcase(file, pattern) for pattern in keep) else ownership
        return found

    def _judge(self, directory: Path, file: str) -> Ownership | None:
        """Judge one file, or give None if it is outside the run or is not ours."""
        parts, owners = names.parse_fixture_file(file), self._collected.owners(directory, file)
        if not owners and parts:
            return self._judge_fixture_file(directory, file, parts)
        if not owners:
            return self._judge_mixin_file(directory, file) if self._covers(directory) else None
        if not parts and any(map(_has_other_assert_expected, owners)):
            return _UNSEEN
        is_ours = parts or all(ExpectMixin in classes_of(item) for item in owners)
        if not is_ours and self._may_be_read_by_hand(directory, file):
            return _READ_BY_HAND
        return Ownership("owned", f"`{owners[0].nodeid}` passed without it", tuple(item.nodeid for item in owners))

    def _judge_fixture_file(self, directory: Path, file: str, parts: names.FixtureFile) -> Ownership | None:
        modules = self._collected.neighbours(directory).get(parts.module.lower(), [])
        if not modules:
            return Ownership("gone", f"there is no module `{parts.module}`") if self._covers(directory) else None
        modules = [module for module in modules if module.suffix == ".py"] or modules
        if not any(map(self._collected.counts, modules)):
            return Ownership("gone", f"Git does not track {modules[0].name}") if self._covers(directory) else None
        if self._is_narrowed or not all(module in self._collected.imported for module in modules):
            return _UNSEEN if self._covers(directory) else None
        if cases := self._collected.cases(directory, file):
            return self._judge_lost_case(parts.function, cases, modules)
        for module in modules:
            if doubt := self._defined(module).doubt(parts.function, shortened=True):
                return Ownership("doubtful", doubt)
        return Ownership("gone", f"there is no `{parts.function}` in {modules[0].name}")

    def _judge_lost_case(self, function: str, cases: list[pytest.Item], modules: list[Path]) -> Ownership:
        """Judge a file whose test function was collected, but not with these parameters."""
        collected = {(test.module, test.function) for test in map(identify, cases)}
        if not all(self._is_spelt_out(*test) for test in collected):
            return Ownership("doubtful", "its test's parameters are computed, so they may differ elsewhere")
        # A shortened name may also be that of another function, which is not collected here.
        defined = {(module, name) for module in modules for name in self._defined(module).names}
        if any(names.function_part(name) == function for _, name in defined - collected):
            return Ownership("doubtful", "its test may still be defined, but was not collected here")
        return Ownership("dropped", f"`{function}` no longer has these parameters", tuple(c.nodeid for c in cases))

    def _judge_mixin_file(self, directory: Path, file: str) -> Ownership | None:
        """Judge a file whose name does not say which of the directory's modules it is for."""
        modules = [module for module in self._python_files(directory) if module not in self._collected.unrelated]
        test = names.mixin_stems(file)[0]
        is_named_for_a_test = "." in test and test.rpartition(".")[2].startswith("test")
        if not is_named_for_a_test and not self._is_stray_of_ours(directory, file):
            return None
        if self._is_narrowed or not self._collected.unimportable.isdisjoint(modules):
            return _UNSEEN
        if "~" in test:
            return Ownership("doubtful", "its name is shortened, so its test cannot be looked up")
        for module in modules:
            if doubt := self._defined(module).doubt(test, shortened=False):
                return Ownership("doubtful", doubt) if module in self._collected.imported else _UNSEEN
        if file in self._all_text(directory):
            return Ownership("doubtful", "a module beside it has its name")
        if not is_named_for_a_test and self._builds_names(directory):
            return _READ_BY_HAND
        return Ownership("gone", f"there is no test `{test}` in this directory")

    def _may_be_read_by_hand(self, directory: Path, file: str) -> bool:
        return file in self._all_text(directory) or self._builds_names(directory)

    def _check_for_building(self, directory: Path) -> bool:
        """Tell whether code here puts the names of expect files together, or imports code that does."""
        modules: set[Path] = set()
        for module in self._python_files(directory):
            modules |= self._modules.reachable(module, modules)
        return any(_BUILDS_NAMES.search(self._modules.text(path)) for path in (*modules, *self._conftests(directory)))

    def _conftests(self, directory: Path) -> list[Path]:
        folders = [folder for folder in (directory, *directory.parents) if folder.is_relative_to(self._config.rootpath)]
        return [path for folder in folders if (path := folder / "conftest.py").is_file()]

    def _is_stray_of_ours(self, directory: Path, file: str) -> bool:
        """Tell a misnamed file among tests from a script for Tcl's `expect`, which has the same suffix."""
        if not any(module.parent == directory for module in self._collected.imported):
            return False
        try:
            return not (directory / names.DIRECTORY / file).read_bytes().startswith(b"#!")
        except OSError:
            return False

    def _covers(self, directory: Path) -> bool:
        """Tell whether the whole directory was asked for, rather than passed on the way to a file."""
        if directory not in self._collected.directories:
            return False
        if self._config.args_source is not pytest.Config.ArgsSource.ARGS:
            return True
        start = self._config.invocation_params.dir
        return any(directory.is_relative_to(os.path.realpath(start / argument)) for argument in self._config.args)

    def _find_defined(self, path: Path) -> DefinedTests:
        module = self._collected.imported.get(path)
        return DefinedTests(self._modules, path, module.obj if module else None, set(self._collected.functions[path]))

    def _check_parameters(self, module: Path, function: str) -> bool:
        items = self._collected.functions[module][function]
        bases = [base for base in classes_of(items[0]) if base.__module__ not in ("builtins", "unittest.case")]
        paths = dict.fromkeys([module, *map(names.module_file, bases), *self._conftests(module.parent)])
        scopes = [scope for path in paths if path and (scope := self._modules.scope(path))]
        return len(scopes) == len(paths) and parameters.are_spelt_out(items, scopes)


def _has_other_assert_expected(item: pytest.Item) -> bool:
    """Tell whether a test may use its file without our knowing, as those on PyTorch's own `TestCase` do."""
    definers = [cls for cls in classes_of(item) if "assertExpected" in vars(cls)]
    return bool(definers) and not issubclass(definers[0], ExpectMixin)
