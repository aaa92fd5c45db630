"""What does not last once `setUp`, the test and `tearDown` are three phases of pytest, or into a subtest.

At the start of each, pytest puts its own output streams and log handlers in place. Between phases it also sets a
variable in the environment, and writes its report with whatever builtins there are.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import product

from trueup.analysis.references import has_match
from trueup.analysis.scopes import Binding
from trueup.asserts.rules.drop_testcase.hierarchy import WholeHierarchy
from trueup.asserts.rules.drop_testcase.members import HOOKS, Member, Use
from trueup.syntax.nodes import Function, first_line, is_generator

# `redirect_stdout(`, `sys.stdout = `, `sys.stdout, sys.stderr = `, `patch("sys.stdout")`, `patch.object(sys, "stdout")`
# and with a computed name `setattr(sys, name` or `patch(f"sys.{name}")`; also `patch.multiple(sys, stdout=`
_REDIRECTS = re.compile(
    r"""(?:redirect|captured?)_(?:std(?:out|err)|output)|sys\.std(?:out|err)(?:, *[\w.]+)* *=(?!=)"""
    r"""|["'][\w.]*sys\.std(?:out|err)|sys["']?,\s*["']?std(?:out|err)\b|\bdup2\("""
    r"""|(?:object|setattr)\(\s*sys,\s*\w|patch\(\s*f?["']sys\.[{%"']"""
    r"""|multiple\(\s*["']?sys\b(?s:.{0,300}?)\bstd(?:out|err)="""
)
# What only a stream of the test's own would answer
_READS_OUTPUT = re.compile(r"sys\.std(?:out|err)\.(?:getvalue|seek|read|truncate|close)")
# `patch.dict(os.environ, {}, clear=True)`, `os.environ.clear()`, `os.environ = `, `patch("os.environ", {})`
_EMPTIES_ENVIRONMENT = re.compile(
    r"""environ(?:\b(?s:.{0,300}?)\bclear=True|\.clear\(|(?<=os\.environ) *=(?!=))|patch\(\s*["'][\w.]*environ["']"""
)
# `patch("builtins.open")`, `patch.object(builtins, "open")`, `builtins.open = `
_PATCHES_BUILTIN = re.compile(r"""["']builtins\.|\bbuiltins, *["']|\bbuiltins\.\w+ *=(?!=)""")
# The root logger together with `.handlers`; `basicConfig(force=True)`; `dictConfig(`
_REPLACES_LOG_HANDLERS = re.compile(
    r"""(?s)(?:getLogger\((?:""|'')?\)|logging\.root\b).*(?<!logging)\.handlers\b"""
    r"|basicConfig\([^)]*force=|(?:dict|file)Config\("
)
# `patch("logging.getLogger")`, through which pytest too finds the root logger
_PATCHES_GET_LOGGER = re.compile(r"""\blogging(?:\.|, *["'])getLogger["']|\blogging\.getLogger *=(?!=)""")
_LOST_IN_ANY_STEP = {
    "redirects output": _REDIRECTS,
    "patches `getLogger`": _PATCHES_GET_LOGGER,
    "changes the root logger's handlers": _REPLACES_LOG_HANDLERS,
}
_LOST_AFTER_SET_UP = {
    **_LOST_IN_ANY_STEP,
    "empties the environment": _EMPTIES_ENVIRONMENT,
    "patches a builtin": _PATCHES_BUILTIN,
}
# `self.before = dict(os.environ)` and `self.before = os.environ.copy()`
_COPIES_ENVIRONMENT = re.compile(r"self\.(\w+) = .*\benviron(?:[)}]|\.copy\()")
# `patch("time.time")` and `patch.object(time, "perf_counter")`
_PATCHES_CLOCK = re.compile(r"""\btime(?:\.|, *["'])(?:time|perf_counter)["']""")
_LOST_IN_A_SUBTEST = {**_LOST_IN_ANY_STEP, "patches the clock": _PATCHES_CLOCK}


def require_lasting_state(hierarchy: WholeHierarchy) -> None:
    for member in hierarchy.members:
        for hook in member.scope.functions.get("setUp", ()):
            code = _code_run_by(hierarchy, member, hook)
            for what, pattern in _LOST_AFTER_SET_UP.items():
                if pattern.search(code):
                    raise member.declined(f"{what} in `setUp`, and pytest steps in between that and the test", hook)
            for use in hierarchy.uses_of(*_COPIES_ENVIRONMENT.findall(code)):
                if any(isinstance(node, ast.Assert) for node in use.member.ancestors(use.node)):
                    raise use.declined("checks a copy of the environment, in which pytest notes each phase")
        for hook in member.scope.functions.get("tearDown", ()):
            code = _code_run_by(hierarchy, member, hook)
            if "environ.clear(" in code and "environ.update(" not in code:
                raise member.declined("empties the environment in `tearDown`, where pytest has a variable", hook)
            if _READS_OUTPUT.search(code):
                raise member.declined("reads or closes the output in `tearDown`, which would be pytest's", hook)
            if "handlers.pop(" in code:
                raise member.declined("takes off the last log handler in `tearDown`, which would be pytest's", hook)
    for use in hierarchy.uses_of("addCleanup", "enterContext"):
        code = use.member.source.segment(use.method)
        if re.search(r"enterContext|\.start\(|setattr", code) and _PATCHES_BUILTIN.search(code):
            raise use.declined("patches a builtin until a cleanup, and pytest steps in between the test and that")


def _code_run_by(hierarchy: WholeHierarchy, member: Member, hook: Function) -> str:
    """The text of a method, of the methods and class attributes that it leads to, and of what those name."""
    waiting, followed, texts = [(member, hook)], set(HOOKS), []  # each hook is read by itself
    for owner, method in waiting:  # grows
        texts.append(owner.source.segment(method))
        for name in sorted({use.name for use in owner.uses if use.method is method} - followed):
            followed.add(name)
            for other in hierarchy.relatives(member):
                waiting += [(other, one) for one in other.scope.functions.get(name, ())]
                texts += [hierarchy.code_reached_from(one) for one in other.scope.bindings.get(name, ()) if one.value]
        texts += [_code_named_by(hierarchy, owner, method, node) for node in owner.nodes[method]]
    return "\n".join(filter(None, texts))


def _code_named_by(hierarchy: WholeHierarchy, member: Member, method: Function, node: ast.AST) -> str:
    """The text of the module-level definition that a node of a method names, if any."""
    if not isinstance(node, ast.Name | ast.Attribute):
        return ""
    target = hierarchy.names.resolve_one(node, member.scope.child(method))
    if not isinstance(target, Binding) or target.scope.parent:  # a local or a method
        return ""
    if not hierarchy.is_test_code(target, member.source):
        return "\n".join(_lasting_redirections(target))
    is_own_class = any(target.node is other.node for other in hierarchy.order(member))  # `super(Case, self)`
    return "" if is_own_class else hierarchy.code_reached_from(target)


def _lasting_redirections(target: Binding) -> Iterator[str]:
    """The code under test may well redirect output while it runs. Only what it leaves in place counts."""
    source = target.scope.source
    for function in ast.walk(target.node) if has_match(source, _REDIRECTS) else ():
        if isinstance(function, Function) and ("finally" not in source.segment(function) or is_generator(function)):
            lines = (line for line in source.segment(function).split("\n") if _REDIRECTS.search(line))
            yield from (line for line in lines if is_generator(function) or not line.lstrip().startswith("with "))


def require_lasting_in_subtest(hierarchy: WholeHierarchy, use: Use) -> None:
    """A subtest takes the output from a stream that was put in place outside it, and reads the clock."""
    relatives = hierarchy.relatives(use.member)
    callers = hierarchy.callers(use.method, relatives)
    for member, (what, pattern) in product(relatives, _LOST_IN_A_SUBTEST.items()):
        source = member.source
        offsets = _offsets(member, pattern) + [
            source.span(wrapper)[0]
            for method in callers.intersection(member.methods)
            for wrapper in _wrappers_in(member, method)
            if pattern.search(_code_named_by(hierarchy, member, method, wrapper))
        ]
        if not offsets:
            continue
        blocks = [
            (source.span(one.node)[0], source.span(block)[1])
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
            raise use.declined(f"{what} around a subtest, and pytest steps in at each one")


def _wrappers_in(member: Member, method: Function) -> list[ast.expr]:
    """What a method calls for its decorators and context managers."""
    managers = [node.context_expr for node in member.nodes[method] if isinstance(node, ast.withitem)]
    return [node.func if isinstance(node, ast.Call) else node for node in (*method.decorator_list, *managers)]


def _offsets(member: Member, pattern: re.Pattern[str]) -> list[int]:
    matches = pattern.finditer(member.source.text, *member.span)
    return member.source.once((pattern, member.node), lambda: [match.start() for match in matches])
