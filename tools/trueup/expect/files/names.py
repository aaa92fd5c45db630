"""The names of expect files.

The fixture's are `<module>--<Class>.<test>[<id>]-<name>.expect` and the mixin's `<Class>.<method>-<subname>.expect`.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
import sys
import unicodedata
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

DIRECTORY = "expect"
SUFFIX = ".expect"
LONGEST = 143
"""The most bytes in a file's name: the limit of eCryptfs, the tightest file system in common use."""

_MODULE_WIDTH = 40
_FUNCTION_WIDTH = 56
_NAME_WIDTH = 24
_TAG_WIDTH = 9
# test_app--TestPage.test_title[en]~dgqpxble-header.expect
_FIXTURE_FILE = re.compile(r"(?P<stem>(?P<module>\w+)--(?P<function>[\w.]+)(\[[^\]]*\])?(~\w{8})?)([-+].*)?\.expect")
_NOT_ON_WINDOWS = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f\ud800-\udfff]')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)\.", re.IGNORECASE)  # Windows reserves `aux.txt` too


class FixtureFile(NamedTuple):
    """The parts of a fixture file's name. Only `stem` identifies a test; the others may be shortened."""

    stem: str
    module: str
    function: str


def module_file(cls: type) -> Path | None:
    """Give the file that defines a class. The mixin keeps its expect files beside it."""
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return Path(os.path.realpath(file)) if file else None


@lru_cache(maxsize=256)
def module_part(file_name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", os.path.splitext(file_name)[0])[:_MODULE_WIDTH]


@lru_cache(maxsize=4096)
def function_part(qualified_name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]", "_", qualified_name)[:_FUNCTION_WIDTH]


def fixture_stem(file_name: str, qualified_name: str, parameters: str | None) -> str:
    """Name one test. A tag is added unless the readable part is exact, whatever a file system does to case."""
    stem = f"{module_part(file_name)}--{function_part(qualified_name)}"
    exact = f"{file_name.removesuffix('.py')}--{qualified_name}"
    if parameters is not None:
        room = _MODULE_WIDTH + _FUNCTION_WIDTH + 2 - len(stem)
        stem += f"[{_slug(parameters)[:room]}]"
        exact += f"[{parameters}]"
    return stem if stem == exact == exact.lower() else stem + _tag(ascii((file_name, qualified_name, parameters)))


def fixture_file(stem: str, name: str | int) -> str:
    """Name the file of a named value, or of the n-th value without a name."""
    if isinstance(name, int):
        return f"{stem}{SUFFIX}" if name == 1 else f"{stem}+{name}{SUFFIX}"
    if name != _slug(name).lower()[:_NAME_WIDTH]:
        name = _slug(name)[: _NAME_WIDTH - _TAG_WIDTH] + _tag(name)
    return f"{stem}-{name}{SUFFIX}"


def parse_fixture_file(file_name: str) -> FixtureFile | None:
    match = _FIXTURE_FILE.fullmatch(file_name)
    return FixtureFile(match["stem"], match["module"], match["function"]) if match else None


def mixin_stem(test: str) -> str:
    """Name `Class.method` for files whose conventional name is not portable."""
    room = LONGEST - len(SUFFIX) - _NAME_WIDTH - 1
    if _is_portable(test, room):
        return test
    return _slug(f"_{test}" if _DEVICE.match(test) else test)[: room - _TAG_WIDTH] + _tag(test)


def mixin_file(directory: Path, test: str, subname: str | None) -> str:
    """Follow PyTorch's convention, unless the name is not portable and no file has it yet."""
    conventional = f"{test}-{subname}{SUFFIX}" if subname else f"{test}{SUFFIX}"
    if _is_portable(conventional, LONGEST):
        return conventional
    if os.path.basename(conventional) == conventional and os.path.isfile(directory / conventional):
        return conventional
    if not subname:
        return mixin_stem(test) + SUFFIX
    return f"{mixin_stem(test)}-{_slug(subname)[: _NAME_WIDTH - _TAG_WIDTH]}{_tag(subname)}{SUFFIX}"


def mixin_stems(file_name: str) -> list[str]:
    """List what the `Class.method` of a file may be, shortest first: generated methods can have hyphens too."""
    pieces = file_name.removesuffix(SUFFIX).split("-")
    return ["-".join(pieces[: count + 1]) for count in range(len(pieces))]


def file_key(path: str) -> str:
    """Give equal results for paths that some file system takes for one file."""
    directory, separator, name = path.rpartition(os.sep)
    real = os.path.realpath(path) if os.path.islink(path) else _real_directory(directory) + separator + name
    return unicodedata.normalize("NFC", real).casefold()


def files_in(directory: Path) -> list[str]:
    """List the names of the expect files in an `expect` directory, which need not exist."""
    try:
        with os.scandir(directory) as entries:
            return sorted(entry.name for entry in entries if entry.name.endswith(SUFFIX) and not entry.is_dir())
    except (FileNotFoundError, NotADirectoryError):
        return []


@lru_cache(maxsize=256)
def _real_directory(path: str) -> str:
    return os.path.realpath(path)


def _is_portable(name: str, room: int) -> bool:
    return not _NOT_ON_WINDOWS.search(name) and not _DEVICE.match(name) and len(name.encode()) <= room


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.=,-]", "_", text)


def _tag(text: str) -> str:
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).digest()
    return "~" + base64.b32encode(digest[:5]).decode().lower()
