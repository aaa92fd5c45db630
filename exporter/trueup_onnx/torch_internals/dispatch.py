"""Sees each ATen operator that a model runs, eager or scripted, without turning its fast paths off."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode


class Intercepting(TorchDispatchMode):
    """A context in which `handler(operator, args, kwargs)` runs in place of each operator."""

    supports_higher_order_operators = True

    def __init__(self, handler: Callable[[Any, Any, dict[str, Any]], Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.handler = handler

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or `torch.cond`, which compiles its branches, would fail

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.handler(func, args, kwargs or {})
