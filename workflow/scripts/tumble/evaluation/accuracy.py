"""Accuracy, confusion matrices and confidence intervals for mean scores."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax, stdtrit

from tumble.io.predictions import Predictions


class Estimate(NamedTuple):
    """A mean with its standard error and `margin`, the half-width of its 95% confidence interval."""

    mean: float
    standard_error: float
    margin: float


def compute_correctness(predictions: Predictions, regime: str = "so3") -> np.ndarray:
    """Return booleans (repetitions, n): whether each shape is classified correctly under `regime`."""
    return predictions.get_logits(regime).argmax(-1) == predictions.labels


def compute_rotated_probabilities(predictions: Predictions) -> np.ndarray:
    """Return the class probabilities (repetitions, n, C) under uniform rotations."""
    return softmax(predictions.get_logits("so3").astype(np.float64), axis=-1)


def compute_minimum_margin(shape_count: int) -> float:
    """Return the rule-of-three bound: n identical outcomes still admit a rate of 3/n for the other."""
    return 3 / shape_count


def estimate_mean(scores: np.ndarray, is_fraction: bool = True) -> Estimate:
    """Estimate a mean score, with the sampling error of both seeds and shapes.

    Args:
        scores: (seeds, n). A shape's repetitions are not independent, so average them first. For a paired
            comparison, pass the difference of two models' scores.
        is_fraction: Whether the scores are accuracies, whose margin is at least `compute_minimum_margin`.
    """
    mean = float(scores.mean())
    samples = [means for means in (scores.mean(0), scores.mean(1)) if len(means) > 1]
    if not samples:
        return Estimate(mean, np.nan, np.inf)
    sample_sizes = np.array([len(means) for means in samples])
    variances = np.array([means.var(ddof=1) for means in samples]) / sample_sizes
    standard_error = float(np.sqrt(variances.sum()))
    margin = compute_minimum_margin(scores.shape[1]) if is_fraction else 0.0
    if standard_error > 0:
        # Welch-Satterthwaite approximation.
        degrees_of_freedom = standard_error**4 / (variances**2 / (sample_sizes - 1)).sum()
        margin = max(margin, float(stdtrit(degrees_of_freedom, 0.975)) * standard_error)
    return Estimate(mean, standard_error, margin)


def count_confusions(predicted: np.ndarray, labels: np.ndarray, class_count: int) -> np.ndarray:
    """Return the confusion matrix (true, predicted) of class indices `predicted` (..., n), `labels` (n,)."""
    cell_indices = labels.astype(np.int64) * class_count + predicted
    return np.bincount(cell_indices.ravel(), minlength=class_count**2).reshape(class_count, class_count)


def normalize_confusions(counts: np.ndarray) -> np.ndarray:
    """Divide each row of `counts` (C, C) by its sum. The row of a class without test shapes is NaN."""
    with np.errstate(invalid="ignore"):
        return counts / counts.sum(1, keepdims=True)


def compute_class_mean_accuracy(counts: np.ndarray) -> float:
    """Return the mean recall of the classes that have test shapes, from a confusion matrix (C, C)."""
    return float(np.nanmean(normalize_confusions(counts).diagonal()))
