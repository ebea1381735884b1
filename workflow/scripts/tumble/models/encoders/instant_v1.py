"""The encoder of version 1 `instant` checkpoints: untrained features that don't depend on pose."""

from functools import partial

import torch
from torch import Tensor, nn

from tumble.models.classifier import Encoder
from tumble.models.encoders.random import initialize_weights
from tumble.models.layers import SharedMLP
from tumble.transforms.frames import FLIPS
from tumble.transforms.patches import (
    SCALAR_COUNT,
    VECTOR_COUNT,
    compute_frames_and_patches,
    compute_patch_features,
    gather_points,
)

WIDTH = 512
DETAIL_WEIGHT = 0.3  # the weight of each local measure beside a coordinate: there are far more of them


class MeanLayers(SharedMLP):
    """The root of each channel's mean in place of its maximum: a soft histogram."""

    reduction = "mean"

    def forward(self, rows: Tensor) -> Tensor:
        return super().forward(rows).sqrt()


class InstantEncoder(Encoder):
    """Random encoders on the outline, on surface detail with its place, and on the same without signs."""

    architecture = "instant-2"
    is_rotation_invariant = True
    embedding_width = 6 * WIDTH
    flips: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("flips", torch.tensor(FLIPS), persistent=False)
        frozen = partial(nn.BatchNorm1d, affine=False)
        encoders = [
            SharedMLP((3, 64, WIDTH), nn.InstanceNorm1d),
            MeanLayers((SCALAR_COUNT + 3 * (VECTOR_COUNT - 1), 64, WIDTH), frozen),
            MeanLayers((SCALAR_COUNT + 9, 64, 2 * WIDTH), frozen),
        ]
        self.encoders = nn.ModuleList(
            initialize_weights(e, "glorot", int(torch.randint(2**31, ()))) for e in encoders
        )

    def compute_features(self, clouds: Tensor) -> tuple[Tensor, Tensor]:
        """The scalars (B, A, 29) and vectors (B, A, 8, 3) of the patches of `clouds` (B, N, 3)."""
        frames, rows = compute_frames_and_patches(clouds)
        return compute_patch_features(gather_points(clouds @ frames, rows))

    def build_inputs(self, scalars: Tensor, vectors: Tensor) -> list[Tensor]:
        """For each encoder (views, B, A, C): a view per flip where the frame matters."""
        flipped = vectors * self.flips[:, None, None, None]
        detail = torch.cat([flipped[..., 2:, :].flatten(3), scalars.expand(4, -1, -1, -1)], 3)
        unsigned = torch.cat([vectors[:, :, 0], 2 * vectors[:, :, 1], vectors[:, :, 2]], 2).abs()
        return [
            flipped[..., 0, :],
            torch.cat([flipped[..., 1, :], DETAIL_WEIGHT * detail], 3),
            torch.cat([unsigned, scalars], 2)[None],
        ]

    def forward(self, clouds: Tensor) -> Tensor:
        parts = []
        inputs = self.build_inputs(*self.compute_features(clouds))
        for encoder, views in zip(self.encoders, inputs, strict=True):
            pooled = encoder(views.flatten(0, 1)).unflatten(0, views.shape[:2])
            parts += [pooled.mean(0), pooled.amax(0) - pooled.amin(0)] if len(views) > 1 else [pooled[0]]
        return torch.cat(parts, 1)
