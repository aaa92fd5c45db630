"""Remove the branches of `if` statements that bound values rule out. The copier has marked their tests."""

from __future__ import annotations

from collections.abc import Sequence

import libcst as cst
import libcst.matchers as m

from trueup.editing.rewrites import parse_concrete
from trueup.syntax.parser import parse

_JUMP = m.SimpleStatementLine([m.ZeroOrMore(), m.Return() | m.Raise() | m.Continue() | m.Break()])
_HEADER = "def _():"


def prune(suite: str, verdicts: dict[str, bool]) -> str:
    """A function's body, from just after its colon, with only the branches that may run."""
    code = f"{_HEADER}{suite}\n"
    return parse_concrete(parse(code), code).visit(_Pruner(verdicts)).code.removeprefix(_HEADER).rstrip("\n")


class _Pruner(cst.CSTTransformer):
    def __init__(self, verdicts: dict[str, bool]) -> None:
        self._verdicts = verdicts

    def leave_IndentedBlock(self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock) -> cst.BaseSuite:
        body: list[cst.BaseStatement] = []
        orphans: list[cst.EmptyLine] = []  # the comments and blank lines of an `if` that has gone
        for statement in updated_node.body:
            assert isinstance(statement, cst.SimpleStatementLine | cst.BaseCompoundStatement)
            above = _joined(
                orphans, statement.leading_lines, is_first=bool(not body and statement is not updated_node.body[0])
            )
            kept = self._reachable(statement) if isinstance(statement, cst.If) else statement
            if not isinstance(kept, cst.Else):
                body += [kept.with_changes(leading_lines=above)] if kept else []
                orphans = [] if kept else above
                continue
            (first, *rest), orphans = _statements(kept.body), list(getattr(kept.body, "footer", ()))
            remark = kept.body.header.comment if isinstance(kept.body, cst.IndentedBlock) else None
            above += [cst.EmptyLine(comment=remark)] if remark else []
            above += [line for line in getattr(first, "leading_lines", ()) if line.comment]
            body += [first.with_changes(leading_lines=above), *rest]
            if m.matches(body[-1], _JUMP):  # what follows cannot be reached
                break
        footer = [*(line for line in orphans if line.comment), *updated_node.footer]
        return updated_node.with_changes(body=body, footer=footer)  # libcst writes `pass` for an empty block

    def _reachable(self, clause: cst.If | cst.Else | None) -> cst.If | cst.Else | None:
        """A chain of clauses without those that cannot run. One that is sure to run once it is reached is an `else`."""
        if not isinstance(clause, cst.If):
            return clause
        verdict = self._verdicts.get(clause.test.value) if isinstance(clause.test, cst.Name) else None
        if verdict is None:
            return clause.with_changes(orelse=self._reachable(clause.orelse))
        return cst.Else(clause.body, clause.leading_lines) if verdict else self._reachable(clause.orelse)


def _statements(suite: cst.BaseSuite) -> Sequence[cst.BaseStatement]:
    if isinstance(suite, cst.SimpleStatementSuite):  # `if flag: x = 1`
        return [cst.SimpleStatementLine(suite.body, trailing_whitespace=suite.trailing_whitespace)]
    return cst.ensure_type(suite, cst.IndentedBlock).body


def _joined(orphans: list[cst.EmptyLine], own: Sequence[cst.EmptyLine], is_first: bool) -> list[cst.EmptyLine]:
    """The lines above a statement. One gap is enough, and a block opens with none."""
    has_gap = is_first or (orphans and not orphans[-1].comment)
    return [*orphans, *(own[1:] if has_gap and own and not own[0].comment else own)]
