from contextlib import nullcontext

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from solids import sample_solids
from tumble.evaluation.conditions import SEVERITY_SCALES
from tumble.methods.scan_training import SCENARIOS
from tumble.models.encoders.frames import FramesEncoder
from tumble.models.encoders.instant import InstantEncoder
from tumble.models.encoders.invariant import InvariantEncoder
from tumble.ops.dispatch import use_backend
from tumble.transforms.corruptions import (
    CORRUPTIONS,
    RandomCorruption,
    RayCastSubstitution,
    Scenario,
    SeverityRange,
    build_fixed_corruption,
    iterate_corrupted_batches,
)

SPHERE_RADIUS = 0.5  # for about the surface area of a typical shape in the unit sphere
SPHERES = SPHERE_RADIUS * sample_solids(["sphere"], 4, seed=0, point_count=1024)[0]
CPU = torch.device("cpu")


def corrupt_spheres(name, severity, up_axis="z", seed=0):
    """The distinct points of each of `SPHERES` under the corruption."""
    (batch,) = iterate_corrupted_batches(SPHERES, build_fixed_corruption(name, severity, up_axis), seed, CPU)
    return [np.unique(cloud, axis=0) for cloud in batch.numpy()]


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_severity_0_changes_nothing_also_where_no_cloud_is_skipped(name):
    points = torch.tensor(SPHERES)
    mask = torch.arange(1024).expand(4, -1) < 900
    corruption = CORRUPTIONS[name]
    up = [torch.tensor([0.0, 0, 1]).expand(4, 1, 3)] if corruption.uses_up_direction else []
    new_points, new_mask = corruption.function(points, mask, torch.zeros(4, 1), *up)
    assert torch.equal(new_points, points)
    assert torch.equal(new_mask, mask)


@pytest.mark.parametrize("name", ["sparse", "cut", "holes", "clutter", "blobs", "plane"])
def test_the_severity_is_the_fraction_of_points_that_is_lost(name):
    for original, cloud in zip(SPHERES, corrupt_spheres(name, 0.25), strict=True):
        assert (KDTree(cloud).query(original)[0] == 0).sum() == pytest.approx(768, abs=1)


@pytest.mark.parametrize("name", ["one_side", "scan_lines"])
def test_a_view_of_a_sphere_is_a_cap_on_its_surface(name):
    for cloud in corrupt_spheres(name, 1 if name == "one_side" else 0.08):
        direction = cloud.mean(0) / np.linalg.norm(cloud.mean(0))
        assert len(cloud) > 80
        assert np.quantile(cloud @ direction, 0.05) > -0.1
        assert np.quantile(np.abs(np.linalg.norm(cloud, axis=1) - SPHERE_RADIUS), 0.95) < 0.06


def test_a_one_sided_view_hides_points_of_a_small_cloud_too():
    (batch,) = iterate_corrupted_batches(SPHERES[:, :128], build_fixed_corruption("one_side", 1), 0, CPU)
    assert all(40 < len(cloud.unique(dim=0)) < 95 for cloud in batch)


@pytest.mark.parametrize("up_axis", ["y", "z"])
def test_a_plane_lies_under_the_shape(up_axis):
    axis = "xyz".index(up_axis)
    for original, cloud in zip(SPHERES, corrupt_spheres("plane", 0.25, up_axis), strict=True):
        added = cloud[KDTree(original).query(cloud)[0] > 0]
        np.testing.assert_allclose(added[:, axis], original[:, axis].min(), atol=1e-5)


def test_the_seed_decides_the_result():
    first, again, other = (corrupt_spheres("scan_lines", 0.1, seed=seed)[0] for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_report_marks_exactly_the_kinds_that_training_lacks():
    assert set(SEVERITY_SCALES) == set(CORRUPTIONS)
    trained = {name for name, scale in SEVERITY_SCALES.items() if scale.is_in_training}
    assert trained == set(RandomCorruption(SCENARIOS).names)


def test_ray_cast_scans_replace_only_simulated_views():
    views = np.random.default_rng(0).normal(size=(40, 3, 32, 3)) + 100 * np.arange(3)[:, None, None]
    corruption = RandomCorruption([Scenario(1, {}), Scenario(1, {"one_side": SeverityRange(1, 1, 1)})])
    (batch,) = iterate_corrupted_batches(views, RayCastSubstitution(corruption, 2, 1), 0, CPU)
    view_indices = (batch.mean((1, 2)) / 100).round().long().numpy()
    is_one_sided = corruption.draw_parameters(40, np.random.default_rng(0))[0][:, 0] > 0
    assert np.array_equal(view_indices > 0, is_one_sided)
    assert set(view_indices) == {0, 1, 2}
    np.testing.assert_allclose(batch.mean(1), views[np.arange(40), view_indices].mean(1), atol=1e-3)


class ForbidUploads(torch.overrides.TorchFunctionMode):
    """Raises where a GPU would copy values from the host, which a CUDA graph can't capture."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        assert function not in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor)
        if function is torch.Tensor.__getitem__:
            indices = arguments[1] if isinstance(arguments[1], tuple) else [arguments[1]]
            assert not any(isinstance(index, list | np.ndarray) for index in indices)
        return function(*arguments, **keywords or {})


@pytest.mark.parametrize("encoder_class", [FramesEncoder, InstantEncoder, InvariantEncoder])
def test_corruptions_and_encoders_read_nothing_back_from_the_device(encoder_class, monkeypatch):
    """Meta tensors hold no values: a copy to the host, a branch on a value or a CPU operand raises."""
    transform = RandomCorruption([Scenario(1, dict.fromkeys(CORRUPTIONS, SeverityRange(1, 0.1, 0.2)))])
    parameters = [
        torch.tensor(p).float().to("meta") for p in transform.draw_parameters(2, np.random.default_rng(0))
    ]
    monkeypatch.setattr(torch, "autocast", lambda *args, **kwargs: nullcontext())  # it rejects "meta"
    encoder = encoder_class().to("meta")
    with use_backend("reference"), ForbidUploads():
        clouds = transform.apply(torch.empty(2, 64, 3, device="meta"), *parameters)
        for is_training in (True, False):
            assert encoder.train(is_training)(clouds).shape == (2, encoder.embedding_width)
