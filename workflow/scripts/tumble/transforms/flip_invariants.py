"""Functions of a shape's patches that no flip of its frame changes.

A network could learn them from the vectors, but only by seeing each shape in all four flips many times.
"""

import torch
from torch import Tensor

_VARIANCE_FLOOR = 1e-3
_SKEW_SHARPNESS = 3
_OCTANT_SHARPNESS = 12


def count_flip_invariants(scale_count: int) -> int:
    """The width of `compute_flip_invariants`' result, for patches of `scale_count` radii."""
    return 33 + 18 * scale_count


def compute_flip_invariants(vectors: Tensor) -> Tensor:
    """Scalars (B, A, `count_flip_invariants`(S)) from `compute_surface_features`' vectors (B, A, 2 + 2 S, 3).

    Each is a magnitude, or a product of two components along one axis, whose signs change together.
    """
    vectors = vectors.permute(2, 3, 0, 1).contiguous()  # so that every step runs along long rows
    positions, box_positions = vectors[:2]
    off_diagonals = vectors[2::2]
    mean_offsets = vectors[3::2]

    variances = positions.square().mean(2, keepdim=True) + _VARIANCE_FLOOR
    standardized = positions * variances.rsqrt()
    squares = standardized.square()
    # For each axis, soft signs that tell the shape's two ends apart: from E[x³], E[x z²] and E[x y²].
    third_moments = (standardized * torch.stack([squares, squares.roll(1, 0), squares.roll(2, 0)])).mean(3)
    skews = (_SKEW_SHARPNESS * third_moments[..., None]).tanh()
    extents = positions.amax(2, keepdim=True) - positions.amin(2, keepdim=True)
    shape_features = torch.cat([skews.abs(), (extents[None] + 0.05).log(), variances[None].log() / 2 + 1])

    signs = (_OCTANT_SHARPNESS * positions).tanh()
    groups = [
        shape_features.expand(-1, -1, -1, positions.shape[2]),
        vectors.abs(),
        3 * mean_offsets * positions,
        off_diagonals * signs.roll(2, 0) * signs.roll(1, 0),
        2 * positions * skews[:1],
        2 * box_positions * skews,
        vectors[2:] * skews[0],
    ]
    return torch.cat(groups).flatten(0, 1).permute(1, 2, 0)
