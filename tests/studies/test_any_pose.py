from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from synthetic_results import AWKWARD_NAMES, create_cache, create_predictions
from tumble.evaluation.conditions import FIXED_CORRUPTIONS, SWEEP_CORRUPTIONS
from tumble.studies.any_pose import tables as any_pose
from tumble.studies.any_pose.severity import tabulate_severities
from tumble.studies.any_pose.summary import format_methods, summarize_study


@pytest.fixture(scope="module")
def model():
    tested = ("none", *["so3"] * (1 + len(FIXED_CORRUPTIONS)))
    file = create_predictions(create_cache(AWKWARD_NAMES), 42, {"regime": "so3"}, tested, repetitions=1)
    regimes = file.regimes.astype("U10")
    regimes[2:] = list(FIXED_CORRUPTIONS)
    return replace(file, regimes=regimes, record=file.record | {"run": "fresh", "calibration": None})


def summarize_model(model, repeated):
    table = any_pose.tabulate_methods([model], pd.DataFrame({"test_id": repeated}))
    text = summarize_study({"any_pose": table, "any_pose_cost": any_pose.tabulate_costs([model])})
    return table.iloc[0], " ".join(text), format_methods(table)["Measure"].tolist()


def test_near_duplicates_are_left_out_of_the_novel_accuracy(model):
    is_correct = model.get_logits("so3")[0].argmax(-1) == model.labels
    row, text, measures = summarize_model(model, model.ids[is_correct][:5].tolist())
    expected = (is_correct.sum() - 5) / (len(is_correct) - 5)
    assert (row["repeated_shapes"], row["novel_accuracy"]) == (5, pytest.approx(expected))
    assert row["rotated_accuracy"] == pytest.approx(is_correct.mean())
    assert f"5 test shapes with a near duplicate in the training split, it gets {expected:.1%}." in text
    assert "Accuracy without near duplicates, %" in measures


def test_duplicates_are_not_mentioned_if_there_are_none(model):
    row, text, measures = summarize_model(model, [])
    assert row["novel_accuracy"] == row["rotated_accuracy"]
    assert "duplicate" not in text + "".join(measures)


def test_a_test_set_of_nothing_but_duplicates_is_called_so(model):
    _, text, _ = summarize_model(model, model.ids.tolist())
    assert "Every test shape nearly duplicates" in text
    assert "nan" not in text


def test_the_summary_recommends_no_model(model):
    row, text, _ = summarize_model(model, [])
    assert f"fresh {row['rotated_accuracy']:.1%}" in text
    assert "ship" not in text.lower()
    assert "ship" not in row


def test_each_severity_gets_its_own_accuracy_as_a_mean_over_seeds(model):
    conditions = np.array(["so3", *SWEEP_CORRUPTIONS])
    correct = np.tile(np.eye(len(model.classes))[model.labels], (len(conditions), 1, 1))
    wrong_when_cut = np.where((conditions == "cut:0.5")[:, None, None], -correct, correct)
    table = tabulate_severities(
        replace(model, regimes=conditions, logits=x) for x in (correct, wrong_when_cut)
    )
    assert len(table) == 48
    assert table.query("accuracy < 1")[["corruption", "severity", "accuracy"]].to_numpy().tolist() == [
        ["cut", 0.5, 0.5]
    ]
