"""The one predictions format: a model's scores for each test shape, in each view of it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tumble.io.storage import load_arrays, save_arrays

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Predictions:
    """V views of n shapes. Regime `none` has one view, every other regime one per repetition."""

    logits: np.ndarray  # (V, n, C) float32
    regimes: np.ndarray  # (V,) the test regime of each view
    rotations: np.ndarray  # (V, n, 3, 3) float32; a point p became R @ p
    ids: np.ndarray  # (n,)
    labels: np.ndarray  # (n,) indices into `classes`
    classes: np.ndarray  # (C,) names
    sweep_shape: np.ndarray  # () index of the one shape that was also turned about y
    sweep_degrees: np.ndarray  # (A,)
    sweep_logits: np.ndarray  # (A, C)
    record: dict[str, Any]  # how the model was trained and evaluated: settings, timings, versions

    def get_logits(self, regime: str) -> np.ndarray:
        """Logits (repetitions, n, C) under one test regime."""
        return self.logits[self.regimes == regime]

    def save(self, path: str | Path) -> None:
        save_arrays(path, FORMAT_VERSION, **vars(self) | {"record": json.dumps(self.record)})

    @classmethod
    def load(cls, path: str | Path) -> "Predictions":
        arrays = load_arrays(path, FORMAT_VERSION)
        return cls(record=json.loads(str(arrays.pop("record"))), **arrays)
