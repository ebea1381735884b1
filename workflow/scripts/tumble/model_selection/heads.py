"""A member's embeddings, and the class-balanced heads that are fitted and validated on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby, product, starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tumble.io.storage import load_arrays, save_arrays
from tumble.model_selection.folds import Folds
from tumble.model_selection.ridge import LinearHead, fit_ridge_heads

FORMAT_VERSION = 1
_PENALTIES = (1e-2, 1e-3, 3e-4, 1e-4, 3e-5, 3e-6)
# Of a shape's stretched views together. Its clean view weighs 1, as do its simulated scans together.
# Stretching helps where proportions vary within a class, and harms where they define the classes.
_STRETCH_WEIGHTS = (0.0, 1.5)
# A class fitted on n shapes gets the bias _SMALL_CLASS_BIAS / (n + _SMALL_CLASS_OFFSET).
_SMALL_CLASS_BIAS = 1.6
_SMALL_CLASS_OFFSET = 4


class HeadConfig(NamedTuple):
    stretch_weight: float
    penalty: float
    is_trained: bool = False  # true for the encoder's own head, which is not refitted


HEAD_CONFIGS = tuple(starmap(HeadConfig, product(_STRETCH_WEIGHTS, _PENALTIES)))
DEFAULT_HEAD_CONFIG = HeadConfig(0.0, 3e-4)  # where no shape can be validated
TRAINED_HEAD_CONFIG = HeadConfig(0.0, 0.0, is_trained=True)
_TRAINED_HEAD_SCALE = 0.2  # from logits to the range of ridge scores


def list_head_configs(has_trained_head: bool) -> tuple[HeadConfig, ...]:
    """The heads that are compared for one member."""
    return (*HEAD_CONFIGS, TRAINED_HEAD_CONFIG) if has_trained_head else HEAD_CONFIGS


@dataclass(frozen=True)
class MemberEmbeddings:
    """Embeddings of the cache's n shapes, each in a random pose, and then of m augmented views of them."""

    rows: np.ndarray  # (n + m, D) float32
    augmented_shapes: np.ndarray  # (m,) indices into the cache
    is_stretched: np.ndarray  # (m,) false for a simulated scan
    # (k, D) of generic shapes that belong to no class
    background_rows: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))
    # (C, D + 1) the weight and, in the last column, the bias of the head that the encoder was trained with
    trained_head: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))

    @property
    def clean_rows(self) -> np.ndarray:
        return self.rows[: len(self.rows) - len(self.augmented_shapes)]

    def save(self, path: str | Path) -> None:
        save_arrays(path, FORMAT_VERSION, **vars(self))

    @classmethod
    def load(cls, path: str | Path) -> "MemberEmbeddings":
        return cls(**load_arrays(path, FORMAT_VERSION))


def _compute_row_weights(embeddings: MemberEmbeddings, stretch_weight: float) -> np.ndarray:
    """The weight (n + m,) of each of `embeddings.rows`, before the classes are balanced."""
    view_groups = 2 * embeddings.augmented_shapes + embeddings.is_stretched
    view_weights = (
        np.where(embeddings.is_stretched, stretch_weight, 1) / np.bincount(view_groups)[view_groups]
    )
    return np.concatenate([np.ones(len(embeddings.clean_rows)), view_weights])


def compute_class_biases(shape_counts: np.ndarray) -> np.ndarray:
    """What to add to the scores of classes that are fitted on `shape_counts` (C,) shapes.

    Equal class weights are not enough. With more features than shapes, a head fits every shape whatever its
    weight, and new shapes of a small class score low because they are far from its few examples.
    """
    return np.where(shape_counts > 0, _SMALL_CLASS_BIAS / (shape_counts + _SMALL_CLASS_OFFSET), 0)


def fit_heads(
    embeddings: MemberEmbeddings, folds: Folds, is_fitted: np.ndarray, configs: Sequence[HeadConfig]
) -> list[LinearHead]:
    """A head for each of `configs`, on the views of the shapes in `is_fitted` (n,).

    In ridge heads every class has the same total weight, whether it has five shapes or five hundred.
    """
    class_count = len(folds.classes)
    shapes = np.concatenate([np.arange(len(folds.labels)), embeddings.augmented_shapes])
    biases = compute_class_biases(np.bincount(folds.labels[is_fitted], minlength=class_count))
    ridge_configs = [config for config in configs if not config.is_trained]
    ridge_heads = []
    for stretch_weight, group in groupby(ridge_configs, lambda config: config.stretch_weight):
        row_weights = _compute_row_weights(embeddings, stretch_weight)
        is_used = is_fitted[shapes] & (row_weights > 0)
        labels = folds.labels[shapes[is_used]]
        weights = row_weights[is_used] / np.bincount(labels, row_weights[is_used])[labels]
        penalties = [config.penalty for config in group]
        ridge_heads += fit_ridge_heads(embeddings.rows[is_used], labels, weights, class_count, penalties)
    heads = {
        config: LinearHead(head.weight, head.bias + biases)
        for config, head in zip(ridge_configs, ridge_heads, strict=True)
    }
    if TRAINED_HEAD_CONFIG in configs:
        matrix = _TRAINED_HEAD_SCALE * embeddings.trained_head
        heads[TRAINED_HEAD_CONFIG] = LinearHead(matrix[:, :-1], matrix[:, -1])
    return [heads[config] for config in configs]


def score_fold(embeddings: MemberEmbeddings, folds: Folds, fold: int) -> np.ndarray:
    """Scores (H, k, C) of the k shapes in `fold`, by the H `list_head_configs` fitted on the other folds."""
    configs = list_head_configs(embeddings.trained_head.size > 0)
    is_held_out = folds.assignments == fold
    is_fitted = folds.is_train & ~is_held_out
    if not (is_held_out.any() and is_fitted.any()):
        return np.zeros((len(configs), is_held_out.sum(), len(folds.classes)), np.float32)
    held_out_rows = embeddings.clean_rows[is_held_out]
    heads = fit_heads(embeddings, folds, is_fitted, configs)
    return np.array([head.compute_scores(held_out_rows) for head in heads], np.float32)
