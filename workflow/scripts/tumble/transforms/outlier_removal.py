"""Masks that leave out the points that don't belong to a shape. None depends on pose or units."""

import torch
from torch import Tensor

from tumble.ops.ball_moments import compute_ball_moments
from tumble.ops.sort import sort_rows
from tumble.transforms.normalization import RMS_RADIUS, compute_masked_mean, compute_masked_quantile

_CENTRE_ITERATIONS = 4
_GAP_RATIO = 1.75
_MAX_DISTANT_FRACTION = 0.2
_DENSITY_RADIUS = 0.2  # for `_REFERENCE_POINT_COUNT` points; it grows as points get fewer
_REFERENCE_POINT_COUNT = 1024
_MIN_RELATIVE_DENSITY = 0.2
_MIN_WIRE_DENSITY = 1.2  # above 1, which a single neighbour can't reach
_MIN_WIRE_LINEARITY = 0.95


def remove_distant_points(clouds: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Drop the outermost points, up to a fifth of them, if an empty shell separates them from the rest.

    Args:
        clouds: (B, N, 3), in any units.
        mask: (B, N), the points to consider.

    Returns:
        Float32 points (B, N, 3) around a robust centre, with a median radius of `RMS_RADIUS`, and the
        new mask. Points outside the mask are at the origin.
    """
    # Float64, since the squares of float32 coordinates may overflow or vanish.
    points = torch.where(mask[:, :, None], clouds, 0).double()
    points = points - compute_masked_mean(points, mask)
    points = points / points.abs().amax((1, 2), keepdim=True).clamp_min(1e-37)
    for _ in range(_CENTRE_ITERATIONS):
        squares = points.square().sum(2) + 1e-30
        typical_square = compute_masked_mean(squares.log(), mask).exp()
        points = points - compute_masked_mean(points, mask / (squares + typical_square))
    radii = points.square().sum(2).sqrt()
    sorted_radii = sort_rows(torch.where(mask, radii, torch.inf))
    point_count = mask.sum(1, keepdim=True)
    ranks = torch.arange(1, mask.shape[1], device=mask.device)
    precedes_gap = sorted_radii[:, 1:] > _GAP_RATIO * sorted_radii[:, :-1]
    precedes_gap = precedes_gap & (ranks >= (1 - _MAX_DISTANT_FRACTION) * point_count)
    mask = mask & (radii <= torch.where(precedes_gap, sorted_radii[:, :-1], torch.inf).amin(1, keepdim=True))
    median_radius = sorted_radii.gather(1, point_count // 2).clamp_min(1e-30)
    points = torch.where(mask[:, :, None], points * (RMS_RADIUS / median_radius)[:, :, None], 0)
    return points.float(), mask


def remove_sparse_points(points: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Drop the points with under a fifth of the median density, unless their neighbours form a line.

    Args:
        points: (B, N, 3), with a typical radius of `RMS_RADIUS`.
        mask: (B, N), the points to consider.

    Returns:
        The new mask, and each point's density (B, N): the weighted count of its neighbours.
    """
    weights = mask.float()
    scaled = points * (weights.sum(1) / _REFERENCE_POINT_COUNT).sqrt()[:, None, None]
    mass, _, covariance = compute_ball_moments(scaled, scaled, weights, _DENSITY_RADIUS)
    density = (mass - 1).clamp_min(0)
    diagonal, off_diagonal = covariance[:3], covariance[3:]
    square_norm = (diagonal.square() + 2 * off_diagonal.square()).sum(0)
    is_wire = (density > _MIN_WIRE_DENSITY) & (square_norm > _MIN_WIRE_LINEARITY * diagonal.sum(0).square())
    is_dense = density >= _MIN_RELATIVE_DENSITY * compute_masked_quantile(density, mask, 0.5)
    return mask & (is_dense | is_wire), density
