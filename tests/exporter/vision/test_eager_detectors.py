"""torchvision's detectors as they are, with a dynamic image size."""

import copy

import pytest
import torch
from torch import nn

from tests.exporter.helpers import export, flatten, run
from tests.exporter.vision.test_scripted_detectors import DETECTORS

pytestmark = pytest.mark.filterwarnings("ignore")


class Detections(nn.Module):
    def __init__(self, detector):
        super().__init__()
        self.detector = detector

    def forward(self, image):
        return self.detector([image])[0]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow) if "R-CNN" in name else name for name in DETECTORS]
)
def test_an_eager_detector(name):
    torch.manual_seed(0)
    model = Detections(DETECTORS[name]()).eval()
    proto = export(model, torch.rand(3, 60, 80), dynamic=[[1, 2]])
    for image in (torch.rand(3, 90, 70), torch.rand(3, 50, 110)):
        with torch.no_grad():  # on a copy, since `MultiScaleRoIAlign` keeps the scales that its first image suggests
            want = flatten(copy.deepcopy(model)(image))
        torch.testing.assert_close(run(proto, image), want, rtol=1e-3, atol=1e-3)
