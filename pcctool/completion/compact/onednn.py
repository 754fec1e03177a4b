"""Layers that infer with oneDNN on a CPU.

Left to itself, torch unfolds a single small map into a matrix, which is up to ten times slower, and multiplies matrices
with MKL, which runs at half speed on AMD's processors.
"""

import torch
from torch import Tensor, nn


def _applies(features: Tensor) -> bool:
    return features.is_cpu and not torch.is_grad_enabled() and torch.backends.mkldnn.is_available()


class Conv3d(nn.Conv3d):
    def forward(self, features: Tensor) -> Tensor:
        if not _applies(features):
            return super().forward(features)
        geometry = self.padding, self.stride, self.dilation, self.groups
        return torch.mkldnn_convolution(features, self.weight, self.bias, *geometry)  # type: ignore[arg-type]


class Linear(nn.Linear):
    def forward(self, features: Tensor) -> Tensor:
        if not _applies(features):
            return super().forward(features)
        return torch.ops.mkldnn._linear_pointwise(features.contiguous(), self.weight, self.bias, "none", [], "")
