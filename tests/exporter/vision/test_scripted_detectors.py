"""torchvision's detectors, scripted, with a dynamic image size."""

import copy

import pytest
import torch
from torch import nn

from tests.exporter.helpers import export, flatten, run

torchvision = pytest.importorskip("torchvision")
detection = torchvision.models.detection
pytestmark = pytest.mark.filterwarnings("ignore")


class Detections(nn.Module):
    def __init__(self, detector):
        super().__init__()
        self.detector = detector

    def forward(self, image):
        return self.detector([image])[1][0]


def backbone():
    layers = nn.Sequential(nn.Conv2d(3, 32, 8, 8), nn.Tanh())
    layers.out_channels = 32
    return layers


def anchors():
    return detection.anchor_utils.AnchorGenerator(((16,),), ((1.0,),))


def two_stage(kind, *pools):
    options = {f"{name}_roi_pool": torchvision.ops.MultiScaleRoIAlign(["0"], 2, 2) for name in pools}
    options |= {"rpn_anchor_generator": anchors(), "rpn_post_nms_top_n_test": 9, "box_detections_per_img": 3}
    return kind(backbone(), 3, 64, 96, **options)


def one_stage(kind):
    model = kind(backbone(), 3, 64, 96, anchor_generator=anchors(), score_thresh=0.001, detections_per_img=3)
    for weight in model.head.classification_head.parameters():  # the stock weights give tied scores
        nn.init.normal_(weight, std=0.1)
    return model


DETECTORS = {
    "Faster R-CNN": lambda: two_stage(detection.FasterRCNN, "box"),
    "Mask R-CNN": lambda: two_stage(detection.MaskRCNN, "box", "mask"),
    "RetinaNet": lambda: one_stage(detection.RetinaNet),
    "FCOS": lambda: one_stage(detection.FCOS),
    "SSD": lambda: detection.ssd.SSD(
        nn.Sequential(*backbone()), detection.anchor_utils.DefaultBoxGenerator([[2]]), (64, 64), 3, detections_per_img=3
    ),
}


@pytest.mark.parametrize("name", DETECTORS)
def test_a_scripted_detector(name):
    torch.manual_seed(0)
    detector = DETECTORS[name]()
    model = torch.jit.script(Detections(detector).eval())
    proto = export(model, torch.rand(3, 60, 80), dynamic=[[1, 2]])
    for image in (torch.rand(3, 90, 70), torch.rand(3, 50, 110)):
        with torch.no_grad():  # on a copy, since `MultiScaleRoIAlign` keeps the scales that its first image suggests
            want = flatten(copy.deepcopy(model)(image))
        torch.testing.assert_close(run(proto, image), want, rtol=1e-3, atol=1e-3)
