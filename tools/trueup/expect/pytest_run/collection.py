"""The hooks that record pytest's collection, and leave out the tests that use no expect files."""

from __future__ import annotations

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from trueup.expect.items import located
from trueup.expect.modules import Modules
from trueup.expect.orphans.collected import Collected
from trueup.expect.orphans.ownership import OwnerSearch
from trueup.expect.plan import RunOptions
from trueup.expect.pytest_run.selection import Selection


class CollectionHooks:
    def __init__(self, config: pytest.Config, options: RunOptions) -> None:
        self._config = config
        modules = Modules(config.rootpath)
        self._selection = None if options.every_test else Selection(config, modules)
        self._collected = Collected(None if options.tracked is None else set(map(Path, options.tracked)))
        self.search = OwnerSearch(config, self._collected, modules)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if isinstance(collector, pytest.Directory):
            self._collected.directories.add(Path(os.path.realpath(collector.path)))
            if report.passed:
                report.result = [node for node in report.result if self._wants(node)]
        elif isinstance(collector, pytest.Module) and type(collector).__module__ != "_pytest.doctest":
            if report.passed and not self._config.getoption("lf", False):
                self._collected.imported.setdefault(located(collector.path), collector)
            else:
                self._collected.unimportable.add(located(collector.path))

    def _wants(self, node: pytest.Item | pytest.Collector) -> bool:
        if not isinstance(node, pytest.Module) or node.session.isinitpath(node.path):
            return True
        if not self._collected.counts(located(node.path)):
            return False
        if self._selection is None or self._selection.wants_module(node.path):
            return True
        self._collected.unrelated.add(located(node.path))
        return False

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.add(item)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._selection is None:
            return
        wanted = set(filter(self._selection.wants_item, items))
        for file in self._collected.expect_files():
            wanted.update(self._collected.owners(*file) or self._collected.cases(*file))
        if unwanted := [item for item in items if item not in wanted]:
            self._config.hook.pytest_deselected(items=unwanted)
            items[:] = [item for item in items if item in wanted]
