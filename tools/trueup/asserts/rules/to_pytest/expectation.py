"""What the block form and the call form of `assertRaises[Regex]` and `assertWarns[Regex]` have in common."""

from __future__ import annotations

import ast
import re
import warnings

from trueup.asserts.assertions import Assertion
from trueup.asserts.rewriting.rewrite import Rewrite
from trueup.asserts.safety.expectations import may_be_group, require_plain_types, require_same_outcome
from trueup.editing.edits import Declined

SEARCHES_NOTES = "`match=` would also search the exception's notes"
_END_ANCHOR = re.compile(r"(?<!\\)\$|\\[Zz]")  # `$` or `\Z`, but not `\$`


class ExpectedError:
    """A check that some code raises or warns. Making one declines what pytest would judge differently.

    Attributes:
        kinds: The expected class, or a tuple of them.
        pattern: What the message must match, unless that is anything.
        searches_afterwards: Whether an `assert` below the block takes the place of `match=`.
    """

    def __init__(self, assertion: Assertion, rewrite: Rewrite, arguments: list[ast.expr], body: list[ast.AST]) -> None:
        self.rewrite = rewrite
        self.helper = helper_for(assertion)
        self.title = f"Use `pytest.{self.helper}`"
        self.kinds, *patterns = arguments
        self.pattern = next((one for one in patterns if not isinstance(one, ast.Constant) or one.value), None)
        self.searches_afterwards = self.helper == "raises" and self._match_may_differ()
        require_same_outcome(rewrite.file, assertion.place, self.helper, body, keeps_exception=self.searches_afterwards)
        require_plain_types(rewrite.values, self.kinds)
        for origin in rewrite.values.origins(self.pattern) if self.pattern else ():
            if isinstance(origin, ast.Constant) and origin.value and not _compiles(origin.value):
                raise Declined("its pattern is not a valid regular expression")

    def _match_may_differ(self) -> bool:
        """`match=` searches the notes too, which adds matches, and defeats a final `$`."""
        if not self.pattern:
            return False
        file, values = self.rewrite.file, self.rewrite.values
        parts = (node for origin in values.origins(self.pattern) for node in ast.walk(origin))
        is_anchored = any(isinstance(part, ast.Constant) and _END_ANCHOR.search(str(part.value)) for part in parts)
        if file.is_idiomatic:
            return may_be_group(file, values.place, self.kinds) or (is_anchored and file.adds_notes)
        return is_anchored or file.adds_notes or may_be_group(file, values.place, self.kinds)

    def manager(self) -> str:
        """The template for `pytest.raises(...)`."""
        rewrite = self.rewrite
        match = f", match={rewrite.keep(self.pattern)}" if self.pattern and not self.searches_afterwards else ""
        return f"{rewrite.module('pytest')}.{self.helper}({rewrite.keep(self.kinds)}{match})"

    def search(self, variable: str) -> str:
        """The template for the `assert` that checks the message."""
        assert self.pattern
        message = f"{self.rewrite.builtin('str')}({variable}.value)"
        return f"assert {self.rewrite.module('re')}.search({self.rewrite.keep(self.pattern)}, {message})"


def helper_for(assertion: Assertion) -> str:
    return "raises" if "Raises" in assertion.method else "warns"


def own_parameters(assertion: Assertion) -> tuple[str, ...]:
    """The method's parameters, without those for the function that it may call."""
    first = "expected_exception" if "Raises" in assertion.method else "expected_warning"
    return (first, "expected_regex") if "Regex" in assertion.method else (first,)


def _compiles(pattern: object) -> bool:
    if not isinstance(pattern, str):
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            re.compile(pattern)
        except (re.error, OverflowError):
            return False
    return True
