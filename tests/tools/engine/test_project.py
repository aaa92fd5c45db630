"""What a search of the project makes a result depend on."""

import pytest

from trueup.analysis.files import Files
from trueup.analysis.project import Project, lasting, still_hold, survive_fixes
from trueup.analysis.workspace import Workspace
from trueup.engine.discovery import project_files


@pytest.mark.parametrize(
    ("name", "fixed", "survives"),
    [
        ("user.py", b"print(needle, 1)\n", True),
        ("other.py", b"y = 2\n", True),
        ("own.py", b"x = 1\n", True),
        ("user.py", b"print()\n", False),
        ("other.py", b"y = needle\n", False),
    ],
)
def test_a_fix_spoils_a_search_only_if_it_changes_the_answer(scratch, name, fixed, survives):
    files = {"own.py": "needle = 1\n", "user.py": "print(needle)\n", "other.py": "y = 1\n"}
    own, user, _ = paths = [scratch.write(*file) for file in files.items()]
    workspace, dependencies = Workspace(Files(paths, project_files)), {}
    assert Project(workspace, workspace.source(own), (), dependencies).mentions("needle") == [user]

    workspace.replace({scratch.root / name: fixed})
    assert survive_fixes(dependencies, own, workspace) is survives
    assert still_hold(lasting(dependencies), Workspace(Files(paths, project_files)))
    assert not still_hold(lasting(dependencies), workspace)
