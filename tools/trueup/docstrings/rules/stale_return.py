from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueup.diagnostics import Example, rule
from trueup.docstrings.parsing.titles import documented_without
from trueup.engine.checker import Problem, check

if TYPE_CHECKING:
    from trueup.docstrings.definition import DocumentedDefinition


# "None", "L{None}", "self : None", "Nothing", "It is changed in place.", "Always returns None as it blocks."
_NO_RESULT = (
    r"(?i)^\W*(?:\w+ : |(?:py:)?\w+:`|[CL]\{)?"
    r"(?:none|nonetype|nothing|n/?a|null|void|never|noreturn|no)\b(?! or (?!raise|throw|(?:an )?exception))"
    r"|\bin[- ]?place\b|\breturns? \W*(?:nothing|no|none)\b(?!\W* (?:if|when|on)\b)|(?:not|n't|never) return"
)
# The section tells what the function does instead: "This function writes two files.", "The id will be printed."
_EFFECT = (
    r"(?i)^(?:(?:this|the) (?:function|method) (?!returns)\w+s|modif(?:y|ies)|(?:print|write|save|update|raise)s?"
    r"|(?:set|plot|show|display|create|add|log)s)\s(?!of\b)|\b(?:will be|is|are) (?:output|printed|shown|displayed)\b"
)
_LACKS_RETURN = documented_without("returns", r"return +(?!None\b)[^\s#]|yield\b")
_AWAITABLE = r"(?i)coroutine|awaitable|deferred|future|\b(?:resolves|completes) (?:once|when|after)\b"


@rule(
    "TD007",
    "stale-return",
    summary="A docstring describes a result that the function never returns",
    description="""
        Callers who use the result get None. Not reported: a documented `None`, a generator, a function that is
        abstract, does nothing or ends by raising, a method that a subclass in the project overrides, and a function
        whose decorator may supply the result.
        """,
    message="`{owner}` documents a result, but returns none",
    help="return the result, or delete the section",
    examples=[
        Example(
            bad='''
                def save(text, file):
                    """Store a text.

                    Returns:
                        The number of characters written.
                    """
                    file.write(text)
                ''',
            good='''
                def save(text, file):
                    """Store a text.

                    Returns:
                        The number of characters written.
                    """
                    return file.write(text)
                ''',
        ),
    ],
)
def stale_return(*, owner: str) -> None: ...


@check(stale_return, trigger=_LACKS_RETURN)
def find(definition: DocumentedDefinition) -> Iterator[Problem]:
    if definition.is_class or definition.name == "__init__" or not re.search("eturn|rtype", definition.literal.value):
        return
    # The trigger spares most functions' bodies from being parsed, as it does most files.
    if not _LACKS_RETURN(definition.scope.source.segment(definition.node), definition.context):
        return
    from trueup.docstrings.signatures.results import returned_values, yields

    sections = definition.sections("returns")
    text = "\n".join(section.text for section in sections)
    if not re.search(r"\w", text) or re.search(_EFFECT, text):
        return
    if any(re.search(_NO_RESULT, section.text) for section in sections):
        return
    if isinstance(definition.node, ast.AsyncFunctionDef) and re.search(_AWAITABLE, text):
        return
    scope = definition.scope
    if returned_values(scope) or yields(scope):
        return
    # `return None` under "The result, or None" is one of the documented results.
    chooses_none = re.search("None|Optional", text) and isinstance(definition.node.body[-1], ast.Return)
    if not chooses_none and definition.body_has_the_last_word:
        yield from definition.report(stale_return(owner=definition.name), sections[0].title)
