"""Exported graphs, run by onnxruntime alone, against `tumble predict`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from scipy.spatial.transform import Rotation
from scipy.special import softmax

from running import MODEL
from solids import sample_solids
from tumble.errors import TumbleError
from tumble.geometry.clouds import normalize_cloud
from tumble.inference.onnx import export_onnx
from tumble.inference.raw_points import CloudPreprocessor
from tumble.io.checkpoints import Checkpoint
from tumble.models.classifier import ModelSpec
from tumble.models.registry import get_encoder_class
from tumble.predict import Classifier

KINDS = ["cube", "square", "right"]
POINT_COUNT = 256
UNIT = 40


def predict_probabilities(path, clouds):
    classifier = Classifier(path)
    results = [classifier.predict(cloud).probabilities for cloud in clouds]
    return np.array([[result[name] for name in classifier.checkpoint.classes] for result in results])


def test_a_pointnet_takes_normalised_or_raw_clouds_of_any_size(baseline, tmp_path):
    path = shutil.copy(baseline.directory / MODEL, tmp_path)
    command = [Path(sys.executable).with_name("tumble"), "export", path]
    assert not subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert b"site-packages" not in (tmp_path / "seed42.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "seed42.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["ball", "plate", "rod"]
    for shape in [(1, 7, 3), (5, 200, 3)]:
        raw = np.random.default_rng(0).normal(500, [30, 20, 2], shape).astype(np.float32)
        normalized = np.stack([normalize_cloud(cloud) for cloud in raw])
        expected = Classifier(path).network(torch.from_numpy(normalized)).detach()
        for clouds in (raw, normalized):
            np.testing.assert_allclose(session.run(["logits"], {"clouds": clouds})[0], expected, atol=1e-3)


def save_nearest_mean_model(path, architectures, use_size):
    """A checkpoint of untrained encoders whose head selects the class with the nearest mean embedding."""
    torch.manual_seed(0)
    parts = [{"name": name, "architecture": name, "arguments": {}} for name in architectures]
    model = ModelSpec(get_encoder_class("concatenated"), {"parts": parts}).build_classifier(len(KINDS)).eval()
    clouds, _ = sample_solids(KINDS, 4, 0, POINT_COUNT)
    with torch.no_grad():
        means = model.embed(torch.from_numpy(clouds) * UNIT).unflatten(0, (len(KINDS), -1)).mean(1)
        centred = means - means.mean(0)
        model.head.weight.copy_(centred / centred.square().sum(1).mean())
        model.head.bias.copy_(-(model.head.weight * (means.mean(0) + centred / 2)).sum(1))
    preprocessing = {"points": POINT_COUNT, "sample_seed": 0, "point_columns": None, "use_size": use_size}
    Checkpoint(
        "concatenated",
        model.get_weights(),
        KINDS,
        preprocessing,
        {},
        arguments={"parts": parts},
        head="linear",
    ).save(path)


@pytest.mark.parametrize(
    "architectures", [["instant-4", "size"], ["invariant-4"], ["frames-3"]], ids="+".join
)
def test_raw_points_get_the_label_of_tumble_predict(tmp_path, architectures):
    save_nearest_mean_model(tmp_path / "model.pt", architectures, use_size="size" in architectures)
    export_onnx(tmp_path / "model.pt", tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for point_count in (200, POINT_COUNT, 3000):
        clouds, labels = sample_solids(KINDS, 2, 1, point_count)
        clouds = clouds @ Rotation.random(len(clouds), rng=0).as_matrix() * UNIT + 300
        clouds = np.take_along_axis(clouds, clouds[:, :, :1].argsort(1), 1)  # in a scanner's order
        clouds = np.insert(clouds, [0, 50], np.nan, axis=1).astype(np.float32)
        actual = softmax(session.run(["logits"], {"clouds": clouds})[0], axis=1)
        expected = predict_probabilities(tmp_path / "model.pt", clouds)
        assert actual.argmax(1).tolist() == expected.argmax(1).tolist() == labels.tolist()
        if point_count == POINT_COUNT:  # both then see the same points
            np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize("row_count", [5, 64, 65, 127, 64 * 64])
def test_resampling_repeats_no_point_until_all_are_used(row_count):
    cloud = torch.arange(row_count).float()[None, :, None].expand(1, -1, 3)
    values = CloudPreprocessor(64, keeps_size=True)(cloud)[0, :, 0]
    rows = (values - values.min()).round().long()
    assert len(rows.unique()) == min(64, row_count)
    assert len((rows % 64).unique()) > min(64, row_count) / 2  # the columns of a 64 x 64 depth image


def test_export_refuses_the_models_own_path(baseline):
    with pytest.raises(TumbleError, match="is the model itself"):
        export_onnx(baseline.directory / MODEL, baseline.directory / MODEL)


def test_export_says_which_extra_it_needs(monkeypatch):
    monkeypatch.delitem(sys.modules, "tumble.inference.onnx")
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(TumbleError, match="onnx extra"):
        import tumble.inference.onnx  # noqa: F401
