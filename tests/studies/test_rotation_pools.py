import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy import stats
from sklearn import metrics

from synthetic_results import AWKWARD_NAMES, create_cache, create_predictions
from tumble.studies.rotation_pools import display_tables, summary
from tumble.studies.rotation_pools.figures.classes import (
    draw_confusion_difference,
    draw_largest_gains,
    draw_smallest_gains,
)
from tumble.studies.rotation_pools.figures.coverage import draw_accuracy_by_gap
from tumble.studies.rotation_pools.figures.pool_sizes import draw_accuracy_by_k
from tumble.studies.rotation_pools.figures.sweep import draw_sweep
from tumble.studies.rotation_pools.runs import select_compared_sizes
from tumble.studies.rotation_pools.tables import classes, pool_sizes
from tumble.studies.rotation_pools.tables.pool_models import group_pools, score_pool_model
from tumble.studies.rotation_pools.tables.regimes import tabulate_regime_matrix

CACHE = create_cache(AWKWARD_NAMES)


def create_pool_predictions(k, seed=42, kind="random", cache=CACHE):
    return create_predictions(cache, seed, {"pool_size": k, "pool_kind": kind})


def create_pools(*files):
    return group_pools(map(score_pool_model, files))


def compute_rotated_correctness(predictions):
    return predictions.get_logits("so3").argmax(-1) == predictions.labels


def test_the_table_by_k_keeps_the_unrotated_view_and_the_controls_apart():
    small = create_pool_predictions(1)
    large = create_pool_predictions(16)
    table = pool_sizes.tabulate_accuracy_by_k(
        create_pools(large, create_pool_predictions(16, kind="fibonacci"), small)
    )
    assert list(table["k"]) == [1, 16]
    for predictions, (_, row) in zip((small, large), table.iterrows(), strict=True):
        is_correct = compute_rotated_correctness(predictions)
        assert row["canonical_accuracy"] == metrics.accuracy_score(
            predictions.labels, predictions.logits[0].argmax(-1)
        )
        assert row["rotated_accuracy"] == pytest.approx(is_correct.mean())
        assert row["rotated_accuracy_se"] == pytest.approx(stats.sem(is_correct.mean(0)))
        assert row["repetition_se"] == pytest.approx(stats.sem(is_correct.mean(1)))
    gain = compute_rotated_correctness(large).mean() - compute_rotated_correctness(small).mean()
    assert table["gain_per_doubling"][1] == pytest.approx(gain / 4)


def test_several_seeds_give_the_mean_and_its_spread():
    files = [create_pool_predictions(4, seed) for seed in (1, 2, 3)]
    row = pool_sizes.tabulate_accuracy_by_k(create_pools(*files)).iloc[0]
    scores = [compute_rotated_correctness(file).mean() for file in files]
    assert (row["seeds"], row["rotated_accuracy"]) == (3, pytest.approx(np.mean(scores)))
    assert row["rotated_accuracy_std"] == pytest.approx(np.std(scores, ddof=1))


def test_the_bins_of_the_gap_add_up_to_the_rotated_accuracy():
    predictions = create_pool_predictions(16)
    bins = pool_sizes.tabulate_accuracy_by_gap(create_pools(predictions))
    assert np.average(bins["accuracy"], weights=bins["views"]) == pytest.approx(
        compute_rotated_correctness(predictions).mean()
    )
    assert (bins["gap"] - bins["gap_from"]).between(0, 10).all()
    assert np.corrcoef(bins["gap"], bins["accuracy"])[0, 1] < -0.8  # only if the model's own pool was rebuilt


@pytest.mark.parametrize(
    ("sizes", "compared"),
    [([256, 1, 64], (1, 64)), ([4, 16, 32], (4, 32)), ([64, 256], (64, 256)), ([8], (8, 8))],
)
def test_which_sizes_are_compared(sizes, compared):
    assert select_compared_sizes(sizes) == compared


def test_per_class_equals_scikit_learns_confusions():
    small = create_pool_predictions(1)
    large = create_pool_predictions(64)
    table = classes.tabulate_per_class(create_pools(small, large))
    before, after = (
        metrics.confusion_matrix(
            np.tile(file.labels, 3), file.get_logits("so3").argmax(-1).ravel(), normalize="true"
        )
        for file in (small, large)
    )
    *tested, untested = table.to_dict("records")
    assert (untested["class_name"], untested["top_confusion"]) == (AWKWARD_NAMES[-1], "")
    assert np.isnan(untested["gain"])
    assert table["gain"].dropna().is_monotonic_decreasing
    for row in tested:
        label = AWKWARD_NAMES.index(row["class_name"])
        confused_label = AWKWARD_NAMES.index(row["top_confusion"])
        assert row["gain"] == pytest.approx(after[label, label] - before[label, label])
        assert confused_label != label
        assert before[label, confused_label] == np.delete(before[label], label).max()


def test_the_regime_matrix_joins_a_models_files_and_keeps_only_the_configured_regimes():
    files = [
        create_predictions(CACHE, 42, {"regime": regime}, tested)
        for regime in ("none", "z180")
        for tested in (("none", "y30", "so3"), ("z180",))
    ]
    table = tabulate_regime_matrix(files, ["z180", "none"]).set_index(["train_regime", "test_regime"])
    assert list(table.index) == [("z180", "z180"), ("z180", "none"), ("none", "z180"), ("none", "none")]
    expected = (files[1].logits.argmax(-1) == files[1].labels).mean()
    assert table["accuracy"]["none", "z180"] == pytest.approx(expected)
    assert tabulate_regime_matrix([], []).empty


@pytest.mark.parametrize(
    ("pool", "fresh", "expected_phrase"),
    [(4, 256, "more than K=4"), (256, 4, "less than K=256"), (16, 16, "can't be told apart from K=16")],
)
def test_fresh_rotations_are_paired_with_the_largest_pool(pool, fresh, expected_phrase):
    pooled, unpooled = ([create_pool_predictions(k, seed) for seed in (1, 2, 3)] for k in (pool, fresh))
    pools = create_pools(create_pool_predictions(1), create_pool_predictions(512, kind="fibonacci"), *pooled)
    row = pool_sizes.tabulate_accuracy_fresh(pools, unpooled[::-1]).iloc[0]
    before, after = (
        np.mean([compute_rotated_correctness(predictions) for predictions in files])
        for files in (pooled, unpooled)
    )
    assert row["difference"] == pytest.approx(after - before)
    assert expected_phrase in summary.describe_fresh_rotations(row)
    if pool == fresh:  # seed against seed, nothing varies
        assert row["difference_margin"] == 3 / len(pooled[0].labels)


def summarize_accuracies(accuracies, shape_count=2000, relative_losses=None):
    """Summarize models whose predictions are independent draws with these accuracies, by K."""
    rng = np.random.default_rng(0)
    model = score_pool_model(create_pool_predictions(1))
    pools = {}
    for k, accuracy in accuracies.items():
        is_correct = rng.binomial(5, accuracy, shape_count) / 5
        scores = model.scores | {"rotated_accuracy": is_correct.mean()}
        pools["random", k] = [replace(model, k=k, shape_accuracies=is_correct, scores=scores)]
    return summarize_pools(pools, [shape_count], relative_losses)


def summarize_pools(pools, class_sizes, relative_losses=None, **extra_tables):
    """`relative_losses` holds runs' losses as fractions of a constant prediction's. Other runs get 0.1."""
    losses = pd.Series({f"k{k}": 0.1 for _, k in pools} | (relative_losses or {})) * np.log(2)
    tables = {
        "rotation_runs": pd.DataFrame({"run": losses.index, "epochs": 5, "final_loss": losses.to_numpy()}),
        "accuracy_by_k": pool_sizes.tabulate_accuracy_by_k(pools),
        "accuracy_by_seed": pool_sizes.tabulate_accuracy_by_seed(pools),
        "k_differences": pool_sizes.tabulate_k_differences(pools),
        "pool_kinds": pool_sizes.tabulate_pool_kinds(pools),
        "per_class": pd.DataFrame({"test_shapes": class_sizes}),
    }
    return " ".join(summary.summarize_study(tables | extra_tables, train_labels=np.array([0, 1])))


@pytest.mark.parametrize(
    ("accuracies", "phrases"),
    [
        (
            {1: 0.24, 4: 0.2, 16: 0.4, 64: 0.65, 256: 0.71},
            ["K=256 is the best", "not flattened", "between K=16 and K=64", "worse than that with K=4 (by"],
        ),
        ({1: 0.1, 16: 0.6, 64: 0.6}, ["can't be told apart", "flatten at K=16", "Every larger pool"]),
        ({1: 0.5, 4: 0.5}, ["No pool size is measurably", "No larger pool", "No pool does measurably worse"]),
        ({4: 0.6, 8: 0.3}, ["K=4 is the best", "No larger pool", "K=1 was not run"]),
        ({1: 0.1, 64: 0.5}, ["Two sizes can't show"]),
        ({16: 0.5}, ["the only pool size"]),
    ],
)
def test_the_summary_follows_the_results(accuracies, phrases):
    text = summarize_accuracies(accuracies)
    assert [phrase for phrase in phrases if phrase not in text] == []


@pytest.mark.parametrize("shape_count", [1, 10])
def test_the_summary_claims_nothing_from_a_tiny_test_set(shape_count):
    text = summarize_accuracies({1: 0.4, 64: 0.5}, shape_count)
    assert text.startswith("No pool size is measurably the best")
    assert "nan" not in text


def test_the_summary_gives_an_identity_pools_unrotated_accuracy():
    files = [
        create_pool_predictions(4, kind="identity"),
        create_pool_predictions(4),
        create_pool_predictions(1),
        create_pool_predictions(4, kind="fibonacci"),
    ]
    identity_accuracy, random_accuracy = (
        np.mean(predictions.logits[0].argmax(-1) == predictions.labels) for predictions in files[:2]
    )
    *comparisons, last = summary.describe_controls(pool_sizes.tabulate_pool_kinds(create_pools(*files)))
    assert len(comparisons) == 2
    assert (
        last == f"On unrotated shapes they get {identity_accuracy:.1%} against {random_accuracy:.1%} at K=4."
    )


def predict_one_class(predictions, conditions):
    logits = predictions.logits.copy()
    logits[np.isin(predictions.regimes, conditions), :, 0] += 100
    return replace(predictions, logits=logits)


def test_the_summary_draws_no_conclusion_from_a_collapsed_model():
    collapsed = predict_one_class(create_pool_predictions(1), ["none", "so3"])
    text = summarize_pools(
        create_pools(collapsed, create_pool_predictions(256)), np.bincount(collapsed.labels)
    )
    assert text.startswith("This run supports no conclusion")
    assert "1 of 2 models (K=1)" in text
    assert "best" not in text


def test_the_summary_draws_no_conclusion_from_a_barely_trained_model():
    text = summarize_accuracies({1: 0.2, 64: 0.4}, relative_losses={"k64": 0.7})
    assert text.startswith("This run supports no conclusion")
    assert "Barely trained: K=64. After 5 epochs, the training loss is still 70% of" in text
    assert "best" not in text


@pytest.mark.parametrize(
    ("relative_losses", "expected"),
    [
        ({}, []),
        ({"k64": 0.5}, ["longer training may favour large pools"]),
        ({"regime-none": 0.1, "regime-so3": 0.9}, ["Barely trained: regime so3."]),
    ],
)
def test_other_short_runs_qualify_the_conclusion(relative_losses, expected):
    text = summarize_accuracies({1: 0.2, 64: 0.4}, relative_losses=relative_losses)
    assert text.startswith("K=64 is the best")
    caveats = ["longer training may favour large pools", "Barely trained: regime so3."]
    assert [caveat for caveat in caveats if caveat in text] == expected


@pytest.mark.parametrize(
    ("relative_loss", "expected_phrase"), [(0.2, "(K=∞) gives"), (0.9, "Barely trained: K=∞.")]
)
def test_fresh_rotations_are_compared_only_if_their_model_trained(relative_loss, expected_phrase):
    pools = create_pools(create_pool_predictions(4))
    fresh = pool_sizes.tabulate_accuracy_fresh(pools, [create_pool_predictions(256)])
    text = summarize_pools(pools, [100], {"fresh": relative_loss}, accuracy_fresh=fresh)
    assert expected_phrase in text
    assert text.count("K=∞") == 1


def test_a_collapse_under_rotation_alone_is_a_finding():
    unaugmented = predict_one_class(create_pool_predictions(1), ["so3"])
    pools = create_pools(unaugmented, create_pool_predictions(256))
    assert summarize_pools(pools, np.bincount(unaugmented.labels)).startswith("K=256 is the best")


def draw_and_list_texts(figure):
    figure.savefig(io.BytesIO(), dpi=30)
    return {text.get_text() for text in figure.findobj(Text)}


def test_class_names_are_drawn_as_they_are():
    assert set(AWKWARD_NAMES) <= draw_and_list_texts(
        draw_confusion_difference(
            classes.tabulate_confusion_difference(
                create_pools(create_pool_predictions(1), create_pool_predictions(4))
            )
        )
    )


def test_no_class_is_among_both_the_largest_and_the_smallest_gains():
    table = classes.tabulate_per_class(create_pools(create_pool_predictions(1), create_pool_predictions(64)))
    names = [
        [label.get_text() for label in draw(table).axes[0].get_yticklabels()]
        for draw in (draw_largest_gains, draw_smallest_gains)
    ]
    assert names[0] + names[1][::-1] == list(table.dropna(subset="gain")["class_name"])


def test_many_classes_are_cut_to_those_that_change_most():
    cache = create_cache([f"c{index}" for index in range(200)], shapes_per_class=3, point_count=4)
    cells = classes.tabulate_confusion_difference(
        create_pools(create_pool_predictions(1, cache=cache), create_pool_predictions(4, cache=cache))
    )
    assert "The 40 of 200 classes that change most" in draw_and_list_texts(draw_confusion_difference(cells))


def test_one_k_and_two_classes():
    cache = create_cache(["a", "b"])
    pools = create_pools(create_pool_predictions(8, cache=cache))
    draw_and_list_texts(
        draw_accuracy_by_k(
            pool_sizes.tabulate_accuracy_by_k(pools), pool_sizes.tabulate_accuracy_by_seed(pools)
        )
    )
    assert "K=8" in draw_and_list_texts(
        draw_accuracy_by_gap(
            pool_sizes.tabulate_accuracy_by_gap(pools), pool_sizes.tabulate_pool_kinds(pools)
        )
    )
    assert {"K=8", "350°"} <= draw_and_list_texts(draw_sweep(classes.tabulate_sweep(pools), cache))
    assert (
        not display_tables.format_per_class(classes.tabulate_per_class(pools))
        .columns.str.contains("Gain")
        .any()
    )
