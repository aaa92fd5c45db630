"""Code whose meaning depends on the module, class or stack frame around it."""

from __future__ import annotations

import ast
import keyword
import re
import unicodedata
import warnings

from trueup.analysis.scopes import Scope
from trueup.editing.edits import Declined
from trueup.syntax.nodes import brief
from trueup.templates.interpreter.resolver import Resolver
from trueup.templates.values import Opaque, Ref

READ_THE_FRAME = {"locals", "vars", "dir", "eval", "exec"}
# `warn(text, stacklevel=2)`, `sys._getframe(1)`, `inspect.stack()`
COUNTS_FRAMES = re.compile(r"stacklevel|_getframe|currentframe|f_back|\b(?:inspect\.|extract_)stack\b")


def is_name(name: object) -> bool:
    """Whether a string can be written as an identifier and stay the same string."""
    if not isinstance(name, str) or keyword.iskeyword(name) or name == "__debug__":
        return False
    return name.isidentifier() and unicodedata.is_normalized("NFKC", name)


def is_mangled(name: str) -> bool:
    return name.startswith("__") and not name.endswith("__")


def _reads_the_frame(builtin: str, arguments: int) -> bool:
    """`vars()` and `eval(text)` do, while `vars(x)` and `eval(text, namespace)` do not."""
    return builtin in READ_THE_FRAME and arguments == (1 if builtin in ("eval", "exec") else 0)


def check_template(function: Scope, home: Scope, has_bound_values: bool) -> None:
    """Decline a function that would mean something else in another module or class, or without its closure."""
    source, origin = function.source, function.enclosing_class
    for node in ast.walk(function.node):
        match node:
            case ast.Global() | ast.Name("globals" | "eval" | "exec") if source is not home.source:
                raise Declined(f"it uses the globals of {source.path.name}")
            case ast.ImportFrom() if node.level and source.path.parent != home.source.path.parent:
                raise Declined("it has a relative import, and comes from another package")
            case ast.Call(ast.Name("super"), []) | ast.Name("__class__") if origin is not home.enclosing_class:
                if source.scope_of(node).enclosing_class is origin:
                    raise Declined("`super()` and `__class__` would mean another class")
            case ast.Call(ast.Name(name), arguments) if has_bound_values and _reads_the_frame(name, len(arguments)):
                if not source.scope_of(node).lookup(name):
                    raise Declined(f"`{name}()` would no longer see the bound variables")
            case ast.Attribute(attr="f_locals") if has_bound_values:
                raise Declined("`f_locals` would no longer hold the bound variables")


def check_call(resolver: Resolver, call: Opaque, home: Scope) -> None:
    """Decline a call that sees the variables around it, or that counts the frames of a factory."""
    if not isinstance(callee := call.callee, Ref):
        return
    name = resolver.qualified(callee).removeprefix("builtins.")
    if _reads_the_frame(name, len(call.parts) - 1):
        raise Declined(f"`{name}()` would no longer see the same variables")
    if call.scope is not home:
        helper = resolver.function(callee)
        texts = [callee.dotted, ast.unparse(call.node), ast.unparse(helper.node) if helper else ""]
        if any(map(COUNTS_FRAMES.search, texts)):
            raise Declined(f"{brief(call.node)} depends on the depth of the stack")


def check_written(code: str, changes_class: bool) -> None:
    """Decline new code that does not compile cleanly, or whose private names would change their meaning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            tree = ast.parse(code)
            compile(tree, "<template>", "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            raise Declined(f"its expansion would not compile on this Python: {getattr(error, 'msg', error)}") from None
    for warning in caught:
        if warning.category is SyntaxWarning and "escape" not in str(warning.message):
            raise Declined(f"Python would warn about a bound value written as a literal: {warning.message}")
    for node in ast.walk(tree) if changes_class else ():
        names = [getattr(node, field, None) for field in ("id", "attr", "name", "asname")]
        names += [node.arg] if isinstance(node, ast.arg) else node.names if isinstance(node, ast.Global) else []
        for name in names:
            if isinstance(name, str) and is_mangled(name):
                raise Declined(f"name mangling would change what `{name}` means")
