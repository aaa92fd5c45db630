"""Finds PyTorch's private names, and looks at the stack, in the exporter's source."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[3] / "exporter/trueup_onnx"
NAMED_TUPLE = {"_asdict", "_fields", "_make", "_replace"}
STACK = {"currentframe", "f_back", "f_locals"}
SYMBOLIC_NODE = {"expr", "hint", "shape_env"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def is_unstable_import(dotted):
    parts = dotted.split(".")
    return parts[0] == "torch" and any(is_private(part) or part == "experimental" for part in parts)


def private_uses(source):
    """The line and text of each use. A private attribute that the file itself defines is its own."""
    nodes = list(ast.walk(ast.parse(source)))
    own = NAMED_TUPLE | {x.name for x in nodes if isinstance(x, ast.FunctionDef)}
    own |= {x.attr for x in nodes if isinstance(x, ast.Attribute) and ast.unparse(x.value) in ("self", "cls")}
    for node in nodes:
        if isinstance(node, ast.Import):
            found = any(is_unstable_import(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            found = any(is_unstable_import(f"{node.module}.{alias.name}") for alias in node.names)
        elif isinstance(node, ast.Attribute):
            found = (is_private(node.attr) and node.attr not in own) or node.attr in STACK
            found |= node.attr in SYMBOLIC_NODE and getattr(node.value, "attr", None) == "node"
            found |= ast.unparse(node) == "torch.fx.experimental"
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
            name = getattr(node.args[1], "value", None)
            found = isinstance(name, str) and is_private(name) and name not in own
        else:
            found = False
        if found:
            yield node.lineno, ast.unparse(node)


def strays():
    """Those outside `torch_internals`."""
    paths = [path for path in sorted(PACKAGE.rglob("*.py")) if path.parent.name != "torch_internals"]
    return [f"{x.relative_to(PACKAGE)}:{line}: {text}" for x in paths for line, text in private_uses(x.read_bytes())]


if __name__ == "__main__":
    print(*strays(), sep="\n")
