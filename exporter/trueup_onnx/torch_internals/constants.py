"""The pass of `torch.export` that turns a model's plain tensor attributes into inputs of the graph."""

from __future__ import annotations

import contextlib
from typing import Any

from trueup_onnx.torch_internals.patches import patched


def dropping_unread_constants() -> contextlib.AbstractContextManager[Any]:
    """The pass fails on a constant that nothing reads, as is left by a `detach` whose result is not used."""
    from torch._export.passes import lift_constants_pass as lifting

    removable = lifting._unused_constant
    return patched(lifting, "_unused_constant", lambda node: removable(node) if node.users else [node])
