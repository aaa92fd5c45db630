"""What is in an expect file: a header line, then text that no checkout or whitespace fixer can alter."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping
from typing import NamedTuple

VERSION = 2
MARK = "# trueup-expect "
_MARK_WITH_APPENDIX = f"{MARK}2 "  # a file without an appendix stays at version 1
_ARRAY_MARK = "# floats "
_BYTES_PER_LINE = 3072

# A fixed list, since `str.isprintable` varies with the interpreter's Unicode tables.
HIDDEN = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
_HIDDEN = re.compile(HIDDEN)
_ESCAPED = re.compile(rf"{HIDDEN}|[ \t]$|\\", re.MULTILINE)
_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|[\\nrt])")
# Text that would not be read back as it is from a file without a header
_NEEDS_HEADER = re.compile(rf"[\r\ud800-\udfff]|\A\ufeff|\A{MARK}")


class Rendering(NamedTuple):
    """A value as text. Values of different kinds never compare equal."""

    kind: str
    text: str
    appendix: str = ""
    """The data of large float arrays, where a tolerance needs more than the digests in the text."""


class NewerFormatError(Exception):
    """The file was written in a later version of the format."""


def encode(rendering: Rendering) -> str:
    """Give the content of the file. Different renderings give different contents."""
    header, text = f"{MARK}{2 if rendering.appendix else 1} {rendering.kind}", rendering.text
    if _needs_escapes(text):
        header += " escaped"
        text = _ESCAPED.sub(escape, text)
        body = text.rstrip("\n")
        if not body or text.endswith("\n\n"):
            text = body + r"\n" * (len(text) - len(body))
    if not text.endswith("\n"):
        header += " no-final-newline"
        text += "\n" if text else ""
    return f"{header}\n{text}{rendering.appendix}"


def _needs_escapes(text: str) -> bool:
    """Look for a blank last line, whitespace at the end of a line, or a hidden character."""
    if text == "\n" or text.endswith(("\n\n", " ", "\t")) or " \n" in text or "\t\n" in text:
        return True
    return _HIDDEN.search(text) is not None


def encode_appendix(arrays: Mapping[str, bytes]) -> str:
    """Write each array's digest on a line, and then its data in Base64."""
    lines = []
    for digest, data in sorted(arrays.items()):
        lines.append(f"{_ARRAY_MARK}{digest}\n")
        for start in range(0, len(data), _BYTES_PER_LINE):
            lines.append(base64.b64encode(data[start : start + _BYTES_PER_LINE]).decode() + "\n")
    return "".join(lines)


def decode_appendix(appendix: str) -> dict[str, bytes]:
    """Undo `encode_appendix`. An appendix that is damaged holds nothing."""
    sections = (section.partition("\n") for section in appendix.split(_ARRAY_MARK)[1:])
    try:
        return {digest: base64.b64decode(data) for digest, _, data in sections}
    except ValueError:
        return {}


def split_appendix(text: str) -> tuple[str, str]:
    start = text.find(f"\n{_ARRAY_MARK}") + 1 or len(text)
    return text[:start], text[start:]


def without_appendix(content: str) -> str:
    return split_appendix(content)[0] if content.startswith(_MARK_WITH_APPENDIX) else content


def can_be_bare(rendering: Rendering) -> bool:
    """Tell whether a file that holds only the text, as PyTorch's do, would be read back as this rendering."""
    return rendering.kind == "text" and not _NEEDS_HEADER.search(rendering.text)


def decode(data: bytes) -> str:
    """Undo what checkouts and editors do to a file, so that it can be compared with the result of `encode`.

    Raises:
        UnicodeDecodeError: The file is not UTF-8.
        NewerFormatError: This version cannot read the file.
    """
    content = data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    if not has_header(content):
        return content
    version = re.match(rf"{MARK}(\d{{1,9}})", content)
    if version and int(version[1]) > VERSION:
        raise NewerFormatError(f"it is in format {version[1]}, and this version of trueup reads up to {VERSION}")
    return trimmed(content)


def rendering_of(content: str) -> Rendering:
    """Undo `encode`, for the result of `decode`."""
    if not has_header(content):
        return Rendering("text", content)
    readable = without_appendix(content)
    header, _, text = readable.partition("\n")
    if "no-final-newline" in header.split():
        text = text.removesuffix("\n")
    if "escaped" in header.split():
        text = _ESCAPE.sub(lambda match: match[0].encode().decode("unicode_escape"), text)
    return Rendering(kind_of(readable), text, content[len(readable) :])


def has_header(content: str) -> bool:
    return content.startswith(MARK)


def kind_of(content: str) -> str:
    words = content.partition("\n")[0].split()
    return words[3] if has_header(content) and len(words) > 3 else "text"


def trimmed(content: str) -> str:
    """Do what whitespace fixers do: strip the ends of lines, and end with one newline."""
    return "\n".join(line.rstrip(" \t") for line in content.split("\n")).rstrip("\n") + "\n"


def escape(match: re.Match[str]) -> str:
    return r"\x20" if match[0] == " " else match[0].encode("unicode_escape").decode()
