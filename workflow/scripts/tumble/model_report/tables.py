"""The recommended model's results on the test split, and on the validation shapes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tumble.calibration.conformal import compute_prediction_sets
from tumble.evaluation.accuracy import (
    compute_class_mean_accuracy,
    compute_correctness,
    compute_rotated_probabilities,
    count_confusions,
)
from tumble.evaluation.calibration_metrics import compute_expected_calibration_error
from tumble.evaluation.grouped_intervals import compute_grouped_interval
from tumble.io.out_of_fold import OutOfFold
from tumble.io.predictions import Predictions


def _summarize_outcomes(name: str, outcomes: np.ndarray, families: np.ndarray) -> dict[str, float]:
    """The mean of `outcomes` (n,) with its 95% interval; NaN if there are none."""
    values = (np.nan,) * 3
    if len(outcomes):
        values = (float(outcomes.mean()), *compute_grouped_interval(outcomes, families))
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def _count_test_confusions(predictions: Predictions) -> np.ndarray:
    """The confusion matrix (C, C) in shapes: a shape's poses count as one together."""
    predicted = predictions.get_logits("so3").argmax(-1)
    return count_confusions(predicted, predictions.labels, len(predictions.classes)) / len(predicted)


def _divide_counts(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    return numerators / np.where(denominators > 0, denominators, np.nan)


def tabulate_model(
    predictions: Predictions, out_of_fold: OutOfFold, metadata: Mapping[str, Any]
) -> pd.DataFrame:
    """The one row of model.csv.

    Args:
        predictions: Of the model that is fitted on the training split, on rotated test shapes.
        out_of_fold: Its validation results and the shapes' families.
        metadata: The fields of model.pt.
    """
    calibration = metadata["calibration"]
    labels = predictions.labels
    test_families = out_of_fold.families[out_of_fold.is_test]
    probabilities = compute_rotated_probabilities(predictions)
    sets = compute_prediction_sets(probabilities, calibration["threshold"])
    is_covered = sets[:, np.arange(len(labels)), labels]
    is_validation = out_of_fold.is_validation
    is_correct = out_of_fold.probabilities.argmax(1) == out_of_fold.labels
    row = {
        "method": metadata["record"]["run"],
        **_summarize_outcomes("rotated_accuracy", compute_correctness(predictions).mean(0), test_families),
        "class_mean_accuracy": compute_class_mean_accuracy(_count_test_confusions(predictions)),
        **_summarize_outcomes("set_coverage", is_covered.mean(0), test_families),
        "set_size": sets.sum(-1).mean(),
        "coverage_target": calibration["coverage"],
        "set_threshold": calibration["threshold"],
        "calibration_error": compute_expected_calibration_error(probabilities, labels),
        "test_shape_count": len(labels),
        "test_group_count": len(np.unique(test_families)),
        **_summarize_outcomes(
            "validation_accuracy", is_correct[is_validation], out_of_fold.families[is_validation]
        ),
        "validation_shape_count": is_validation.sum(),
        "validation_fold_count": len(np.unique(out_of_fold.folds[is_validation])),
        "fitted_shape_count": out_of_fold.is_fitted.sum(),
        "refit_on_test": str(out_of_fold.is_fitted[out_of_fold.is_test].any()).lower(),
    }
    return pd.DataFrame([row])


def tabulate_classes(predictions: Predictions, out_of_fold: OutOfFold) -> pd.DataFrame:
    """A row for each class. The first three columns of numbers describe the test split."""
    class_count = len(predictions.classes)
    test = _count_test_confusions(predictions)
    is_validation = out_of_fold.is_validation
    predicted = out_of_fold.probabilities[is_validation].argmax(1)
    validation = count_confusions(predicted, out_of_fold.labels[is_validation], class_count)
    train_labels = out_of_fold.labels[~out_of_fold.is_test]
    group_labels = np.unique([train_labels, out_of_fold.families[~out_of_fold.is_test]], axis=1)[0]
    columns = {
        "class_name": predictions.classes,
        "shape_count": np.bincount(predictions.labels, minlength=class_count),
        "recall": _divide_counts(test.diagonal(), test.sum(1)),
        "precision": _divide_counts(test.diagonal(), test.sum(0)),
        "train_shape_count": np.bincount(train_labels, minlength=class_count),
        "train_group_count": np.bincount(group_labels, minlength=class_count),
        "validation_shape_count": validation.sum(1),
        "validation_recall": _divide_counts(validation.diagonal(), validation.sum(1)),
        "validation_precision": _divide_counts(validation.diagonal(), validation.sum(0)),
    }
    return pd.DataFrame(columns)


def tabulate_confusions(predictions: Predictions) -> pd.DataFrame:
    """A row for each non-zero cell of the test split's confusion matrix."""
    counts = _count_test_confusions(predictions)
    true_indices, predicted_indices = np.nonzero(counts)
    columns = {
        "true_class": predictions.classes[true_indices],
        "predicted_class": predictions.classes[predicted_indices],
        "shape_count": counts[true_indices, predicted_indices],
    }
    return pd.DataFrame(columns)
