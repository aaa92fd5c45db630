"""Every private name, frame and patch of PyTorch that the exporter relies on.

Nothing here is covered by PyTorch's promise of compatibility. `tests/exporter/torch_internals` tests each assumption,
so that a release which breaks one fails there by name, and checks that no other package uses such a name.
"""

from torch.utils import _pytree as pytree

__all__ = ["pytree"]
