"""Keep files that symbolic links share: through a link, a file can serve tests that are anywhere."""

from __future__ import annotations

import os
from pathlib import Path

from trueup.expect.files import names
from trueup.expect.plan import Plan


def spare_linked_files(plan: Plan, root: Path) -> None:
    """Stop counting as orphans the files that are links, or that a link under `root` leads to."""
    orphans = [problem for problem in plan.problems if problem.state == "orphaned"]
    targets = _link_targets(root) if orphans else set()
    linked = {
        orphan
        for orphan in orphans
        if os.path.realpath(orphan.path) != orphan.path or targets & {orphan.path, os.path.dirname(orphan.path)}
    }
    plan.problems = [problem for problem in plan.problems if problem not in linked]
    plan.doubtful |= dict.fromkeys(sorted(orphan.path for orphan in linked), "a symbolic link may share it")


def _link_targets(root: Path) -> set[str]:
    targets = set()
    for directory, subdirectories, files in os.walk(root):
        for name in (*subdirectories, *files):
            path = os.path.join(directory, name)
            if (name == names.DIRECTORY or name.endswith(names.SUFFIX)) and os.path.islink(path):
                targets.add(os.path.realpath(path))
        subdirectories[:] = [
            name for name in subdirectories if name[0] != "." and name not in ("site-packages", "node_modules")
        ]
    return targets
