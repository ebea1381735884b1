"""Training a classifier on a cache's labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from tumble.data.cache import PointCache
from tumble.io.scans import RayCastScans
from tumble.runtime.device import DeviceContext
from tumble.training.config import TrainingConfig
from tumble.training.resume import ResumeFile
from tumble.training.trainer import Trainer, TrainingHistory, train_concurrently
from tumble.transforms.base import Compose, Transform


@dataclass(frozen=True)
class TrainingTask:
    """The data and the device of one model's training."""

    name: str
    seed: int
    cache: PointCache
    train_indices: np.ndarray  # into `cache`
    device_context: DeviceContext
    resume: ResumeFile | None = None
    scans: RayCastScans | None = None  # for the methods that train on simulated scans

    @property
    def title(self) -> str:
        return f"{self.name} seed {self.seed}"


def create_trainer(
    model: nn.Module,
    task: TrainingTask,
    config: TrainingConfig,
    transforms: Sequence[Transform] = (),
    label_smoothing: float = 0.0,
    sample_weights: np.ndarray | None = None,
    shared_clouds: Tensor | None = None,
) -> Trainer:
    """A trainer of the cross-entropy of `model`, from clouds (B, N, 3) to logits, under `transforms`.

    `sample_weights` has one weight for each of `task.train_indices`, as in `Trainer`.
    `shared_clouds` is the cache's points on the device, where several trainers use one copy.
    """
    points = task.cache.points if shared_clouds is None else shared_clouds
    clouds = torch.as_tensor(points, device=task.device_context.device)
    labels = torch.as_tensor(task.cache.labels, device=task.device_context.device).long()
    transform = Compose(transforms)

    def compute_loss(indices: Tensor, *parameters: Tensor) -> Tensor:
        logits = model(transform.apply(clouds[indices], *parameters))
        return nn.functional.cross_entropy(logits, labels[indices], label_smoothing=label_smoothing)

    return Trainer(
        model,
        compute_loss,
        task.train_indices,
        config,
        task.device_context,
        title=task.title,
        draw=transform.draw_parameters,
        sample_weights=sample_weights,
        resume=task.resume,
    )


def train_classifier(
    model: nn.Module,
    task: TrainingTask,
    config: TrainingConfig,
    transforms: Sequence[Transform] = (),
    label_smoothing: float = 0.0,
    sample_weights: np.ndarray | None = None,
) -> TrainingHistory:
    """Train `model` alone. The arguments are those of `create_trainer`."""
    trainer = create_trainer(model, task, config, transforms, label_smoothing, sample_weights)
    return next(train_concurrently([trainer])).history
