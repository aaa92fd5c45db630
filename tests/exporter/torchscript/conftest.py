import pytest
import torch


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "torchscript":
            item.add_marker(pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"))
            item.add_marker(pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*deprecated"))


@pytest.fixture(autouse=True)
def seeded_and_unfused():
    torch.manual_seed(0)
    with torch.jit.optimized_execution(False):
        yield
