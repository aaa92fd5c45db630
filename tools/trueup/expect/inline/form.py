"""A value as the text of an inline literal."""

from __future__ import annotations

import re

from trueup.expect.actual import Actual
from trueup.expect.files.fileformat import Rendering, split_appendix

_NAMES_ITS_TYPE = re.compile(r"\w+[(\[]")  # Decimal(1.5), float32[2] 0.5 1.0
_NO_TYPE = "the literal stands for a string, and the value is not one: write its type after it, or pass `str(value)`"


class InlineForm:
    """Text stands as it is, and any other value as in a file, without the header and the last newline.

    Args:
        actual: The value.
        typed: Whether a value of one line is followed by its type, as in `1  # int`, to tell it from the text "1".
    """

    def __init__(self, actual: Actual, *, typed: bool) -> None:
        self._actual = actual
        kind, text, appendix = actual.rendering
        self._suffix = ""
        if kind != "text":
            text = (text + appendix).removesuffix("\n")
            if typed and "\n" not in text and not _NAMES_ITS_TYPE.match(text):
                self._suffix = f"  # {actual.type_name}"
        self.text = text + self._suffix

    def matches(self, literal: str) -> tuple[bool, str]:
        """Tell whether a literal holds the value, or one within tolerance. If not, say why where a diff may not."""
        if literal == self.text:
            return True, ""
        stored = literal.removesuffix(f"  # {self._actual.type_name}")
        if self._suffix and "\n" not in literal and stored == literal:
            return False, _NO_TYPE if literal + self._suffix == self.text else ""
        return self._actual.is_close_to(Rendering(self._actual.rendering.kind, *split_appendix(stored + "\n")))
