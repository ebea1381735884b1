"""Heads, their combination and their calibration, on embeddings that are drawn around class centres."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import Ridge

from tumble.calibration.conformal import compute_prediction_sets, compute_set_threshold
from tumble.model_selection.assembly import fit_selected_head
from tumble.model_selection.folds import TEST_FOLD, Folds, assign_folds
from tumble.model_selection.fusion import fit_member_factors
from tumble.model_selection.heads import DEFAULT_HEAD_CONFIG, MemberEmbeddings, fit_heads, score_fold
from tumble.model_selection.members import HOLDOUT_FOLD, list_member_folds
from tumble.model_selection.ridge import fit_ridge_heads
from tumble.model_selection.selection import list_combinations, select_model


def create_folds(train_counts, test_count=200):
    class_indices = np.arange(len(train_counts))
    train_labels = np.repeat(class_indices, train_counts)
    labels = np.concatenate([train_labels, np.repeat(class_indices, test_count)])
    shapes = np.arange(len(labels))
    assignments = np.full(len(labels), TEST_FOLD)
    assignments[: len(train_labels)] = assign_folds(train_labels, shapes[: len(train_labels)], 5, 0)
    return Folds(assignments, shapes.astype(str), labels, shapes, np.ones(len(labels)), class_indices, False)


def draw_embeddings(labels, separation, seed, width=20):
    rng = np.random.default_rng(seed)
    centres = np.linalg.qr(rng.normal(size=(width, labels.max() + 1)))[0].T
    rows = separation * centres[labels] + rng.normal(size=(len(labels), width))
    return MemberEmbeddings(rows.astype(np.float32), np.empty(0, int), np.empty(0, bool))


def run_selection(embeddings, folds):
    fold_scores = {
        member: [score_fold(values, folds, fold) for fold in list_member_folds(member)]
        for member, values in embeddings.items()
    }
    return select_model(fold_scores, folds)


@pytest.mark.parametrize("row_count", [15, 2500])  # the dual form; the primal form, in two blocks
def test_ridge_heads_match_scikit_learn(row_count):
    rng = np.random.default_rng(0)
    labels = np.arange(row_count) % 3
    rows = 5 + 7 * draw_embeddings(labels, 2, 0).rows
    weights = rng.uniform(0.1, 1, row_count)
    variances = np.cov(rows.T, aweights=weights, ddof=0).diagonal()
    scales = np.sqrt(rows.shape[1] * (variances + 0.1 * variances.mean()))
    queries = rng.normal(5, 7, (10, rows.shape[1]))
    penalties = [1e-2, 1e-5]
    for head, penalty in zip(fit_ridge_heads(rows, labels, weights, 3, penalties), penalties, strict=True):
        expected = Ridge(penalty).fit(rows / scales, np.eye(3)[labels], weights / weights.sum())
        np.testing.assert_allclose(
            head.compute_scores(queries), expected.predict(queries / scales), atol=2e-3
        )


def test_fitted_factors_recover_those_that_generated_the_labels():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2, 5000, 4))
    labels = (2 * scores[0] + 0.5 * scores[1] + rng.gumbel(size=(5000, 4))).argmax(1)
    np.testing.assert_allclose(fit_member_factors(scores, labels), [2, 0.5], atol=0.1)


def test_factors_stay_finite_without_errors():
    labels = np.arange(20) % 2
    (factor,) = fit_member_factors(np.eye(2)[labels][None], labels)
    assert 0.9 < softmax([factor, 0])[0] < 0.99


def test_a_class_of_five_shapes_is_recalled_beside_large_classes(monkeypatch):
    folds = create_folds([40, 40, 40, 5])
    embeddings = draw_embeddings(folds.labels, 7.5, 0, width=1000)
    (head,) = fit_heads(embeddings, folds, folds.is_train, [DEFAULT_HEAD_CONFIG])
    is_correct = head.compute_scores(embeddings.rows).argmax(1) == folds.labels
    is_small = folds.labels == 3
    assert is_correct[~folds.is_train & is_small].mean() > 0.7
    assert is_correct[~folds.is_train & ~is_small].mean() > 0.95

    monkeypatch.setattr("tumble.model_selection.heads.compute_class_biases", np.zeros_like)
    (head,) = fit_heads(embeddings, folds, folds.is_train, [DEFAULT_HEAD_CONFIG])
    assert (head.compute_scores(embeddings.rows[~folds.is_train & is_small]).argmax(1) == 3).mean() < 0.5


def test_a_fold_is_scored_without_its_own_views_or_the_test_shapes():
    folds = create_folds([15, 15], test_count=5)
    shapes = np.tile(np.arange(40), 3)
    rows = draw_embeddings(folds.labels[shapes], 2, 0).rows
    embeddings = MemberEmbeddings(rows, shapes[40:], np.arange(80) >= 40)
    is_unused = np.isin(folds.assignments, [1, TEST_FOLD])
    changed_rows = rows.copy()
    changed_rows[40:][is_unused[shapes[40:]]] += 100
    changed_folds = replace(folds, labels=np.where(is_unused, 1 - folds.labels, folds.labels))
    np.testing.assert_array_equal(
        score_fold(replace(embeddings, rows=changed_rows), changed_folds, 1), score_fold(embeddings, folds, 1)
    )


@pytest.mark.parametrize("keeps_class", [True, False])
def test_stretched_views_are_used_only_if_they_validate(keeps_class):
    folds = create_folds([15, 15, 15], test_count=0)
    shapes = np.tile(np.arange(45), 5)
    labels = folds.labels[shapes]
    if not keeps_class:
        labels[45:] = (labels[45:] + 1) % 3
    embeddings = MemberEmbeddings(draw_embeddings(labels, 2.5, 0).rows, shapes[45:], np.ones(180, bool))
    config = run_selection({"instant": embeddings}, folds).head_configs["instant"]
    assert (config.stretch_weight > 0) == keeps_class


@pytest.mark.parametrize(
    ("separations", "expected"),
    [((3, 0), "instant"), ((0, 3), "pretrained"), ((2, 2), "instant+pretrained")],
)
def test_the_cheapest_candidate_within_noise_of_the_best_is_selected(separations, expected):
    folds = create_folds([60, 60, 60], test_count=0)
    embeddings = {
        member: draw_embeddings(folds.labels, separations[index], index)
        for index, member in enumerate(["instant", "pretrained"])
    }
    assert run_selection(embeddings, folds).selected.name == expected


def test_every_candidate_has_the_size_member():
    assert list_combinations(["instant", "invariant", "size"]) == [
        ["instant", "size"],
        ["invariant", "size"],
        ["instant", "invariant", "size"],
    ]


def test_a_trained_encoder_is_validated_only_on_shapes_that_it_has_not_seen():
    folds = create_folds([100, 100], test_count=0)
    is_holdout = folds.assignments == HOLDOUT_FOLD
    memorized = draw_embeddings(folds.labels, 0, 1)
    memorized.rows[~is_holdout] = draw_embeddings(folds.labels, 10, 1).rows[~is_holdout]
    selection = run_selection({"instant": draw_embeddings(folds.labels, 2, 0), "invariant": memorized}, folds)
    assert selection.is_validation.tolist() == is_holdout.tolist()
    assert selection.selected.name == "instant"


@pytest.mark.parametrize("is_informative", [True, False])
def test_the_trained_head_is_kept_only_where_it_validates_better_than_a_refitted_one(is_informative):
    folds = create_folds([50, 50], test_count=100)
    # With many more features than shapes, a refitted head can't find the one that matters.
    rows = np.random.default_rng(0).normal(size=(len(folds.labels), 400)).astype(np.float32)
    rows[:, 0] += 4 * folds.labels - 2
    rows[:, 1:40] += (not is_informative) * (2 * folds.labels[:, None] - 1)
    trained_head = np.zeros((2, 401), np.float32)
    trained_head[:, 0 if is_informative else 100] = [-4, 4]
    embeddings = {
        "invariant": MemberEmbeddings(rows, np.empty(0, int), np.empty(0, bool), trained_head=trained_head)
    }
    selection = run_selection({"instant": draw_embeddings(folds.labels, 0, 0), **embeddings}, folds)
    assert selection.selected.name == "invariant"
    assert selection.head_configs["invariant"].is_trained == is_informative
    scores = fit_selected_head(selection, embeddings, folds, folds.is_train).compute_scores(rows)
    assert (scores.argmax(1) == folds.labels)[~folds.is_train].mean() > 0.93


def test_sets_that_are_calibrated_out_of_fold_cover_new_shapes():
    folds = create_folds([150, 150, 150, 150], test_count=1000)
    embeddings = {"instant": draw_embeddings(folds.labels, 1.5, 0)}
    selection = run_selection(embeddings, folds)
    is_train = folds.is_train
    threshold = compute_set_threshold(softmax(selection.logits[is_train], 1), folds.labels[is_train], 0.9)
    head = fit_selected_head(selection, embeddings, folds, is_train)
    probabilities = softmax(head.compute_scores(embeddings["instant"].rows[~is_train]), 1)
    labels = folds.labels[~is_train]
    sets = compute_prediction_sets(probabilities, threshold)
    accuracy = (probabilities.argmax(1) == labels).mean()
    assert accuracy < 0.8
    assert probabilities.max(1).mean() == pytest.approx(accuracy, abs=0.04)
    assert sets[np.arange(len(labels)), labels].mean() == pytest.approx(0.9, abs=0.03)


def test_one_shape_a_class_gives_a_model_without_validation():
    folds = create_folds([1, 1], test_count=20)
    embeddings = {
        "instant": draw_embeddings(folds.labels, 20, 0),
        "pretrained": draw_embeddings(folds.labels, 0, 1),
    }
    selection = run_selection(embeddings, folds)
    head = fit_selected_head(selection, embeddings, folds, folds.is_train)
    assert not selection.is_validation.any()
    assert head.compute_scores(embeddings["instant"].rows).argmax(1).tolist() == folds.labels.tolist()
