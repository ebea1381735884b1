"""Training on simulated scans, which `frames` and `invariant` share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tumble.io.scans import RayCastScans
from tumble.methods.method import Method
from tumble.models.classifier import ModelSpec, ShapeClassifier
from tumble.training.classifiers import TrainingTask, train_classifier
from tumble.training.config import TrainingConfig
from tumble.training.trainer import TrainingHistory
from tumble.transforms.base import Transform
from tumble.transforms.corruptions import RandomCorruption, RayCastSubstitution, Scenario, SeverityRange

MIN_STEP_COUNT = 1000  # unless the epochs are configured
_OTHER_UP_PROBABILITY = 0.15
_RAY_CAST_PROBABILITY = 0.6  # a mesh has only a few ray-cast scans, which a network could memorise

_DAMAGED = {
    "one_side": SeverityRange(0.35, 1, 1),
    "cut": SeverityRange(0.3, 0, 0.4),
    "uneven": SeverityRange(0.15, 0, 2),
    "sparse": SeverityRange(0.3, 0, 0.75),
    "plane": SeverityRange(0.15, 0.1, 0.5),
    "jitter": SeverityRange(0.4, 0, 0.02),
    "clutter": SeverityRange(0.3, 0, 0.15),
}
_LIDAR = {
    "scan_lines": SeverityRange(1, 0.03, 0.17),
    "crop": SeverityRange(0.6, 1, 1),
    "cut": SeverityRange(0.4, 0, 0.4),
    "uneven": SeverityRange(0.3, 0, 2),
    "sparse": SeverityRange(0.3, 0, 0.7),
    "plane": SeverityRange(0.08, 0.03, 0.2),
    "jitter": SeverityRange(0.7, 0, 0.008),
    "clutter": SeverityRange(0.2, 0, 0.04),
}
SCENARIOS = (Scenario(0.37, {}), Scenario(0.55, _DAMAGED), Scenario(0.08, _LIDAR))


def count_epochs(config: TrainingConfig, shape_count: int, min_step_count: int) -> int:
    """`config.epochs`, or more if `shape_count` shapes would otherwise give under `min_step_count` steps."""
    return max(config.epochs, math.ceil(min_step_count / math.ceil(shape_count / config.batch_size)))


def add_ray_cast_scans(
    clouds: np.ndarray, transforms: Sequence[Transform], scans: RayCastScans | None, probability: float
) -> tuple[np.ndarray, Sequence[Transform]]:
    """Inputs (n, ...) and transforms in which `scans` replace simulated one-sided views with `probability`.

    Args:
        clouds: (n, N, 3), which `scans.indices` refers to.
        transforms: The first is a `RandomCorruption`.
    """
    if scans is None or not len(scans.indices):
        return clouds, transforms
    corruption, *others = transforms
    assert isinstance(corruption, RandomCorruption)
    substitution = RayCastSubstitution(corruption, scans.points.shape[1], probability)
    return scans.stack_with_clouds(clouds), [substitution, *others]


def compute_sample_weights(labels: np.ndarray, families: np.ndarray) -> np.ndarray:
    """How often to draw each of n shapes, so that near duplicates and common classes take fewer steps.

    A family counts as the square root of its size, and a class as the square root of its families' sum.
    """
    _, family_indices, family_sizes = np.unique(families, return_inverse=True, return_counts=True)
    weights = family_sizes[family_indices] ** -0.5
    return weights * np.bincount(labels, weights)[labels] ** -0.5


def _fit_classifier(
    model: ShapeClassifier, method: Method, task: TrainingTask, min_step_count: int
) -> TrainingHistory:
    assert method.training is not None
    config = replace(
        method.training, epochs=count_epochs(method.training, len(task.train_indices), min_step_count)
    )
    inputs, transforms = add_ray_cast_scans(
        task.cache.points, method.transforms, task.scans, _RAY_CAST_PROBABILITY
    )
    task = replace(task, cache=replace(task.cache, points=inputs))
    weights = compute_sample_weights(
        task.cache.labels[task.train_indices], task.cache.families[task.train_indices]
    )
    return train_classifier(model, task, config, transforms, method.label_smoothing, weights)


def build_scan_method(
    model: ModelSpec,
    settings: Mapping[str, Any],
    epochs: int | None,
    default_epochs: int,
    learning_rate: float,
    label_smoothing: float,
) -> Method:
    """The method that trains `model` on simulated scans.

    Args:
        settings: `seed`, `batch_size` and `up_axis`.
        epochs: As configured. None means `default_epochs`, or enough for `MIN_STEP_COUNT` steps.
    """
    training = TrainingConfig(
        epochs or default_epochs,
        2 * settings["batch_size"],
        learning_rate,
        settings["seed"],
        "muon",
        weight_decay=0.05,
        warm_up=0.1,
    )
    corruption = RandomCorruption(SCENARIOS, settings["up_axis"], _OTHER_UP_PROBABILITY)
    fit = partial(_fit_classifier, min_step_count=0 if epochs else MIN_STEP_COUNT)
    return Method(model, [corruption], training, label_smoothing, fit)
