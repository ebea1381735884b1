"""The validation split, on which every choice is made that the test split must not see."""

from collections import Counter

import numpy as np

from tumble.data.stratification import select_families
from tumble.errors import TumbleError

# Of a class's held-out shapes. A larger family is held out only where the smaller ones don't suffice:
# it would dominate the validation, and training would miss a common form of the class.
_MAX_FAMILY_FRACTION = 0.2


def compute_default_fraction(shape_count: int) -> float:
    """A tenth, but down to a twentieth where that still gives 500 shapes, which are enough to calibrate."""
    return float(np.clip(500 / shape_count, 0.05, 0.1))


def split_holdout(
    labels: np.ndarray, fraction: float | None, seed: int, families: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Hold out about `fraction` of each class, but never all of it.

    Args:
        labels: (n,) class indices.
        fraction: The fraction to hold out. None means `compute_default_fraction`.
        seed: The seed of the draw.
        families: (n,) equal for shapes that stay on one side; by default each shape is on its own.

    Returns:
        The training indices and the validation indices, both into `labels`.
    """
    if fraction is None:
        fraction = compute_default_fraction(len(labels))
    families = np.arange(len(labels)) if families is None else families
    rng = np.random.default_rng(seed)
    class_sizes = Counter(labels.tolist())
    order = np.concatenate(
        [rng.permutation(np.flatnonzero(labels == label)) for label in sorted(class_sizes)]
    )
    labels_by_family: dict[int, list[int]] = {}
    for family, label in zip(families[order].tolist(), labels[order].tolist(), strict=True):
        labels_by_family.setdefault(family, []).append(label)
    target_counts = {label: max(1, round(fraction * size)) for label, size in class_sizes.items()}
    class_counts = {family: Counter(family_labels) for family, family_labels in labels_by_family.items()}

    def is_large(family: int) -> bool:
        counts = class_counts[family].items()
        return any(count > max(1, _MAX_FAMILY_FRACTION * target_counts[label]) for label, count in counts)

    candidates = sorted(class_counts, key=is_large)
    selected = select_families([class_counts[family] for family in candidates], target_counts, class_sizes)
    is_validation = np.isin(families, np.array(candidates)[selected])
    if not is_validation.any():
        raise TumbleError(
            "No training shape can be held out for validation: give some class two different, ungrouped ones."
        )
    return np.flatnonzero(~is_validation), np.flatnonzero(is_validation)
