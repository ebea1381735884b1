"""Files that the first release wrote open, whole, and give the outputs that they gave then."""

import json
import lzma
from pathlib import Path

import numpy as np
import pytest
import torch

from tumble.data.cache import PointCache
from tumble.evaluation.protocol import evaluate_checkpoint
from tumble.io.checkpoints import Checkpoint
from tumble.io.embeddings import EMBEDDINGS_VERSION
from tumble.io.predictions import Predictions
from tumble.io.storage import load_arrays
from tumble.predict import Classifier
from tumble.runtime.device import DeviceContext

FIXTURES = Path(__file__).parent / "fixtures/version1"
EXPECTED = dict(np.load(FIXTURES / "expected.npz"))
ARCHITECTURES = ["pointnet", "frames-2", "instant-2", "invariant-2"]


@pytest.fixture(params=ARCHITECTURES)
def checkpoint_path(request, tmp_path):
    path = tmp_path / f"{request.param}.pt"
    path.write_bytes(lzma.decompress((FIXTURES / f"{path.name}.xz").read_bytes()))
    return path


@pytest.mark.parametrize(
    ("name", "file_type"), [("points.npz", PointCache), ("predictions.npz", Predictions)]
)
def test_every_stored_array_is_loaded(name, file_type):
    loaded = file_type.load(FIXTURES / name)
    stored = dict(np.load(FIXTURES / name))
    assert stored.pop("format_version") == 1
    if "record" in stored:
        assert loaded.record == json.loads(str(stored.pop("record")))
    for key, expected in stored.items():
        np.testing.assert_array_equal(getattr(loaded, key), expected)


def test_embeddings_are_loaded():
    loaded = load_arrays(FIXTURES / "embeddings.npz", EMBEDDINGS_VERSION)
    assert loaded.keys() == {"embeddings", "ids", "labels", "split", "classes", "record"}
    np.testing.assert_array_equal(loaded["embeddings"], np.load(FIXTURES / "embeddings.npz")["embeddings"])


def test_a_checkpoint_gives_its_released_logits(checkpoint_path):
    cache = PointCache.load(FIXTURES / "points.npz")
    checkpoint = Checkpoint.load(checkpoint_path)
    predictions = evaluate_checkpoint(checkpoint, cache, ["none"], 1, 777, DeviceContext(torch.device("cpu")))
    expected = EXPECTED[f"{checkpoint_path.stem}_logits"]
    np.testing.assert_allclose(predictions.get_logits("none")[0], expected, atol=1e-3)


@pytest.mark.parametrize("point_count", [320, 100])
def test_a_checkpoint_gives_its_released_probabilities(checkpoint_path, point_count):
    cache = PointCache.load(FIXTURES / "points.npz")
    classifier = Classifier(checkpoint_path)
    results = [classifier.predict(cloud[:point_count]) for cloud in cache.points[cache.get_indices("test")]]
    probabilities = [[result.probabilities[label] for label in cache.classes] for result in results]
    expected = EXPECTED[f"{checkpoint_path.stem}_probabilities_{point_count}"]
    np.testing.assert_allclose(probabilities, expected, atol=1e-3)
