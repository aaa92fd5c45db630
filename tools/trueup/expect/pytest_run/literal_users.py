"""Which tests may need the text of an inline literal. It is replaced only if they have all run."""

from __future__ import annotations

import inspect
import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from types import CodeType
from typing import Literal

import pytest

from trueup.expect.expectation import Expectation
from trueup.expect.items import classes_of
from trueup.expect.mixin import ExpectMixin

NOT_COLLECTED = "(not collected)"
"""Stands for the tests that the arguments of the run kept pytest from seeing."""


class LiteralUsers:
    """Errs towards naming a test: a wrong yes costs a longer run, but a wrong no overwrites that test's value."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._tests: list[pytest.Item] = []

    def add(self, nodes: Iterable[pytest.Item | pytest.Collector]) -> None:
        """Note what was collected, whether it will be selected or not."""
        self._tests += [node for node in nodes if isinstance(node, pytest.Item)]

    def of(self, item: pytest.Item, literal: Expectation) -> set[str]:
        """Give the ids of the tests that may reach a literal which `item` has reached."""
        extent, code = self.extent(item, literal), _code_of(item)
        if code and _holds(code, literal):
            tests = self._by_code[code.co_filename, code.co_firstlineno] + self._by_name_used[code.co_name]
        else:  # in a helper or a fixture
            tests = [test for test in self._expect_tests if extent == "project" or test.path == item.path]
        users = {test.nodeid for test in tests}
        if extent == "module" and not self._collects_module(item.path):
            users.add(NOT_COLLECTED)
        if extent == "project" and not self._collects_around(Path(literal.path)):
            users.add(NOT_COLLECTED)
        return users

    def extent(self, item: pytest.Item, literal: Expectation) -> Literal["function", "module", "project"]:
        """Tell how much must be run to accept a literal which `item` has reached."""
        if literal.path != os.path.realpath(item.path):
            return "project"
        code = _code_of(item)
        if not code or not _holds(code, literal) or _is_inherited(item) or self._by_name_used[code.co_name]:
            return "module"
        same_code = self._by_code[code.co_filename, code.co_firstlineno]
        # Generated tests, such as `test_add_cpu` and `test_add_cuda`, have one body under several names.
        return "function" if all(_function_of(test) == _function_of(item) for test in same_code) else "module"

    @cached_property
    def _expect_tests(self) -> list[pytest.Item]:
        return [
            test
            for test in self._tests
            if "expect" in getattr(test, "fixturenames", ()) or ExpectMixin in classes_of(test)
        ]

    @cached_property
    def _by_code(self) -> defaultdict[tuple[str, int], list[pytest.Item]]:
        """The cases of each function, in all the classes that inherit it."""
        tests = defaultdict(list)
        for test in self._tests:
            if code := _code_of(test):
                tests[code.co_filename, code.co_firstlineno].append(test)
        return tests

    @cached_property
    def _by_name_used(self) -> defaultdict[str, list[pytest.Item]]:
        """For tests that call another, as in `super().test_add()`."""
        tests = defaultdict(list)
        for test in self._expect_tests:
            for name in getattr(_code_of(test), "co_names", ()):
                tests[name].append(test)
        return tests

    def _collects_module(self, module: Path) -> bool:
        """After `test_a.py::TestB`, pytest does not look into the module's other classes."""
        return not any(f"{module.name}::" in argument for argument in self._config.args)

    def _collects_around(self, file: Path) -> bool:
        """Tell whether the run collects all the tests that could import a file."""
        if self._config.getoption("lf", False):
            return False
        if self._config.args_source is pytest.Config.ArgsSource.TESTPATHS:
            return True
        start = self._config.invocation_params.dir
        return any(Path(os.path.realpath(start / argument)) in file.parents for argument in self._config.args)


def _function_of(item: pytest.Item) -> tuple[object, str]:
    return item.parent, item.name.partition("[")[0]


def _code_of(item: pytest.Item) -> CodeType | None:
    if not isinstance(item, pytest.Function):
        return None
    function = getattr(item.cls or item.module, item.originalname, None)
    return getattr(inspect.unwrap(function), "__code__", None) if function else None


def _holds(code: CodeType, literal: Expectation) -> bool:
    """Tell whether a literal is in the body of a function. Cached bytecode may have the path of a moved project."""
    last_line = max(line or 0 for _, _, line in code.co_lines())
    same_file = os.path.basename(os.path.realpath(code.co_filename)) == os.path.basename(literal.path)
    return same_file and code.co_firstlineno <= literal.line <= last_line


def _is_inherited(item: pytest.Item) -> bool:
    """Tell whether a method comes from a base class, or goes to a subclass."""
    cls = getattr(item, "cls", None)
    return cls is not None and (getattr(item, "originalname", "") not in vars(cls) or bool(type.__subclasses__(cls)))
