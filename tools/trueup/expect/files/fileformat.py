"""What is in an expect file: a header line, then text that no checkout or whitespace fixer can alter."""

from __future__ import annotations

import re
from typing import NamedTuple

VERSION = 1
MARK = "# trueup-expect "

# A fixed list, since `str.isprintable` varies with the interpreter's Unicode tables.
HIDDEN = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
# A hidden character, whitespace at the end of a line, or a blank last line
_NEEDS_ESCAPES = re.compile(rf"{HIDDEN}|[ \t]$|(?:\A|\n)\n\Z", re.MULTILINE)
_ESCAPED = re.compile(rf"{HIDDEN}|[ \t]$|\\", re.MULTILINE)
_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|[\\nrt])")
# Text that would not be read back as it is from a file without a header
_NEEDS_HEADER = re.compile(rf"[\r\ud800-\udfff]|\A\ufeff|\A{MARK}")


class Rendering(NamedTuple):
    """A value as text. Values of different kinds never compare equal."""

    kind: str
    text: str


class NewerFormatError(Exception):
    """The file was written in a later version of the format."""


def encode(rendering: Rendering) -> str:
    """Give the content of the file. Different renderings give different contents."""
    header, text = f"{MARK}{VERSION} {rendering.kind}", rendering.text
    if _NEEDS_ESCAPES.search(text):
        header += " escaped"
        text = _ESCAPED.sub(escape, text)
        body = text.rstrip("\n")
        if not body or text.endswith("\n\n"):
            text = body + r"\n" * (len(text) - len(body))
    if not text.endswith("\n"):
        header += " no-final-newline"
        text += "\n" if text else ""
    return f"{header}\n{text}"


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
        raise NewerFormatError(f"it is in format {version[1]}, and this version of trueup reads format {VERSION}")
    return trimmed(content)


def rendering_of(content: str) -> Rendering:
    """Undo `encode`, for the result of `decode`."""
    if not has_header(content):
        return Rendering("text", content)
    header, _, text = content.partition("\n")
    if "no-final-newline" in header.split():
        text = text.removesuffix("\n")
    if "escaped" in header.split():
        text = _ESCAPE.sub(lambda match: match[0].encode().decode("unicode_escape"), text)
    return Rendering(kind_of(content), text)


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
