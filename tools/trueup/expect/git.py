"""What the hook needs from Git."""

from __future__ import annotations

import os

from trueup.engine.git import git


def tracked_files() -> set[str]:
    """Give the paths of the files in the index that is about to be committed."""
    top = os.path.realpath(git("rev-parse", "--show-toplevel").removesuffix("\n"))
    listing = git("ls-files", "-z", "--full-name", "--recurse-submodules", "--", ":/")
    return {os.path.normpath(os.path.join(top, name)) for name in listing.split("\0") if name}


def environment_for_tests() -> dict[str, str]:
    """Drop what Git sets for a hook, or a test that runs Git in a scratch folder would alter the commit."""
    environment = dict(os.environ)
    if "GIT_INDEX_FILE" in environment or "GIT_DIR" in environment:
        for name in git("rev-parse", "--local-env-vars").split():
            environment.pop(name, None)
    return environment
