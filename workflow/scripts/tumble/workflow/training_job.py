"""The body of the rule `train`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch

from tumble.data.cache import PointCache
from tumble.data.holdout import split_holdout
from tumble.errors import TumbleError
from tumble.io.checkpoints import Checkpoint
from tumble.io.scans import RayCastScans
from tumble.methods.method import Method, create_checkpoint, initialize_classifier, train_method
from tumble.models.classifier import ShapeClassifier
from tumble.runtime.device import DeviceContext
from tumble.training.classifiers import TrainingTask, create_trainer
from tumble.training.resume import ResumeFile
from tumble.training.trainer import TrainingHistory, train_concurrently
from tumble.workflow import checkpoint_store
from tumble.workflow.torch_job import open_device
from tumble.workflow.training_queue import TrainingRequest, take_from_queue

logger = logging.getLogger(__name__)

# The points in the batches of all models that share a GPU: twelve published PointNets, in about 4 GB.
_MAX_CONCURRENT_POINTS = 12 * 32 * 1024


@dataclass(frozen=True)
class _Training:
    """All that one request needs in order to be trained and saved."""

    model_path: Path
    key: str
    settings: dict[str, Any]
    method: Method
    task: TrainingTask
    validation_indices: np.ndarray | None

    def save_model(self, model: ShapeClassifier, history: TrainingHistory, path: Path) -> None:
        checkpoint = create_checkpoint(
            model, self.method, self.task, history, self.settings, self.validation_indices
        )
        replace(checkpoint, record=checkpoint.record | {"key": self.key}).save(path)
        ResumeFile.discard(self.model_path)


def compute_training_key(request: TrainingRequest, cache_path: str) -> str:
    """The content key of the model that `request` trains on the cache at `cache_path`."""
    return checkpoint_store.compute_content_key([request.run, request.seed, request.tracked], cache_path)


def _prepare_training(
    request: TrainingRequest,
    key: str,
    cache: PointCache,
    device_context: DeviceContext,
    config: Mapping[str, Any],
) -> _Training:
    settings = request.tracked["settings"] | {"seed": request.seed, "points": cache.points.shape[1]}
    if settings.get("network"):
        settings["network"] = config["network"]  # the param holds the digest of its code
    train_indices = cache.get_indices("train")
    validation_indices = None
    if "holdout_fraction" in settings:
        labels = cache.labels[train_indices]
        positions = split_holdout(
            labels, settings["holdout_fraction"], request.seed, cache.families[train_indices]
        )
        train_indices, validation_indices = (train_indices[part] for part in positions)
    resume = ResumeFile.from_output(
        request.model_path, [key, device_context.device.type, device_context.precision]
    )
    task = TrainingTask(request.run, request.seed, cache, train_indices, device_context, resume)
    method = resolve_name(request.tracked["builder"])(settings)
    return _Training(Path(request.model_path), key, settings, method, task, validation_indices)


def count_concurrent_models(
    request: TrainingRequest, cache: PointCache, device_context: DeviceContext
) -> int:
    """How many models like `request`'s train at once. On a CPU, one already keeps every core busy."""
    if device_context.device.type != "cuda":
        return 1
    batch_points = request.tracked["settings"].get("batch_size", 32) * max(cache.points.shape[1], 1024)
    return min(12, max(1, _MAX_CONCURRENT_POINTS // batch_points))


def _train_into_store(trainings: Sequence[_Training]) -> None:
    """Train the models concurrently, on one copy of the clouds, and store each as it finishes."""
    first_task = trainings[0].task
    clouds = torch.as_tensor(first_task.cache.points, device=first_task.device_context.device)
    by_trainer = {}
    for training in trainings:
        method = training.method
        assert method.training is not None
        model = initialize_classifier(method, training.task)
        trainer = create_trainer(
            model,
            training.task,
            method.training,
            method.transforms,
            method.label_smoothing,
            shared_clouds=clouds,
        )
        by_trainer[trainer] = (training, model)
    for trainer in train_concurrently(list(by_trainer)):
        training, model = by_trainer[trainer]
        stored_path = checkpoint_store.get_handover_path(training.model_path, training.key)
        training.save_model(model, trainer.history, stored_path)


def run_training_job(snakemake: Any, request: TrainingRequest | None = None) -> None:
    """Restore the model of `request`, by default the job's own, from the checkpoint store, or train it."""
    request = request or TrainingRequest.from_job(snakemake)
    model_path = Path(request.model_path)
    cache_path = snakemake.input.cache
    key = compute_training_key(request, cache_path)
    if checkpoint_store.restore_checkpoint(model_path, key):
        take_from_queue(request, 0)
        return
    cache = PointCache.load(cache_path)
    cache.require_labels()
    pretrained = Checkpoint.load(snakemake.config["pretrained"]) if request.tracked["pretrained"] else None
    with open_device(snakemake) as device_context:
        trainings = [_prepare_training(request, key, cache, device_context, snakemake.config)]
        for other in take_from_queue(request, count_concurrent_models(request, cache, device_context) - 1):
            other_key = compute_training_key(other, cache_path)
            if checkpoint_store.find_checkpoint(Path(other.model_path), other_key) is None:
                trainings.append(_prepare_training(other, other_key, cache, device_context, snakemake.config))
        if len(trainings) == 1:
            scans_path = snakemake.input.get("scans")
            task = replace(trainings[0].task, scans=RayCastScans.load(scans_path) if scans_path else None)
            model, history = train_method(trainings[0].method, task, pretrained)
            trainings[0].save_model(model, history, model_path)
            return
        logger.info("Training together: %s.", ", ".join(training.task.title for training in trainings))
        try:
            _train_into_store(trainings)
        except TumbleError:
            # Another model's failure is for its own job to report.
            if checkpoint_store.find_checkpoint(model_path, key) is None:
                raise
    checkpoint_store.get_handover_path(model_path, key).replace(model_path)
