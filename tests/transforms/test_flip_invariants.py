import pytest
import torch

from solids import sample_solids
from tumble.transforms.flip_invariants import compute_flip_invariants, count_flip_invariants
from tumble.transforms.frames import FLIPS
from tumble.transforms.surface_patches import compute_surface_features


def compute_invariants(points, radii):
    mask = torch.ones(points.shape[:2], dtype=torch.bool)
    anchor_indices = torch.arange(50).expand(len(points), -1)
    return compute_flip_invariants(compute_surface_features(points, mask, anchor_indices, radii)[1])


@pytest.mark.parametrize("radii", [(0.3,), (0.2, 0.4, 0.8)])
def test_no_flip_of_a_cloud_changes_them(radii):
    points = torch.tensor(sample_solids(["cube", "right"], 2, seed=0)[0])
    expected = compute_invariants(points, radii)
    assert expected.shape == (4, 50, count_flip_invariants(len(radii)))
    assert expected.flatten(0, 1).std(0).min() > 1e-3
    for flip in torch.tensor(FLIPS[1:]):
        torch.testing.assert_close(compute_invariants(points * flip, radii), expected, atol=2e-3, rtol=0)
