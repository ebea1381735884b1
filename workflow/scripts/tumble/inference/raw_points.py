"""The resampling and normalisation of `tumble predict` as a torch module, for exported graphs."""

import torch
from torch import Tensor, nn

from tumble.transforms.normalization import fill_with_repeats, scale_into_unit_sphere


class CloudPreprocessor(nn.Module):
    """Raw points (B, N, 3) to a model's input. Rows that aren't finite are ignored.

    Args:
        point_count: The number of points to draw from each cloud. None keeps all N.
        keeps_size: Whether clouds are only centred, and not also scaled into the unit sphere.
    """

    strata: Tensor
    offsets: Tensor

    def __init__(self, point_count: int | None, keeps_size: bool) -> None:
        super().__init__()
        self.point_count = point_count
        self.keeps_size = keeps_size
        generator = torch.Generator().manual_seed(0)
        self.register_buffer("strata", torch.randperm(point_count or 0, generator=generator))
        self.register_buffer("offsets", torch.randint(2**30, (point_count or 0,), generator=generator))

    def _select_rows(self, row_counts: Tensor, point_count: int) -> Tensor:
        """One random row from each of `point_count` equal ranges below `row_counts` (B, 1), in random order.

        Evenly spaced rows could all fall in one column of a depth image.
        """
        starts = self.strata * row_counts // point_count
        ends = (self.strata + 1) * row_counts // point_count
        return starts + self.offsets % (ends - starts).clamp_min(1)

    def forward(self, clouds: Tensor) -> Tensor:
        is_finite = clouds.abs().sum(2) < torch.inf
        points = fill_with_repeats(clouds, is_finite).double()
        if self.point_count is not None:
            rows = self._select_rows(is_finite.sum(1, keepdim=True), self.point_count)
            points = points.gather(1, rows[:, :, None].expand(-1, -1, 3))
        if self.keeps_size:
            return (points - points.mean(1, keepdim=True)).float()
        return scale_into_unit_sphere(points).float()
