"""Choosing the members, their heads' settings and their factors on held-out scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from tumble.evaluation.grouped_intervals import compute_grouped_standard_error
from tumble.io.csv import write_csv
from tumble.model_selection.folds import Folds
from tumble.model_selection.fusion import compute_losses, fit_member_factors
from tumble.model_selection.heads import DEFAULT_HEAD_CONFIG, HEAD_CONFIGS, HeadConfig, list_head_configs
from tumble.model_selection.members import HOLDOUT_FOLD, SIZE, TRAINED, list_member_folds


@dataclass(frozen=True)
class Candidate:
    """A combination of members, with its results on the k validation shapes."""

    factors: dict[str, float]  # of each member's scores in the logits
    losses: np.ndarray  # (k,) cross-entropy
    is_correct: np.ndarray  # (k,)

    @property
    def name(self) -> str:
        return "+".join(self.factors)


@dataclass(frozen=True)
class Selection:
    candidates: list[Candidate]  # cheapest first
    selected: Candidate
    head_configs: dict[str, HeadConfig]  # by member
    is_validation: np.ndarray  # (n,) the shapes that the candidates are compared on
    logits: np.ndarray  # (n, C) out of fold; 0 for test shapes


def _gather_scores(member: str, fold_scores: Sequence[np.ndarray], folds: Folds) -> np.ndarray:
    """Scores (H, n, C) of all shapes by each head; 0 for those that `member` was not validated on."""
    scores = np.zeros((len(fold_scores[0]), len(folds.labels), len(folds.classes)), np.float32)
    for fold, values in zip(list_member_folds(member), fold_scores, strict=True):
        scores[:, folds.assignments == fold] = values
    return scores


def _evaluate_candidate(scores: Mapping[str, np.ndarray], labels: np.ndarray) -> Candidate:
    stacked = np.stack(list(scores.values()))
    factors = fit_member_factors(stacked, labels)
    logits = np.tensordot(factors, stacked, 1)
    named_factors = dict(zip(scores, factors.tolist(), strict=True))
    return Candidate(named_factors, compute_losses(logits, labels), logits.argmax(1) == labels)


def _select_config_index(member: str, scores: np.ndarray, labels: np.ndarray) -> int:
    if not len(labels):
        return HEAD_CONFIGS.index(DEFAULT_HEAD_CONFIG)
    return int(np.argmin([_evaluate_candidate({member: values}, labels).losses.sum() for values in scores]))


def list_combinations(members: Sequence[str]) -> list[list[str]]:
    """The candidates' members: fewer first, then in the order of `members`. `SIZE` is in all or none."""
    optional = [member for member in members if member != SIZE]
    required = [member for member in members if member == SIZE]
    counts = range(1, len(optional) + 1)
    return [[*subset, *required] for count in counts for subset in combinations(optional, count)]


def select_candidate(candidates: Sequence[Candidate], families: np.ndarray) -> Candidate:
    """The first of `candidates` whose mean loss is within one standard error of the lowest.

    The standard error is that of the paired difference, with `families` (k,) as the independent units.
    Each member adds 1 to the total loss, as in Akaike's criterion, for the factor fitted on these shapes.
    """
    if not len(families):
        return candidates[0]
    losses = [candidate.losses + len(candidate.factors) / len(families) for candidate in candidates]
    lowest_losses = min(losses, key=np.sum)
    differences = [values - lowest_losses for values in losses]
    return next(
        candidate
        for candidate, values in zip(candidates, differences, strict=True)
        if values.mean() <= compute_grouped_standard_error(values, families)
    )


def select_model(fold_scores: Mapping[str, Sequence[np.ndarray]], folds: Folds) -> Selection:
    """Compare all combinations of the members.

    Args:
        fold_scores: For each member, cheapest first, `score_fold`'s result on each of `list_member_folds`.
        folds: The folds. With `TRAINED` among the members, candidates are compared on the holdout alone.
    """
    can_validate = folds.is_train & folds.mask_known_classes()
    is_holdout = folds.assignments == HOLDOUT_FOLD
    is_validation = can_validate & is_holdout if TRAINED in fold_scores else can_validate
    scores = {}
    head_configs = {}
    for member, member_scores in fold_scores.items():
        all_scores = _gather_scores(member, member_scores, folds)
        is_used = is_validation if member == TRAINED else can_validate
        index = _select_config_index(member, all_scores[:, is_used], folds.labels[is_used])
        scores[member] = all_scores[index]
        head_configs[member] = list_head_configs(member == TRAINED)[index]

    labels = folds.labels[is_validation]
    families = folds.families[is_validation]
    candidates = [
        _evaluate_candidate({member: scores[member][is_validation] for member in members}, labels)
        for members in list_combinations(list(scores))
    ]
    selected = select_candidate(candidates, families)

    def compute_logits(candidate: Candidate) -> np.ndarray:
        return np.sum([factor * scores[member] for member, factor in candidate.factors.items()], axis=0)

    logits = compute_logits(selected)
    if TRAINED in selected.factors:
        # The trained encoder has seen the other folds, so their logits come from the frozen members.
        frozen = select_candidate([item for item in candidates if TRAINED not in item.factors], families)
        logits = np.where(is_holdout[:, None], logits, compute_logits(frozen))
    return Selection(candidates, selected, head_configs, is_validation, logits)


def write_candidates(path: str | Path, selection: Selection) -> None:
    """Write model_candidates.csv. Without validation shapes, its figures are empty."""
    rows = []
    for candidate in selection.candidates:
        figures = [
            values.mean() if len(values) else None for values in (candidate.is_correct, candidate.losses)
        ]
        rows.append([candidate.name, *figures, str(candidate is selection.selected).lower()])
    write_csv(path, ["method", "validation_accuracy", "validation_loss", "selected"], rows)
