import onnxruntime
import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    """Both generators belong to the process, so without this a test's numbers would depend on the tests before it."""
    torch.manual_seed(0)
    # ONNX Runtime gives each `Dropout` the next seed, and its generator draws the same numbers for 0 as for 1.
    onnxruntime.set_seed(1)
