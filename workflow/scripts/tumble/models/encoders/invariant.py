"""The encoder of `invariant`: edge convolutions over a cleaned cloud's patches, in its surface frame."""

import torch
from torch import Tensor, nn

from tumble.models.classifier import Encoder
from tumble.models.encoders.invariant_v1 import Dense, EdgeConv
from tumble.models.layers import SharedMLP
from tumble.ops.knn import find_nearest_neighbors
from tumble.transforms.cleaning import clean_clouds
from tumble.transforms.flip_invariants import compute_flip_invariants, count_flip_invariants
from tumble.transforms.frames import FLIPS, sample_training_poses
from tumble.transforms.patches import sample_random_rows
from tumble.transforms.surface_patches import (
    compute_surface_features,
    rotate_to_surface_frame,
    sample_anchors,
)

_ANCHOR_COUNT = 96  # a view has half of them
_RADII = (0.1, 0.2, 0.4, 0.8)
_STRETCH = 0.12
_WIDTH = 128
_POOLED_WIDTH = 768
_BLOCK_COUNT = 3


class InvariantEncoder(Encoder):
    """Raw points (B, N, 3) to (B, 256).

    Training sees one random view of each cloud. Inference averages four fixed ones: the flips of the frame.
    """

    architecture = "invariant-4"
    is_rotation_invariant = True
    embedding_width = 256
    flips: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("flips", torch.tensor(FLIPS), persistent=False)
        feature_count = 8 + 15 * len(_RADII) + count_flip_invariants(len(_RADII))
        self.stem = nn.Sequential(Dense(feature_count, _WIDTH), nn.ReLU(True), Dense(_WIDTH, _WIDTH))
        self.blocks = nn.ModuleList(EdgeConv(_WIDTH) for _ in range(_BLOCK_COUNT))
        self.pool = SharedMLP((_WIDTH, 256, _POOLED_WIDTH))
        self.projection = nn.Sequential(
            nn.BatchNorm1d(_POOLED_WIDTH + _WIDTH),
            nn.Linear(_POOLED_WIDTH + _WIDTH, self.embedding_width, bias=False),
            nn.BatchNorm1d(self.embedding_width),
            nn.ReLU(True),
            nn.Dropout(0.1),
        )

    def _compute_views(self, clouds: Tensor, is_random: bool) -> tuple[Tensor, Tensor]:
        """The scalars (V, B, A, S) and vectors (V, B, A, K, 3) of each view's patches."""
        points, mask = clean_clouds(clouds)
        anchor_indices = sample_anchors(points, mask, _ANCHOR_COUNT)
        points = rotate_to_surface_frame(points, mask, anchor_indices)
        if is_random:
            anchor_indices = sample_random_rows(anchor_indices[:, :, None], _ANCHOR_COUNT // 2)[:, :, 0]
            points = sample_training_poses(points, _STRETCH)
            scalars, vectors = compute_surface_features(points, mask, anchor_indices, _RADII)
            return scalars[None], vectors[None]
        scalars, vectors = compute_surface_features(points, mask, anchor_indices, _RADII)
        return _split_into_halves(scalars), _split_into_halves(vectors) * self.flips[:, None, None, None]

    def forward(self, clouds: Tensor) -> Tensor:
        with torch.no_grad(), torch.autocast(clouds.device.type, enabled=False):
            # BatchNorm's mode, so that a pass which only re-estimates its statistics sees training views.
            views = self._compute_views(clouds, is_random=self.projection[0].training)
            scalars, vectors = (tensor.flatten(0, 1) for tensor in views)
            positions = vectors[:, :, 0].contiguous()
            neighbors = find_nearest_neighbors(positions, positions, 20)
            features = torch.cat([scalars, vectors.flatten(2), compute_flip_invariants(vectors)], 2)
        features = self.stem(features)
        # First the nearest anchors; then every other one of a wider ring.
        for index, block in enumerate(self.blocks):
            features = block(
                features, positions, neighbors[:, :, :8] if index == 0 else neighbors[:, :, 1::2]
            )
        features = features.relu()
        embeddings = self.projection(torch.cat([self.pool(features), features.mean(1)], 1))
        return embeddings.unflatten(0, views[0].shape[:2]).mean(0)


def _split_into_halves(rows: Tensor) -> Tensor:
    """Four halves (4, B, A / 2, ...) of `rows` (B, A, ...), which hold each row twice."""
    pairs = rows.unflatten(1, (-1, 2, 2))
    halves = [pairs[:, :, :, 0], pairs[:, :, :, 1], pairs[:, :, 0], pairs[:, :, 1]]
    return torch.stack(halves).flatten(2, 3)
