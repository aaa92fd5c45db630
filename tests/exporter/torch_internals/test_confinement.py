"""PyTorch's private names are used in one package only."""

import pytest

from tests.exporter.torch_internals.confinement import private_uses, strays


def test_no_other_package_uses_a_private_name():
    assert strays() == []


@pytest.mark.parametrize(
    "source",
    [
        "from torch.utils import _pytree",
        "import torch.fx.experimental.sym_node",
        "overload._schema",
        "getattr(module, '_c', None)",
        "size.node.expr",
        "frame.f_back",
    ],
)
def test_each_kind_of_use_is_found(source):
    assert list(private_uses(source))
