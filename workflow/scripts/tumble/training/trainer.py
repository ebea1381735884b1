"""The training loop, for one model or for several that share a GPU."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tumble.errors import TumbleError
from tumble.ops.autotune import get_rankings, restore_rankings
from tumble.runtime.device import DeviceContext
from tumble.runtime.progress import create_progress_bar
from tumble.runtime.streams import STEPS_PER_TIME_SLICE, IsolatedStream
from tumble.training.batch_norm import reestimate_batch_norm
from tumble.training.config import TrainingConfig
from tumble.training.optimizers import OPTIMIZERS
from tumble.training.resume import ResumeFile
from tumble.training.sampling import compute_batch_slices, resample_systematically
from tumble.training.steps import TrainingStep, verify_concurrent_steps

logger = logging.getLogger(__name__)

CHECKPOINT_INTERVAL_SECONDS = 30
# Shorter runs re-estimate BatchNorm's statistics. The shortest published run on ModelNet40 has 9,240 steps.
SHORT_RUN_STEPS = 2000
_REESTIMATION_BATCHES = (8, 64)  # one epoch, within these limits
_MIN_GRAPH_REPLAYS = 10  # a capture costs about as much as five eager steps
_CONCURRENT_DEVICE_TYPES = ("cuda",)  # on a CPU, one model already uses every core
Draw = Callable[[int, np.random.Generator], Sequence[np.ndarray]]


@dataclass
class TrainingHistory:
    losses: list[float] = field(default_factory=list)  # the mean of each epoch
    train_seconds: float = 0.0  # models that train concurrently divide the elapsed time between them


class Trainer:
    """Trains one model by minimizing `loss(batch_indices, *batch_parameters)`.

    All randomness in an epoch comes from the seed and the epoch's number. So the weights are the same
    whether the run was resumed or not, and whether it ran alone or beside others.

    Args:
        model: On the device, as is the data that `loss` reads. Frozen parameters are left unchanged.
        loss: Returns the batch's mean loss. It runs under autocast, and on a GPU in a CUDA graph.
        indices: (n,) the samples to train on.
        config: The hyperparameters.
        device_context: The device and the precision.
        title: Names the run in logs and errors.
        draw: Maps n and a generator to an epoch's augmentation parameters, each an array (n, ...).
        sample_weights: (n,) positive. An epoch then draws its n samples in proportion to them.
        resume: Where progress is saved, and read back from.
        after_epoch: Called after each epoch.
    """

    def __init__(
        self,
        model: nn.Module,
        loss: Callable[..., Tensor],
        indices: np.ndarray,
        config: TrainingConfig,
        device_context: DeviceContext,
        *,
        title: str,
        draw: Draw = lambda sample_count, rng: (),
        sample_weights: np.ndarray | None = None,
        resume: ResumeFile | None = None,
        after_epoch: Callable[[], None] = lambda: None,
    ) -> None:
        parameters: list[Tensor] = [parameter for parameter in model.parameters() if parameter.requires_grad]
        if not parameters:
            raise TumbleError(f"{title}: the model has no trainable parameter.")
        self.model = model
        self.config = config
        self.device_context = device_context
        self.title = title
        self.history = TrainingHistory()
        self.concurrent_count = 1
        optimizer = OPTIMIZERS[config.optimiser](parameters, config.weight_decay)
        self.step = TrainingStep(model, loss, optimizer, device_context)
        self._indices = indices
        self._batches = compute_batch_slices(len(indices), config.batch_size)
        self._draw = draw
        self._sample_weights = sample_weights
        self._resume = resume
        self._after_epoch = after_epoch

    def prepare_steps(self) -> None:
        """Load the resume file and, on a GPU, capture the step for each frequent batch size."""
        self._load_progress()
        self.model.train()
        sizes = [batch.stop - batch.start for batch in self._batches]
        for size in dict.fromkeys(sizes) if self.device_context.device.type == "cuda" else ():
            is_worthwhile = sizes.count(size) * self.config.epochs >= _MIN_GRAPH_REPLAYS
            if is_worthwhile and not self.step.capture(self.draw_trial_batch(size)):
                break

    def draw_trial_batch(self, size: int | None = None) -> list[Tensor]:
        """Arguments for `loss`, of `size` samples or as many as the first batch has."""
        return [tensor[: size or self._batches[0].stop] for tensor in self._draw_epoch(0)[0]]

    def iterate_steps(self) -> Iterator[None]:
        """After `prepare_steps`, train to the last epoch, yielding after each step. Ends in eval mode."""
        first_epoch = len(self.history.losses)
        step_count = len(self._batches)
        total_steps = self.config.epochs * step_count
        unsaved_seconds = 0.0
        with create_progress_bar(self.title, total=total_steps, initial=first_epoch * step_count) as progress:
            for epoch in range(first_epoch, self.config.epochs):
                start = time.perf_counter()
                for _ in self._iterate_epoch(epoch):
                    progress.update()
                    yield
                self._require_finite()
                seconds = time.perf_counter() - start
                self.history.train_seconds += seconds / self.concurrent_count
                unsaved_seconds += seconds
                if unsaved_seconds + seconds > CHECKPOINT_INTERVAL_SECONDS:
                    self._save_progress()
                    unsaved_seconds = 0.0
                self._after_epoch()
        if 0 < total_steps < SHORT_RUN_STEPS:
            self._reestimate_statistics()
        self.model.eval()
        self.step.release_graphs()
        last_loss = "".join(f", loss {loss:.4g}" for loss in self.history.losses[-1:])
        seconds, epochs = self.history.train_seconds, self.config.epochs
        logger.info("%s: done in %.1f s, epoch %d of %d%s", self.title, seconds, epochs, epochs, last_loss)

    def _upload(self, array: np.ndarray) -> Tensor:
        dtype = torch.float32 if array.dtype.kind == "f" else None
        return torch.as_tensor(array, dtype=dtype, device=self.device_context.device)

    def _draw_epoch(self, epoch: int) -> tuple[list[Tensor], int]:
        """The shuffled indices followed by the augmentation parameters, and a seed for torch."""
        rng = np.random.default_rng([self.config.seed, epoch])
        indices = self._indices
        if self._sample_weights is not None:
            indices = indices[resample_systematically(self._sample_weights, rng)]
        arrays = [rng.permutation(indices), *self._draw(len(indices), rng)]
        return list(map(self._upload, arrays)), int(rng.integers(2**63))

    def _iterate_epoch(self, epoch: int) -> Iterator[None]:
        samples, seed = self._draw_epoch(epoch)
        learning_rates = self._upload(self.config.compute_learning_rates(epoch, len(self._batches)))
        self.model.train()
        torch.manual_seed(seed)
        self.step.loss_sum.zero_()
        for index, batch in enumerate(self._batches):
            self.step(learning_rates[index], *(tensor[batch] for tensor in samples))
            yield
        self.history.losses.append(self.step.loss_sum.item() / len(self._indices))

    def _reestimate_statistics(self) -> None:
        def iterate_batches() -> Iterator[list[Tensor]]:
            for epoch in count(self.config.epochs):
                samples, seed = self._draw_epoch(epoch)
                torch.manual_seed(seed)
                for batch in self._batches:
                    yield [tensor[batch] for tensor in samples]

        batch_count = int(np.clip(len(self._batches), *_REESTIMATION_BATCHES))
        reestimate_batch_norm(self.model, self.step.compute_loss, islice(iterate_batches(), batch_count))
        self._require_finite()

    def _load_progress(self) -> None:
        saved = self._resume.load() if self._resume else None
        if saved:
            self.step.set_state(saved["tensors"])
            self.history = TrainingHistory(**saved["history"])
            restore_rankings(saved["backends"])
            logger.info("%s: resuming after epoch %d.", self.title, len(self.history.losses))

    def _save_progress(self) -> None:
        if self._resume:
            tensors = self.step.get_state()
            self._resume.save({"tensors": tensors, "history": vars(self.history), "backends": get_rankings()})

    def _require_finite(self) -> None:
        state = self.model.state_dict()
        tensors = {name: t for name, t in state.items() if t.is_floating_point() and t.numel()}
        norms = torch.stack(torch._foreach_norm(list(tensors.values()), 1)).tolist()  # one synchronization
        values = {"the loss": self.history.losses[-1]} | dict(zip(tensors, norms, strict=True))
        for name, value in values.items():
            if not math.isfinite(value):
                raise TumbleError(
                    f"{self.title}: {name} is not finite after epoch {len(self.history.losses)}. "
                    "Lower `learning_rate`, or set precision=fp32."
                )


def _can_overlap(trainers: Sequence[Trainer], streams: Sequence[IsolatedStream]) -> bool:
    if len(trainers) < 2 or trainers[0].device_context.device.type not in _CONCURRENT_DEVICE_TYPES:
        return False
    trials = [(t.step, stream, t.draw_trial_batch()) for t, stream in zip(trainers, streams, strict=True)]
    if verify_concurrent_steps(trials):
        return True
    logger.warning("Concurrent steps gave other results than sequential ones: training one model at a time.")
    return False


def train_concurrently(trainers: Sequence[Trainer]) -> Iterator[Trainer]:
    """Run the trainers, and yield each one as it finishes.

    On a GPU each has its own stream, so that one model's small kernels overlap with the others'. On a CPU,
    or if a trial shows that overlapping changes a result, they run one after another. A `TumbleError` in
    one is raised after the others have finished.
    """
    streams = [IsolatedStream(trainer.device_context.device) for trainer in trainers]
    running = []
    for trainer, stream in zip(trainers, streams, strict=True):
        with stream.activate():
            trainer.prepare_steps()
        running.append((trainer, trainer.iterate_steps(), stream))
    can_overlap = _can_overlap(trainers, streams)
    errors = []
    while running:
        scheduled = running[:] if can_overlap else running[:1]
        for entry in scheduled:
            trainer, steps, stream = entry
            trainer.concurrent_count = len(scheduled)
            try:
                with stream.activate():
                    is_finished = len(list(islice(steps, STEPS_PER_TIME_SLICE))) < STEPS_PER_TIME_SLICE
            except TumbleError as error:
                errors.append(error)
                running.remove(entry)
                continue
            if is_finished:
                stream.synchronize()
                running.remove(entry)
                yield trainer
    if errors:
        raise errors[0]


def train_model(*arguments: Any, **options: Any) -> TrainingHistory:
    """Train one model. The arguments are those of `Trainer`."""
    return next(train_concurrently([Trainer(*arguments, **options)])).history
