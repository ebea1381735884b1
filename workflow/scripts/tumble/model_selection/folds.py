"""Grouped, stratified folds of the training split."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tumble.data.cache import PointCache
from tumble.data.holdout import split_holdout
from tumble.io.storage import load_arrays, save_arrays
from tumble.model_selection.members import FOLD_COUNT, HOLDOUT_FOLD

FORMAT_VERSION = 1
TEST_FOLD = -1


@dataclass(frozen=True)
class Folds:
    """The cache's n shapes, without their points, and the fold that holds each one out."""

    assignments: np.ndarray  # (n,) from 0 to FOLD_COUNT - 1, or TEST_FOLD
    ids: np.ndarray  # (n,)
    labels: np.ndarray  # (n,) indices into `classes`
    families: np.ndarray  # (n,)
    scales: np.ndarray  # (n,)
    classes: np.ndarray  # (C,)
    is_large: bool  # whether HOLDOUT_FOLD is the holdout of a trained encoder

    @property
    def is_train(self) -> np.ndarray:
        return self.assignments != TEST_FOLD

    def mask_known_classes(self) -> np.ndarray:
        """Whether each shape's class (n,) has training shapes outside the shape's fold."""
        is_known = np.zeros(len(self.labels), bool)
        for fold in np.unique(self.assignments):
            is_held_out = self.assignments == fold
            is_known[is_held_out] = np.isin(
                self.labels[is_held_out], self.labels[self.is_train & ~is_held_out]
            )
        return is_known

    def save(self, path: str | Path) -> None:
        save_arrays(path, FORMAT_VERSION, **vars(self))

    @classmethod
    def load(cls, path: str | Path) -> "Folds":
        arrays = load_arrays(path, FORMAT_VERSION)
        return cls(is_large=bool(arrays.pop("is_large")), **arrays)


def assign_folds(labels: np.ndarray, families: np.ndarray, fold_count: int, seed: int) -> np.ndarray:
    """A fold (n,) for each shape, equal within each of `families` (n,), with each class spread evenly.

    Unlike scikit-learn's StratifiedGroupKFold, it accepts classes of any size, and spreads even a class of
    two families over two folds, so that both can be validated.
    """
    family_indices = np.unique(families, return_inverse=True)[1]
    sizes = np.bincount(family_indices)
    members = np.split(np.argsort(family_indices, kind="stable"), sizes.cumsum()[:-1])
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    class_weights = 1 / np.maximum(np.bincount(labels), 1) ** 2
    counts = np.zeros((fold_count, len(class_weights)))
    assignments = np.empty(len(labels), np.int64)
    for family in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        family_labels = labels[members[family]]
        # The least increase in the squared class fractions; among equals, the smallest fold.
        crowding = counts[:, family_labels] @ class_weights[family_labels]
        fold = np.lexsort((counts.sum(1), crowding))[0]
        np.add.at(counts[fold], family_labels, 1)
        assignments[members[family]] = fold
    return assignments


def split_folds(
    cache: PointCache, seed: int, large_data_shapes: int, holdout_fraction: float | None
) -> Folds:
    """The folds of `cache`.

    From `large_data_shapes` training shapes, `HOLDOUT_FOLD` is the `holdout_fraction` that the rule `train`
    holds out with this `seed`, and the other folds divide the rest.
    """
    cache.require_labels()
    assignments = np.full(len(cache.labels), TEST_FOLD)
    indices = cache.get_indices("train")
    fold_numbers = np.arange(FOLD_COUNT)
    is_large = len(indices) >= large_data_shapes
    if is_large:
        train_positions, holdout_positions = split_holdout(
            cache.labels[indices], holdout_fraction, seed, cache.families[indices]
        )
        assignments[indices[holdout_positions]] = HOLDOUT_FOLD
        indices = indices[train_positions]
        fold_numbers = fold_numbers[fold_numbers != HOLDOUT_FOLD]
    positions = assign_folds(cache.labels[indices], cache.families[indices], len(fold_numbers), seed)
    assignments[indices] = fold_numbers[positions]
    return Folds(assignments, cache.ids, cache.labels, cache.families, cache.scales, cache.classes, is_large)
