"""The views of each shape that a member embeds."""

import numpy as np
import pytest
import torch

from solids import sample_solids
from tumble.data.cache import PointCache
from tumble.io.scans import RayCastScans
from tumble.model_selection.embedding import embed_member
from tumble.model_selection.embedding_store import EmbeddingStore
from tumble.runtime.device import DeviceContext

POINT_COUNT = 64
SCANNED_INDICES = np.array([1, 4, 5, 8, 9, 11])


@pytest.fixture(scope="module")
def cache():
    clouds, labels = sample_solids(["cube", "square"], 6, 0, POINT_COUNT)
    indices = np.arange(len(clouds))
    splits = np.full(len(clouds), "train")
    return PointCache(clouds, indices.astype(str), labels, splits, np.array(["cube", "square"]), 0, indices)


def create_scans(seed):
    """Two scans of each scanned shape, all of them straight wires."""
    lengths = np.random.default_rng(seed).uniform(-1, 1, (len(SCANNED_INDICES), 2, POINT_COUNT, 1))
    return RayCastScans(SCANNED_INDICES, (lengths * [1, 0, 0]).astype(np.float16))


def test_selected_scans_follow_their_shapes(cache):
    scans = create_scans(0)
    indices = np.array([9, 0, 1, 9])
    actual = scans.select_shapes(indices).stack_with_clouds(cache.points[indices])
    np.testing.assert_array_equal(actual, scans.stack_with_clouds(cache.points)[indices])


def test_new_scans_change_only_the_scan_views_of_their_shapes(cache):
    device_context = DeviceContext(torch.device("cpu"))
    store = EmbeddingStore()
    _, without_scans = embed_member("instant", cache, 0, device_context, store=store)
    _, with_scans = embed_member("instant", cache, 0, device_context, store=store, scans=create_scans(0))
    is_scan_view = np.isin(with_scans.augmented_shapes, SCANNED_INDICES) & ~with_scans.is_stretched
    is_changed = (with_scans.rows != without_scans.rows).any(1)
    assert is_changed.tolist() == [False] * len(cache.points) + is_scan_view.tolist()

    # With the same random draws, only the scans' content can make a difference.
    first, second = (
        embed_member("instant", cache, 0, device_context, scans=create_scans(s))[1] for s in (0, 1)
    )
    is_changed = (first.rows != second.rows).any(1)[len(cache.points) :]
    assert is_changed.any()
    assert not (is_changed & ~is_scan_view).any()
