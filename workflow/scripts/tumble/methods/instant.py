"""`instant`: one pass to embed the shapes and some simulated scans of them, then a linear probe."""

import time
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch

from tumble.data.holdout import split_holdout
from tumble.inference.batching import iterate_batches
from tumble.io.scans import RayCastScans
from tumble.methods.method import Method
from tumble.methods.scan_training import add_ray_cast_scans
from tumble.models.classifier import ModelSpec, ShapeClassifier
from tumble.models.encoders.instant import InstantEncoder
from tumble.runtime.progress import create_progress_bar
from tumble.training.classifiers import TrainingTask
from tumble.training.probes import fit_linear_probe
from tumble.training.trainer import TrainingHistory
from tumble.transforms.base import Compose, Transform
from tumble.transforms.corruptions import RandomCorruption, Scenario, SeverityRange, iterate_corrupted_batches
from tumble.transforms.stretch import RandomStretch

_MAX_SHAPE_COUNT = 20_000  # the probe holds a few copies of its features, 14 kB a shape
_MAX_SCAN_COUNT = 3000  # the time of both the embedding and the probe grows with it
_MAX_SCANS_PER_SHAPE = 4
# Milder than the networks' mixture: a linear probe pays for severe damage with clean accuracy.
_SEVERITY_RANGES = {
    "one_side": SeverityRange(0.25, 1, 1),
    "cut": SeverityRange(0.15, 0, 0.35),
    "sparse": SeverityRange(0.5, 0.4, 0.75),
    "plane": SeverityRange(0.08, 0.1, 0.5),
    "jitter": SeverityRange(0.3, 0, 0.015),
    "clutter": SeverityRange(0.35, 0.03, 0.15),
}
_CORRUPTION = RandomCorruption([Scenario(1, _SEVERITY_RANGES)], other_up_probability=0.5)
# As many views again have other proportions, and some of them fewer points.
_STRETCH_TRANSFORMS = (
    RandomStretch(0.25),
    RandomCorruption([Scenario(1, {"sparse": SeverityRange(0.5, 0.55, 0.75)})]),
)


def prepare_scan_views(
    clouds: np.ndarray, indices: np.ndarray, scans: RayCastScans | None
) -> tuple[np.ndarray, Sequence[Transform]]:
    """The inputs and the transforms that give a simulated scan of each of `clouds[indices]`."""
    return add_ray_cast_scans(clouds[indices], [_CORRUPTION], scans and scans.select_shapes(indices), 1)


def _fit_classifier(model: ShapeClassifier, method: Method, task: TrainingTask) -> TrainingHistory:
    start_time = time.perf_counter()
    cache = task.cache
    device = task.device_context.device
    indices = task.train_indices
    if len(indices) > _MAX_SHAPE_COUNT:
        kept, _ = split_holdout(cache.labels[indices], 1 - _MAX_SHAPE_COUNT / len(indices), task.seed)
        indices = indices[kept]
    scan_count = min(_MAX_SCAN_COUNT, _MAX_SCANS_PER_SHAPE * len(indices))
    shuffled = np.random.default_rng(task.seed).permutation(indices)
    scan_indices, stretch_indices = np.resize(shuffled, (2, scan_count))
    scan_inputs, scan_transforms = prepare_scan_views(cache.points, scan_indices, task.scans)
    batch_groups = [
        iterate_batches(cache.points, indices, task.device_context),
        iterate_corrupted_batches(scan_inputs, Compose(scan_transforms), task.seed, device),
        iterate_corrupted_batches(
            cache.points[stretch_indices], Compose(_STRETCH_TRANSFORMS), task.seed + 1, device
        ),
    ]
    indices = np.concatenate([indices, scan_indices, stretch_indices])
    embeddings = []
    model.eval()
    with torch.no_grad(), create_progress_bar("Embedding for instant", total=len(indices)) as progress:
        for batch in chain(*batch_groups):
            embeddings.append(model.embed(batch))
            progress.update(len(batch))
    labels = torch.as_tensor(cache.labels[indices], device=device).long()
    model.head = fit_linear_probe(
        torch.cat(embeddings), labels, len(cache.classes), task.seed, families=cache.families[indices]
    )
    return TrainingHistory(train_seconds=time.perf_counter() - start_time)


def build_method(settings: Mapping[str, Any]) -> Method:
    """`settings` needs no key: the encoder is fixed, and the probe selects its own penalty."""
    return Method(ModelSpec(InstantEncoder), [_CORRUPTION], fit=_fit_classifier)
