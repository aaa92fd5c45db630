"""Time the export of 40 layers that each branch on data, against 4 of them.

Run `python tests/benchmarks/branching_depth.py`. Times are CPU seconds on one thread, the least of three.
"""

import time

import torch
from torch import nn

import trueup_onnx


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(16, 16)

    def forward(self, x):
        x = x + self.mix(x)
        if x.abs().max() > 4:
            x = x / x.abs().max()
        return x


def measure(layers, verify):
    model = nn.Sequential(*(Layer() for _ in range(layers))).eval()
    start = time.process_time()
    result = trueup_onnx.export(model, torch.randn(3, 16), input_names=["x"], dynamic_axes={"x": [0]}, verify=verify)
    return time.process_time() - start, sum(1 for _ in result.model.graph.all_nodes())


def main():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for verify in (False, True):
        (short, few), (long, many) = (min(measure(layers, verify) for _ in range(3)) for layers in (4, 40))
        print(f"verify={verify}: {short:.2f} s and {long:.2f} s, {long / short:.1f} times; {few} and {many} nodes")


if __name__ == "__main__":
    main()
