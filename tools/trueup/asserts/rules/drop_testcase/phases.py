"""What does not last from `setUp` to the test once they are two phases of pytest, or into a subtest.

At the start of each, pytest puts its own `sys.stdout` and `sys.stderr` in place. Between phases it also sets a variable
in the environment, and writes its report with whatever builtins there are.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from trueup.analysis.scopes import Binding
from trueup.asserts.rules.drop_testcase.hierarchy import Hierarchy
from trueup.asserts.rules.drop_testcase.members import Member, Use
from trueup.syntax.nodes import Definition, Function, first_line

# `redirect_stdout(`, `sys.stdout = `, `sys.stdout, sys.stderr = `, `patch("sys.stdout")`, `patch.object(sys, "stdout")`
_REDIRECTS = re.compile(
    r"""(?:redirect|captured?)_(?:std(?:out|err)|output)|sys\.std(?:out|err)(?:, *[\w.]+)* *=(?!=)"""
    r"""|["'][\w.]*sys\.std(?:out|err)|sys["']?,\s*["']?std(?:out|err)\b"""
)
_DOES_NOT_LAST = {
    "redirects output": _REDIRECTS,
    # `patch.dict(os.environ, {}, clear=True)`, `os.environ.clear()`, `os.environ = `, `patch("os.environ", {})`
    "empties the environment": re.compile(
        r"""environ\b(?s:.*)\bclear=True|environ\.clear\(|os\.environ *=(?!=)|patch\(\s*["'][\w.]*environ["']"""
    ),
    "patches a builtin": re.compile(r"""["']builtins\.|\bbuiltins, *["']|\bbuiltins\.\w+ *=(?!=)"""),
}


def require_lasting_set_up(hierarchy: Hierarchy) -> None:
    for member in hierarchy.members:
        for hook in member.scope.functions.get("setUp", ()):
            for text in _code_run_by(hierarchy, member, hook):
                for what, pattern in _DOES_NOT_LAST.items():
                    if pattern.search(text):
                        raise member.declined(f"{what} in `setUp`, and pytest steps in between that and the test", hook)


def _code_run_by(hierarchy: Hierarchy, member: Member, hook: Function) -> Iterator[str]:
    """The text of a method, of the methods that it leads to, and of the project's functions and classes they call."""
    waiting, followed = [(member, hook)], {hook.name}
    for owner, method in waiting:  # grows
        yield owner.source.segment(method)
        for name in {use.name for use in owner.uses if use.method is method} - followed:
            followed.add(name)
            relatives = hierarchy.relatives(member)
            waiting += [(other, one) for other in relatives for one in other.scope.functions.get(name, ())]
        for call in (node for node in owner.nodes[method] if isinstance(node, ast.Call)):
            target = hierarchy.names.resolve_one(call.func, owner.scope.child(method))
            # The code under test may well redirect output for as long as it runs, so only test code is read.
            if isinstance(target, Binding) and isinstance(target.node, Definition):
                source = target.scope.source
                if source is owner.source or "test" in hierarchy.project.module_name(source):
                    yield source.segment(target.node)


def require_no_redirection(hierarchy: Hierarchy, use: Use) -> None:
    """A subtest takes the output from a stream that was put in place outside it."""
    relatives = hierarchy.relatives(use.member)
    for member in relatives:
        if not (offsets := _redirections(member)):
            continue
        source, callers = member.source, hierarchy.callers(use.method, relatives)
        blocks = [
            source.span(block)
            for one in member.uses
            if one.name == "subTest"
            for block in list(member.ancestors(one.node))[2:3]
            if isinstance(block, ast.With)
        ]
        other_tests = [
            (source.line_starts[first_line(method) - 1], source.span(method)[1])
            for method in member.methods
            if method.name.startswith("test") and method not in callers
        ]
        if not all(any(start <= offset < end for start, end in (*blocks, *other_tests)) for offset in offsets):
            raise use.declined("redirects output around a subtest, which pytest would capture in its place")


def _redirections(member: Member) -> list[int]:
    matches = _REDIRECTS.finditer(member.source.text, *member.span)
    return member.source.once((_redirections, member.node), lambda: [match.start() for match in matches])
