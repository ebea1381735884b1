"""The target `model`, through real runs."""

import shutil

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from sklearn.metrics import precision_recall_fscore_support

from tumble.analysis.tables import read_table
from tumble.io.checkpoints import Checkpoint
from tumble.io.out_of_fold import OutOfFold
from tumble.model_selection.heads import MemberEmbeddings
from tumble.predict import Classifier

SETTINGS = {"points": 64, "studies": "[any_pose]", "methods": "[instant]"}
# Each class's extents, shape count and group. The first two classes differ only in size.
CLASSES = {
    "=rod": ((10, 2, 1), 14, ""),
    "007": ((20, 4, 2), 14, ""),
    "<b>板</b>": ((9, 9, 1), 4, "plates"),
    "NA": ((40, 40, 40), 1, ""),
}


def sample_shape(extents, rng):
    return rng.uniform(-1, 1, (64, 3)) * extents @ Rotation.random(rng=rng).as_matrix()


@pytest.fixture(scope="module")
def small_run(new_workflow):
    workflow = new_workflow()
    source = workflow.directory / "parts"
    shutil.rmtree(source)
    source.mkdir()
    rng = np.random.default_rng(0)
    rows = []
    for name, (extents, shape_count, group) in CLASSES.items():
        for _ in range(shape_count):
            rows.append([f"{len(rows)}.npy", name, group])
            np.save(source / rows[-1][0], sample_shape(extents, rng))
    (source / "manifest.csv").write_text(
        "\n".join(map(",".join, [["path", "label", "group"], *rows])), "utf-8"
    )
    workflow.config |= SETTINGS | {"use_size": "true", "methods": None}
    workflow.first_jobs = workflow.count_jobs("model")
    return workflow


@pytest.fixture(scope="module")
def large_run(new_workflow):
    """A source with a given split, on which an encoder is trained, beside a pretrained PointNet."""
    workflow = new_workflow()
    workflow.run("results/parts/models/k1/seed42.pt", points=64, epochs=1)
    workflow.config |= SETTINGS | {
        "methods": "[invariant]",
        "large_data_shapes": 18,
        "holdout_fraction": 0.3,
        "invariant_epochs": 1,
        "pretrained": "results/parts/models/k1/seed42.pt",
        "refit_on_test": "true",
    }
    workflow.run("model")
    return workflow


def test_small_data_is_cross_validated_in_jobs_and_trains_no_encoder(small_run):
    model = read_table(small_run.output_directory / "tables/model.csv").iloc[0]
    assert small_run.first_jobs["validate_fold"] >= 10
    assert (model["method"], model["validation_fold_count"]) == ("instant+size", 5)
    assert model["fitted_shape_count"] + model["test_shape_count"] == 33
    assert not (small_run.output_directory / "weights").exists()


def test_the_tables_describe_the_model_file(small_run):
    out_of_fold = OutOfFold.load(small_run.output_directory / "model/out_of_fold.npz")
    classifier = Classifier(small_run.output_directory / "model.pt")
    paths = [small_run.directory / "parts" / name for name in out_of_fold.ids[out_of_fold.is_test]]
    labels = out_of_fold.classes[out_of_fold.labels[out_of_fold.is_test]]
    predicted = np.array([classifier.predict(path).label for path in paths])
    model = read_table(small_run.output_directory / "tables/model.csv").iloc[0]
    assert model["rotated_accuracy"] == pytest.approx((predicted == labels).mean())
    assert model["rotated_accuracy_low"] < model["rotated_accuracy"] <= model["rotated_accuracy_high"]

    classes = read_table(small_run.output_directory / "tables/model_per_class.csv")
    assert sorted(classes["class_name"]) == sorted(CLASSES)
    precision, recall, _, support = precision_recall_fscore_support(
        labels, predicted, labels=classes["class_name"], average=None, zero_division=np.nan
    )
    np.testing.assert_allclose(
        classes[["precision", "recall", "shape_count"]].T, [precision, recall, support]
    )


def test_new_shapes_are_told_apart_by_size_even_in_tiny_classes(small_run):
    classifier = Classifier(small_run.output_directory / "model.pt")
    rng = np.random.default_rng(1)
    for name, (extents, _, _) in CLASSES.items():
        assert classifier.predict(sample_shape(extents, rng)).label == name
    smallest, largest = classifier.checkpoint.preprocessing["size_range"]
    assert 8 < smallest < 13 < 50 < largest < 80


def test_the_report_names_tiny_classes_as_text(small_run):
    summary = " ".join((small_run.output_directory / "summary.txt").read_text("utf-8").split())
    page = (small_run.output_directory / "model_report.html").read_text("utf-8")
    assert "training shapes: NA (1) and <b>板</b> (4)." in summary
    assert "&lt;b&gt;板&lt;/b&gt; (4)" in page
    assert "<b>板" not in page
    assert "\n'=rod," in (small_run.output_directory / "tables/model_per_class.csv").read_text("utf-8")


def test_another_coverage_refits_nothing_and_keeps_the_replaced_model(small_run):
    model_path = small_run.output_directory / "model.pt"
    original = model_path.read_bytes()
    assert small_run.count_jobs("results/parts/model.pt", coverage=0.5) == {"calibrate_model": 1}
    assert Checkpoint.load(model_path).calibration["coverage"] == 0.5
    assert [path.read_bytes() for path in small_run.output_directory.glob("checkpoint_store/model-*.pt")] == [
        original
    ]
    small_run.run("results/parts/model.pt")
    assert model_path.read_bytes() == original


def test_the_default_target_builds_the_model_only_with_the_any_pose_study(workflow):
    assert "calibrate_model" in workflow.count_jobs("--dry-run", **SETTINGS)
    assert "calibrate_model" not in workflow.count_jobs("--dry-run")


def test_large_data_compares_all_combinations_on_one_holdout(large_run):
    candidates = read_table(large_run.output_directory / "tables/model_candidates.csv")
    model = read_table(large_run.output_directory / "tables/model.csv").iloc[0]
    assert candidates["method"].tolist()[:4] == ["instant", "pretrained", "invariant", "instant+pretrained"]
    assert candidates["method"][candidates["selected"] == "true"].tolist() == [model["method"]]
    assert (model["validation_fold_count"], model["validation_shape_count"]) == (1, 6)
    assert (
        "too few shapes for useful prediction sets"
        in (large_run.output_directory / "summary.txt").read_text()
    )


def test_the_trained_member_offers_the_head_that_it_was_trained_with(large_run):
    directory = large_run.output_directory / "model/invariant"
    embeddings = MemberEmbeddings.load(directory / "embeddings.npz")
    weights = Checkpoint.load(directory / "seed42.pt").weights
    np.testing.assert_array_equal(embeddings.trained_head[:, :-1], weights["head.weight"])
    np.testing.assert_array_equal(embeddings.trained_head[:, -1], weights["head.bias"])


def test_the_pretrained_member_has_the_checkpoints_encoder(large_run):
    original = Checkpoint.load(large_run.output_directory / "models/k1/seed42.pt").weights
    expected = {key: tensor for key, tensor in original.items() if not key.startswith("head.")}
    torch.testing.assert_close(
        Checkpoint.load(large_run.output_directory / "model/pretrained/encoder.pt").weights, expected
    )


def test_refit_on_test_says_which_model_the_figures_describe(large_run):
    assert Checkpoint.load(large_run.output_directory / "model.pt").record["fitted_shape_count"] == 27
    assert (
        Checkpoint.load(large_run.output_directory / "model/selected.pt").record["fitted_shape_count"] == 18
    )
    summary = " ".join((large_run.output_directory / "summary.txt").read_text().split())
    assert "describe the model before that refit, fitted on 18 shapes" in summary


def test_the_any_pose_study_reuses_the_trained_encoder(large_run):
    assert "restored" in large_run.run("results/parts/weights/invariant/seed42.pt")
    study_path = large_run.output_directory / "weights/invariant/seed42.pt"
    assert study_path.read_bytes() == (large_run.output_directory / "model/invariant/seed42.pt").read_bytes()
