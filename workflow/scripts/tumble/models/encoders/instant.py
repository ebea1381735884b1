"""The encoder of `instant`: fixed random features of a cleaned cloud's surface, independent of pose."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from tumble.models.encoders import instant_v1
from tumble.models.encoders.random import freeze_statistics, initialize_weights
from tumble.models.initialization import is_initialization_skipped
from tumble.transforms.cleaning import clean_clouds
from tumble.transforms.flip_invariants import compute_flip_invariants, count_flip_invariants
from tumble.transforms.normalization import normalize_masked_clouds
from tumble.transforms.patches import SCALAR_COUNT
from tumble.transforms.surface_patches import (
    compute_surface_features,
    rotate_to_surface_frame,
    sample_anchors,
)

_ANCHOR_COUNT = 256
_RADII = (0.2, 0.36, 0.6)
_THRESHOLD = 0.85  # in deviations above the mean: channels that fire rarely make a sharper histogram
_REFERENCE_SHAPE_COUNT = 48
_REFERENCE_PART_COUNT = 4
_REFERENCE_PART_POINT_COUNT = 192


def _generate_reference_shapes() -> Tensor:
    """Clouds (n, N, 3) of assemblies of boxes and ellipsoids, some thin, from torch's global generator."""
    shape = (_REFERENCE_SHAPE_COUNT, _REFERENCE_PART_COUNT, 1)
    directions = torch.randn(*shape[:2], _REFERENCE_PART_POINT_COUNT, 3)
    is_box = torch.rand(*shape, 1) < 0.7
    surfaces = torch.where(is_box, normalize(directions, torch.inf, dim=3), normalize(directions, dim=3))
    half_sizes = (1.3 * torch.rand(*shape, 3) - 0.3).clamp_min(0.03)
    centres = (1 - half_sizes) * (2 * torch.rand(*shape, 3) - 1)
    proportions = 0.3 + 0.7 * torch.rand(_REFERENCE_SHAPE_COUNT, 1, 3)
    return (surfaces * half_sizes + centres).flatten(1, 2) * proportions


def _compute_frame_features(points: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    anchor_indices = sample_anchors(points, mask, _ANCHOR_COUNT)
    return compute_surface_features(
        rotate_to_surface_frame(points, mask, anchor_indices), mask, anchor_indices, _RADII
    )


def _build_flip_invariant_encoder() -> nn.Module:
    input_width = 6 + count_flip_invariants(len(_RADII)) + SCALAR_COUNT
    layers = instant_v1.MeanLayers((input_width, 64, instant_v1.WIDTH), partial(nn.BatchNorm1d, affine=False))
    return initialize_weights(layers, "glorot", seed=0)


class InstantEncoder(instant_v1.InstantEncoder):
    """Raw points (B, N, 3) to (B, 3584): version 1's random encoders and one of flip invariants.

    Every instance has the same weights, so a shape's embedding doesn't depend on any data set or seed.
    """

    architecture = "instant-4"
    embedding_width = instant_v1.InstantEncoder.embedding_width + instant_v1.WIDTH

    def __init__(self) -> None:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(0)
            super().__init__()
            self.encoders.append(_build_flip_invariant_encoder())
            if not is_initialization_skipped():
                self._set_statistics(_generate_reference_shapes())

    def _set_statistics(self, clouds: Tensor) -> None:
        """Normalise the layers of the mean-pooled encoders by their statistics on `clouds`."""
        mask = torch.ones(clouds.shape[:2], dtype=torch.bool)
        inputs = self.build_inputs(*_compute_frame_features(normalize_masked_clouds(clouds, mask), mask))
        for encoder, views in zip(self.encoders, inputs, strict=True):
            if isinstance(encoder, instant_v1.MeanLayers):
                freeze_statistics(encoder, views.unbind)
                norm: Any = encoder.layers[-1][1]
                norm.running_mean += _THRESHOLD * norm.running_var.sqrt()

    def build_inputs(self, scalars: Tensor, vectors: Tensor) -> list[Tensor]:
        details = torch.cat([compute_flip_invariants(vectors), scalars], 2)
        positions = vectors[:, :, :2].abs().flatten(2)
        return [
            *super().build_inputs(scalars, vectors),
            torch.cat([positions, instant_v1.DETAIL_WEIGHT * details], 2)[None],
        ]

    def compute_features(self, clouds: Tensor) -> tuple[Tensor, Tensor]:
        return _compute_frame_features(*clean_clouds(clouds))
