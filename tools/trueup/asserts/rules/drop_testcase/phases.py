"""What does not last once `setUp`, the test and `tearDown` are three phases of pytest, or into a subtest.

At the start of each, pytest puts its own output streams and log handlers in place. Between phases it also sets a
variable in the environment, and writes its report with whatever builtins there are.
"""

from __future__ import annotations

import ast
import re

from trueup.analysis.scopes import Binding
from trueup.asserts.rules.drop_testcase.hierarchy import WholeHierarchy
from trueup.asserts.rules.drop_testcase.members import HOOKS, Member, Use
from trueup.syntax.nodes import Function, first_line, identifier

# `redirect_stdout(`, `sys.stdout = `, `sys.stdout, sys.stderr = `, `patch("sys.stdout")`, `patch.object(sys, "stdout")`
_REDIRECTS = re.compile(
    r"""(?:redirect|captured?)_(?:std(?:out|err)|output)|sys\.std(?:out|err)(?:, *[\w.]+)* *=(?!=)"""
    r"""|["'][\w.]*sys\.std(?:out|err)|sys["']?,\s*["']?std(?:out|err)\b|\bdup2\("""
)
# `patch.dict(os.environ, {}, clear=True)`, `os.environ.clear()`, `os.environ = `, `patch("os.environ", {})`
_EMPTIES_ENVIRONMENT = re.compile(
    r"""environ(?:\b(?s:.{0,300}?)\bclear=True|\.clear\(|(?<=os\.environ) *=(?!=))|patch\(\s*["'][\w.]*environ["']"""
)
# `patch("builtins.open")`, `patch.object(builtins, "open")`, `builtins.open = `
_PATCHES_BUILTIN = re.compile(r"""["']builtins\.|\bbuiltins, *["']|\bbuiltins\.\w+ *=(?!=)""")
# The root logger together with `.handlers` or `removeHandler`; `basicConfig(force=True)`; `dictConfig(`
_REMOVES_LOG_HANDLERS = re.compile(
    r"""(?s)(?:getLogger\((?:""|'')?\)|logging\.root\b).*(?:\.handlers\b|removeHandler)"""
    r"|basicConfig\([^)]*force=|(?:dict|file)Config\("
)
_LOST_AFTER_SET_UP = {
    "redirects output": _REDIRECTS,
    "empties the environment": _EMPTIES_ENVIRONMENT,
    "patches a builtin": _PATCHES_BUILTIN,
    "removes the root logger's handlers": _REMOVES_LOG_HANDLERS,
}


def require_lasting_state(hierarchy: WholeHierarchy) -> None:
    for member in hierarchy.members:
        for hook in member.scope.functions.get("setUp", ()):
            code = _code_run_by(hierarchy, member, hook)
            for what, pattern in _LOST_AFTER_SET_UP.items():
                if pattern.search(code):
                    raise member.declined(f"{what} in `setUp`, and pytest steps in between that and the test", hook)
        for hook in member.scope.functions.get("tearDown", ()):
            code = _code_run_by(hierarchy, member, hook)
            if "environ.clear(" in code and "environ.update(" not in code:
                raise member.declined("empties the environment in `tearDown`, where pytest has a variable", hook)
    for use in hierarchy.uses_of("addCleanup", "enterContext"):
        is_started = use.name == "enterContext" or re.search(
            r"\.start\(|setattr", use.member.source.segment(use.method)
        )
        if is_started and _PATCHES_BUILTIN.search(use.member.source.segment(use.method)):
            raise use.declined("patches a builtin until a cleanup, and pytest steps in between the test and that")


def _code_run_by(hierarchy: WholeHierarchy, member: Member, hook: Function) -> str:
    """The text of a method, of the methods that it leads to, and of the test code that they call."""
    waiting, followed, texts = [(member, hook)], {hook.name}, []
    for owner, method in waiting:  # grows
        texts.append(owner.source.segment(method))
        for name in sorted({use.name for use in owner.uses if use.method is method} - followed):
            followed.add(name)
            relatives = hierarchy.relatives(member)
            waiting += [(other, one) for other in relatives for one in other.scope.functions.get(name, ())]
        for call in (node for node in owner.nodes[method] if isinstance(node, ast.Call)):
            if identifier(call.func) not in HOOKS:  # each hook is read by itself
                target = hierarchy.names.resolve_one(call.func, owner.scope.child(method))
                # The code under test may well redirect output for as long as it runs, so only test code is read.
                if isinstance(target, Binding) and hierarchy.is_test_code(target, owner.source):
                    texts.append(hierarchy.code_reached_from(target))
    return "\n".join(texts)


def require_no_redirection(hierarchy: WholeHierarchy, use: Use) -> None:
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
