"""Sorting values without their indices."""

import numpy as np
import torch
from torch import Tensor

from tumble.ops.dispatch import is_reference_forced


def sort_rows(values: Tensor) -> Tensor:
    """Each row of `values` (B, N), float32 or float64, in rising order. Not differentiable."""
    if values.is_cpu and not is_reference_forced():
        # NumPy's sort is vectorized, and about ten times as fast as torch's.
        return torch.from_numpy(np.sort(values.detach().numpy(), axis=1))
    return values.detach().sort(1).values
