"""The decoder of the D-PCC paper (He et al. 2022), run from a state dict that the authors' code trained.

The file stores no settings, so they are read from its names and shapes. Arrays are points-first: P parents, U
candidates each, C channels.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pcctool.compression.stream.dpcc.directions import DIRECTIONS
from pcctool.ops.resampling import fit_count

_LAYERS = "decoder.decoder_layers"
_DISTANCES_AT_ONCE = 1 << 22


class Stage(NamedTuple):
    """What one stage of upsampling computes."""

    candidates: Tensor  # (P, U, 3)
    candidate_features: Tensor  # (P, U, C)
    counts: Tensor  # (P,), before rounding
    points: Tensor  # (N, 3), refined
    features: Tensor  # (N, C); (N, 3) in the last stage of a model with normals


class OriginalDecoder:
    """Decodes one block at a time. A missing or misshapen weight raises KeyError or RuntimeError on use."""

    def __init__(self, weights: Mapping[str, Tensor], neighbours: int = 16) -> None:
        self._weights, self._neighbours = weights, neighbours
        self.channels = weights[f"{_LAYERS}.0.1.upsample_num_nn.0.weight"].shape[1]
        self.stages = len({name.split(".")[2] for name in weights if name.startswith(_LAYERS)})
        self._has_normals = weights["pre_conv.0.weight"].shape[1] == 6

    def latent_points(self, code: Tensor) -> Tensor:
        """Return (P, 3) latent points from the (P, C) values that their entropy bottleneck carried."""
        name = "latent_xyzs_synthesis"
        if f"{name}.conv.0.weight" in self._weights:
            return self._edge(name, code)
        scale, bias = self._weights[f"{name}.1.weight"], self._weights[f"{name}.1.bias"]
        hidden = functional.group_norm(self._linear(f"{name}.0", code).T[None], 1, scale, bias)[0].T
        return self._linear(f"{name}.3", hidden.relu())

    def decode(self, points: Tensor, features: Tensor, rates: Sequence[float] = ()) -> tuple[Tensor, Tensor | None]:
        """Return a block's points and, if the model has them, its normals, which are not of unit length.

        With the encoder's `rates`, each stage is fitted to the size that they imply, as the authors do in batches.
        """
        for stage in range(self.stages):
            size = int(len(points) / rates[-1 - stage]) if rates else None
            *_, points, features = self.stage(stage, points, features, size)
        return points, features.tanh() if self._has_normals else None

    def stage(self, stage: int, points: Tensor, features: Tensor, size: int | None = None) -> Stage:
        """Propose U children for each parent, keep as many as it predicts, and refine them."""
        name = f"{_LAYERS}.{stage}"
        fan_out = self._fan_out(f"{name}.0.xyzs_upsample_nn.scale_nn")
        candidates = self._move(f"{name}.0.xyzs_upsample_nn", points, features, fan_out)
        offered = self._sub_point(f"{name}.0.feats_upsample_nn.feats_nn", features, fan_out) + features[:, None]

        counts = 1 + (fan_out - 1) * self._mlp(f"{name}.1.upsample_num_nn", features)[:, 0].sigmoid()
        kept = torch.arange(fan_out, device=counts.device) < counts.round()[:, None]
        points, features = candidates[kept], offered[kept]
        if size is not None:
            rows = torch.as_tensor(fit_count(points.cpu().numpy(), size), device=points.device)
            points, features = points[rows], features[rows]

        points = self._move(f"{name}.2.xyzs_refine_nn", points, features, 1)[:, 0]
        refined = self._sub_point(f"{name}.2.feats_refine_nn.feats_nn", features, 1)[:, 0]
        is_normal = self._has_normals and stage == self.stages - 1
        return Stage(candidates, offered, counts, points, refined if is_normal else refined + features)

    def _fan_out(self, scale: str) -> int:
        if f"{scale}.mlp.0.weight" in self._weights:
            return self.channels // self._weights[f"{scale}.mlp.0.weight"].shape[1]
        return self._weights[f"{scale}.edge_conv.conv.2.weight"].shape[0]

    def _move(self, name: str, points: Tensor, features: Tensor, children: int) -> Tensor:
        blend = self._sub_point(f"{name}.weight_nn", features, children).softmax(dim=2)
        direction = functional.normalize(blend @ torch.as_tensor(DIRECTIONS, device=blend.device), dim=2)
        return points[:, None] + direction * self._sub_point(f"{name}.scale_nn", features, children)

    def _sub_point(self, name: str, features: Tensor, children: int) -> Tensor:
        """Turn each row into (children, outputs); child j owns channels j, j + children, j + 2 children, ..."""
        if f"{name}.mlp.0.weight" in self._weights:
            return self._mlp(f"{name}.mlp", features.unflatten(1, (-1, children)).mT)
        return self._edge(f"{name}.edge_conv", features).unflatten(1, (-1, children)).mT

    def _edge(self, name: str, features: Tensor) -> Tensor:
        """EdgeConv over each row's nearest rows in feature space."""
        results = []
        for rows in features.split(min(1024, _DISTANCES_AT_ONCE // len(features) + 1)):
            distances = torch.cdist(rows, features, compute_mode="donot_use_mm_for_euclid_dist")
            near = features[distances.topk(min(self._neighbours, len(features)), largest=False).indices]
            own = rows[:, None].expand_as(near)
            results.append(self._mlp(f"{name}.conv", torch.cat([near - own, own], dim=2)).amax(dim=1))
        return torch.cat(results)

    def _mlp(self, name: str, values: Tensor) -> Tensor:
        return self._linear(f"{name}.2", self._linear(f"{name}.0", values).relu())

    def _linear(self, name: str, values: Tensor) -> Tensor:
        return functional.linear(values, self._weights[f"{name}.weight"].flatten(1), self._weights[f"{name}.bias"])
