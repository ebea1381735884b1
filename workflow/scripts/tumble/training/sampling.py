"""Which samples an epoch has, and how it is divided into batches."""

from itertools import pairwise

import numpy as np


def resample_systematically(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """n indices into `weights` (n,). Each occurs its expected number of times, rounded up or down."""
    order = rng.permutation(len(weights))
    bounds = weights[order].cumsum() * (len(weights) / weights.sum())
    return order[np.searchsorted(bounds[:-1], np.arange(len(weights)) + rng.random(), side="right")]


def compute_batch_slices(sample_count: int, batch_size: int) -> list[slice]:
    """A last batch of one sample, on which BatchNorm is undefined, joins the batch before it."""
    bounds = [*range(0, max(sample_count - 1, 1), batch_size), sample_count]
    return [slice(start, stop) for start, stop in pairwise(bounds)]
