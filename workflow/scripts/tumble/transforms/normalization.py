"""Centring and scaling of masked clouds: points (B, N, 3) with a boolean mask (B, N) of those that count."""

import torch
from torch import Tensor

from tumble.ops.sort import sort_rows

# The mean over ModelNet40 shapes in the unit sphere, so that lengths keep roughly that meaning.
RMS_RADIUS = 0.58


def resize_clouds(clouds: Tensor, point_count: int) -> Tensor:
    """`point_count` evenly spaced rows of `clouds` (B, N, 3). Rows repeat if N is smaller."""
    indices = torch.arange(point_count, device=clouds.device) * clouds.shape[1] // point_count
    # Each coordinate is contiguous in memory, so that later steps vectorise over the points.
    return clouds.mT.index_select(2, indices).mT


def mask_distinct_points(clouds: Tensor) -> Tensor:
    """A mask (B, N) that is true for one copy of each finite point of `clouds` (B, N, 3)."""
    x, y, z = clouds.double().unbind(2)
    # With irrational weights, distinct float32 points share a float64 key only by rare coincidence.
    keys = x + 0.7548776662466927 * y + 0.5698402909980532 * z
    is_finite = keys.abs() < torch.inf
    keys, order = torch.where(is_finite, keys, torch.inf).sort(1)
    is_first = torch.cat([torch.ones_like(is_finite[:, :1]), keys[:, 1:] != keys[:, :-1]], 1)
    return is_first.scatter(1, order, is_first) & is_finite


def compute_masked_mean(values: Tensor, weights: Tensor) -> Tensor:
    """The mean (B, 1, ...) of `values` (B, N, ...) under a mask or `weights` (B, N); 0 if all are 0."""
    weights = weights.to(values.dtype).reshape(*weights.shape, *[1] * (values.ndim - 2))
    return (values * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True).clamp_min(1e-30)


def compute_masked_quantile(values: Tensor, mask: Tensor, quantile: Tensor | float) -> Tensor:
    """The element (B, 1) of `values` (B, N) at `quantile`, a number or (B, 1), among those in `mask`."""
    ranks = ((mask.sum(1, keepdim=True) - 1).clamp_min(0) * quantile).long()
    return sort_rows(torch.where(mask, values, torch.inf)).gather(1, ranks)


def compute_masked_range(values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The least and the greatest (B, 1, ...) of `values` (B, N, ...) in `mask`, which broadcasts to them."""
    low = torch.where(mask, values, 1e3).amin(1, keepdim=True)
    high = torch.where(mask, values, -1e3).amax(1, keepdim=True)
    return low, high


def normalize_masked_clouds(points: Tensor, mask: Tensor) -> Tensor:
    """`points` (B, N, 3), moved and scaled so that those in `mask` have mean 0 and radius `RMS_RADIUS`."""
    centred = points - compute_masked_mean(points, mask)
    mean_square = compute_masked_mean(centred.square().sum(2), mask)
    return centred * (RMS_RADIUS * mean_square.clamp_min(1e-12).rsqrt())[:, :, None]


def scale_into_unit_sphere(clouds: Tensor) -> Tensor:
    """`clouds` (B, N, 3), centred on their means and with a largest norm of 1, like those of the cache."""
    centred = clouds - clouds.mean(1, keepdim=True)
    # In two steps, or the squares could overflow or vanish.
    centred = centred / centred.abs().amax((1, 2), keepdim=True).clamp_min(1e-37)
    return centred / centred.square().sum(2, keepdim=True).amax(1, keepdim=True).sqrt().clamp_min(1)


def fill_with_repeats(points: Tensor, mask: Tensor) -> Tensor:
    """Clouds (B, N, 3) that cycle through the `points` in `mask` (B, N), in their order."""
    rows = torch.arange(mask.shape[1], device=mask.device).expand_as(mask)
    kept_count = mask.sum(1, keepdim=True)
    ranks = mask.long().cumsum(1)
    # A permutation that moves the kept rows to the front.
    destinations = torch.where(mask, ranks - 1, kept_count + rows - ranks)
    sources = destinations.scatter(1, destinations, rows).gather(1, rows % kept_count.clamp_min(1))
    return points.gather(1, sources[:, :, None].expand_as(points))
