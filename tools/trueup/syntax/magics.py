"""IPython's own lines in a cell, such as `%time f(x)` and `files = !ls`, and the Python that stands in for them."""

from __future__ import annotations

import keyword
import re

from trueup.syntax.lexer import logical_line_end
from trueup.syntax.parser import parse_quietly

_REST = r"(?:[^\n\\]|\\\n?)*"  # of a line, which a backslash continues
_WITHOUT_PERCENT = (
    "autoreload|cat|cd|conda|config|cp|env|history|less|ll|load|load_ext|ls|mamba|man|matplotlib|mkdir|more|mv|pip|prun"
    "|pycat|pylab|reload_ext|reset|rm|rmdir|run|set_env|store|time|timeit|uv|who|whos"
)
_TARGETS = r"(?:[\w.,:*()\[\] ]|\[['\"]\w*['\"]\])+"  # `a, b`, `names: list` or `found["a"]`
_MAGIC = re.compile(
    "|".join(
        [
            rf"(?P<kept>[ \t]*(?:{_TARGETS}=[ \t]*)?)[%!]{_REST}",  # `%time f()`, `!ls`, `a, b = !ls`
            r"(?P<margin>[ \t]*)(?:\?.*|[\w.*%\[\]]+\?\??[ \t]*$)",  # `?len`, `len??`
            rf"(?:{_WITHOUT_PERCENT}) +[\w~/.*$'\"-]{_REST}",  # `pip install torch`
        ]
    ),
    re.MULTILINE,
)
# The magics that are known to bind no name out of our sight. `%time x = 1`, `%run` and `%%capture out` do bind some.
_BINDS_NOTHING = re.compile(
    r"[!?]|.*\?\s*$|%%(?:time|bash|sh|html|javascript|latex|markdown|writefile)\s*(?:\n|$)|%%writefile "
    r"|%?(?:autoreload|cat|cd|conda|config|cp|env|(?:re)?load_ext|ls|mamba|matplotlib|mkdir|mv|pip|pwd|rm|timeit|uv)\b"
)
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", re.ASCII)  # `df`, `np.load`


def may_bind(magic: str) -> bool:
    return not _BINDS_NOTHING.match(magic.lstrip())


def stand_in(magic: str) -> str:
    """One line of Python that uses every name in a magic, so that no fix takes one of them for unused."""
    names = [name for name in _NAME.findall(magic) if not any(map(keyword.iskeyword, name.split(".")))]
    return f"__magic__({', '.join([ascii(magic), *dict.fromkeys(names)])})"


def replace_magics(code: str) -> tuple[str, list[tuple[str, str]]]:
    """A cell as Python, line for line, and each stand-in with the text that it replaces."""
    pieces, replaced, start = [], [], 0
    while start < len(code):
        magic = _MAGIC.match(code, start)
        end = magic.end() if magic else logical_line_end(code, start)
        text = code[start:end]
        if magic and not parse_quietly(text):  # `time - start` is Python
            kept = magic["kept"] or magic["margin"] or ""
            replaced.append((stand_in(text[len(kept) :])[:-1] + "\n" * text.count("\n") + ")", text[len(kept) :]))
            text = kept + replaced[-1][0]
        pieces.append(text)
        start = end + 1
    return "\n".join(pieces) + "\n" * code.endswith("\n"), replaced
