"""Where a project begins and ends, and from which folders its imports are resolved."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path

_INSTALLED = ("site-packages", "dist-packages")


class ProjectLayout:
    """Each answer is kept, since it takes several looks at the disk."""

    def __init__(self) -> None:
        self.import_root = cache(self._import_root)
        self.project_root = cache(self._project_root)

    def _import_root(self, folder: Path) -> Path:
        """The folder above the outermost package around `folder`, or `folder` itself if it is in none."""
        root = self.project_root(folder)
        if root and root.parent.name in _INSTALLED:
            return root.parent
        top, gap = folder, 0
        for parent in (folder, *folder.parents[:-1]):
            if any(os.path.isfile(parent / name) for name in ("__init__.py", "__init__.pyi")):
                top, gap = parent.parent, 0
            elif (gap := gap + 1) > 1 or not parent.name.isidentifier():  # one folder may lack its `__init__.py`
                break
            if parent == root:
                break
        return top

    def _project_root(self, folder: Path) -> Path | None:
        """An installed package's own folder, else the repository, else the nearest folder with packaging."""
        packaged = None
        for parent in (folder, *folder.parents):
            if parent.parent.name in _INSTALLED:
                return parent
            if parent.name in _INSTALLED:
                break
            if os.path.lexists(parent / ".git"):
                return parent
            if not packaged and any(os.path.isfile(parent / name) for name in ("pyproject.toml", "setup.py")):
                packaged = None if os.path.isfile(parent / "__init__.py") else parent
        return packaged

    def import_roots(self, folder: Path, top_name: str) -> list[Path]:
        """The folders in which to look for `import top_name` in a file of `folder`, nearest first."""
        top, root = self.import_root(folder), self.project_root(folder)
        if top.name in _INSTALLED:  # its neighbours are other projects
            return [top] if root and root.name == top_name else []
        roots = [top] if top == folder or os.path.isfile(folder / "__init__.py") else [folder, top]
        if root:
            for parent in (top, *top.parents):
                if parent.is_relative_to(root):
                    roots += [parent, parent / "src"]
        else:  # a namespace package, or a copy of part of one
            roots += [parent.parent for parent in (top, *top.parents) if parent.name == top_name]
        return list(dict.fromkeys(roots))

    def extent(self, folder: Path) -> str:
        if root := self.project_root(folder):
            return str(root)
        top = self.import_root(folder)
        return f"{folder}*" if top == folder else str(top / folder.relative_to(top).parts[0])
