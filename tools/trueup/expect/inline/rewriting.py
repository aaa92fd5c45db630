"""Put new text into string literals, and change no other byte of their file."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Sequence
from importlib.util import cache_from_source
from pathlib import Path

import libcst as cst

from trueup.editing.edits import Declined
from trueup.editing.rewrites import code_of, parse_concrete
from trueup.engine.writing import replace_file
from trueup.expect.expectation import Expectation
from trueup.expect.files import fileformat, store
from trueup.syntax.documents import Edit, SourceError
from trueup.syntax.source import SourceText

# A backslash, a hidden character, or white space at the end of a line, which fixers would strip
_UNSAFE = re.compile(rf"\\|{fileformat.HIDDEN}|[^\S\n](?=\n)")


def rewrite_literals(expectations: Sequence[Expectation]) -> None:
    """Write the inline values of one source file, all at once.

    Raises:
        OSError: The file cannot be written, or is no longer what the tests saw.
    """
    path = Path(expectations[0].path)
    for file_digest in {each.file_digest for each in expectations}:  # several, if workers saw different versions
        data = store.read_unchanged(path, file_digest) or b""
    texts = {each.offset: ast.literal_eval(each.content) for each in expectations}
    try:
        try:
            after = _rewritten(SourceText(path, data), texts, only_ascii=False)
        except SourceError:  # the file's encoding lacks a character
            after = _rewritten(SourceText(path, data), texts, only_ascii=True)
    except SourceError as error:
        raise OSError(0, str(error), str(path)) from None
    replace_file(path, after, expected=data)
    # Python and pytest trust cached bytecode if the source has the same size and was saved in the same second.
    for cached in Path(cache_from_source(str(path))).parent.glob("*.pyc"):
        if cached.name.startswith(f"{path.stem}."):
            with contextlib.suppress(OSError):
                cached.unlink()


def _rewritten(source: SourceText, texts: dict[int, str], *, only_ascii: bool) -> bytes:
    edits = []
    for node in ast.walk(source.whole_tree()):
        if isinstance(node, ast.Constant) and (start := source.span(node)[0]) in texts:
            literal = _literal(texts[start], _old_literal(source, node), only_ascii=only_ascii)
            edits.append(Edit(*source.span(node), code_of(literal)))
            node.value, node.kind = texts[start], None
    after = source.edited(edits)
    if len(edits) != len(texts) or ast.dump(after.whole_tree()) != ast.dump(source.tree):
        raise SourceError("the new literals would not read back as their values")
    return after.data


def _old_literal(source: SourceText, node: ast.Constant) -> cst.SimpleString:
    with contextlib.suppress(Declined):
        match parse_concrete(node, f"({source.segment(node)})").body:
            case [cst.SimpleStatementLine(body=[cst.Expr(value=cst.SimpleString() as literal)])]:
                return literal
    return cst.SimpleString('""')  # several strings in a row become one


def _literal(text: str, old: cst.SimpleString, *, only_ascii: bool) -> cst.SimpleString:
    """Write text between triple quotes. Their kind, and an `r` where it can hold the text, are kept."""
    quotes = "'''" if old.quote == "'''" else '"""'
    body = _UNSAFE.sub(fileformat.escape, text)
    body = re.sub(rf"{quotes[0]}(?={quotes[:2]}|\Z)", r"\\\g<0>", body)  # a quote that would end the literal
    if only_ascii:
        body = body.encode("ascii", "backslashreplace").decode()
    if "r" in old.prefix and body == text.replace("\\", "\\\\") and not text.endswith("\\"):
        return cst.SimpleString(f"r{quotes}{text}{quotes}")
    first_line = "\\\n" if "\n" in text else ""  # so that all the lines start in the same column
    return cst.SimpleString(f"{quotes}{first_line}{body}{quotes}")
