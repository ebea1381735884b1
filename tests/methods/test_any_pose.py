import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from solids import KINDS, sample_solids
from tumble.data.cache import PointCache
from tumble.inference.loading import load_classifier
from tumble.methods import frames, instant, invariant
from tumble.methods.method import create_checkpoint, train_method
from tumble.methods.scan_training import compute_sample_weights, count_epochs
from tumble.runtime.device import DeviceContext
from tumble.training.classifiers import TrainingTask
from tumble.training.config import TrainingConfig

ROTATIONS = torch.tensor(Rotation.random(3, np.random.default_rng(0)).as_matrix()).float()
SETTINGS = {"seed": 0, "batch_size": 8, "up_axis": "z", "frames_epochs": 25, "invariant_epochs": 28}


@pytest.fixture(scope="module", params=[frames, instant, invariant], ids=lambda module: module.__name__)
def model(request):
    points, labels = sample_solids(KINDS, 16, seed=0)
    indices = np.arange(len(labels))
    splits = np.full(len(labels), "train")
    cache = PointCache(points, indices.astype(str), labels, splits, np.array(KINDS), 0, indices)
    task = TrainingTask("test", 0, cache, indices, DeviceContext(torch.device("cpu")))
    method = request.param.build_method(SETTINGS)
    trained, history = train_method(method, task)
    checkpoint = create_checkpoint(trained, method, task, history, SETTINGS)
    return load_classifier(checkpoint).requires_grad_(False)


@pytest.fixture(scope="module")
def clouds():
    return torch.tensor(sample_solids(KINDS, 2, seed=1)[0])


def assert_same_probabilities(actual_logits, expected_logits, tolerance=0.02):
    torch.testing.assert_close(actual_logits.softmax(1), expected_logits.softmax(1), atol=tolerance, rtol=0)


def test_pose_units_and_batch_change_no_answer_even_where_pca_is_degenerate(model, clouds):
    expected = model(clouds)
    for rotation, scale in zip(ROTATIONS, [1, 1e-20, 1e20], strict=True):
        assert_same_probabilities(model((clouds @ rotation.T + 3) * scale), expected)
    assert_same_probabilities(model(clouds[4:5]), expected[4:5], 1e-3)


def test_repeats_and_invalid_points_change_no_answer(model, clouds):
    padded = torch.cat([clouds, clouds[:, :50], clouds[:, :7], torch.full((len(clouds), 2, 3), torch.nan)], 1)
    assert_same_probabilities(model(padded), model(clouds), 2e-3)


@pytest.mark.parametrize("distance", [5, 1e4])
def test_a_distant_point_changes_no_answer(model, clouds, distance):
    with_outlier = torch.cat([clouds, torch.full_like(clouds[:, :1], distance)], 1)
    assert_same_probabilities(model(with_outlier), model(clouds))


def test_new_samples_are_recognised_and_mirror_images_stay_distinct(model):
    clouds, labels = sample_solids(KINDS, 10, seed=2)
    is_correct = model(torch.tensor(clouds) @ ROTATIONS[0].T).argmax(1).numpy() == labels
    assert is_correct[labels >= KINDS.index("right")].mean() >= 0.9  # 0.5 if mirror images were confused
    assert is_correct.mean() >= 0.8


def test_degenerate_clouds_give_finite_logits(model):
    line = torch.linspace(0, 1, 40)[:, None] * torch.tensor([1.0, 2.0, 3.0])
    assert model(torch.stack([line, line[:2].repeat(20, 1), torch.zeros(40, 3)])).isfinite().all()


@pytest.mark.parametrize(("shape_count", "expected"), [(200, 250), (64, 1000), (10_000, 60)])
def test_small_data_sets_get_enough_steps(shape_count, expected):
    assert count_epochs(TrainingConfig(60, 64, 0.01, 0), shape_count, 1000) == expected


def test_families_and_classes_count_as_the_roots_of_their_sizes():
    # Class 0 has a family of 9 and a single shape, class 1 has 16 single shapes, and class 2 has none.
    labels = np.repeat([0, 1, 3], [10, 16, 1])
    weights = compute_sample_weights(labels, np.arange(27).clip(min=8) + 100)
    assert np.bincount(labels, weights) == pytest.approx([2, 4, 0, 1])
    assert weights[:9].sum() == pytest.approx(3 * weights[9])
