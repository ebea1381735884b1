"""`invariant` and `instant` on simulated scans, beside the same code on the reference backend."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from timing import Candidate, Comparison, compare_candidates
from torch import Tensor, nn
from training import LEARNING_RATE, Workload

from tumble.models.classifier import ModelSpec
from tumble.models.encoders.instant import InstantEncoder
from tumble.models.encoders.invariant import InvariantEncoder
from tumble.ops.dispatch import use_backend
from tumble.ops.operator import REFERENCE
from tumble.runtime.streams import IsolatedStream
from tumble.training.optimizers import Muon
from tumble.training.steps import TrainingStep
from tumble.transforms.base import Compose
from tumble.transforms.corruptions import CORRUPTIONS, RandomCorruption, Scenario, SeverityRange

_SEVERITY_RANGES = dict.fromkeys(CORRUPTIONS, SeverityRange(0.2, 0.02, 0.1))


def _prepare_training_step(workload: Workload) -> Callable[[], object]:
    """A step from corruption to Muon. On a GPU it is a CUDA graph, which allows no copy to the host."""
    device = workload.clouds.device
    model = ModelSpec(InvariantEncoder).build_classifier(workload.class_count).to(device)
    transform = Compose([RandomCorruption([Scenario(1, _SEVERITY_RANGES)])])
    batch_size = 2 * workload.batch_size
    parameters = transform.draw_parameters(batch_size, np.random.default_rng(0))
    batch = [torch.arange(batch_size, device=device), *map(workload.clouds.new_tensor, parameters)]

    def compute_loss(indices: Tensor, *parameters: Tensor) -> Tensor:
        logits = model(transform.apply(workload.clouds[indices], *parameters))
        return nn.functional.cross_entropy(logits, workload.labels[indices])

    step = TrainingStep(model, compute_loss, Muon(list(model.parameters()), 0), workload.device_context)
    learning_rate = workload.clouds.new_tensor(LEARNING_RATE)
    stream = IsolatedStream(device)
    with stream.activate():
        if workload.clouds.is_cuda and not step.capture(batch):
            raise RuntimeError("The training step of `invariant` could not be captured in a CUDA graph.")

    def run_step() -> None:
        with stream.activate():
            step(learning_rate, *batch)

    return run_step


def _prepare_embedding(workload: Workload) -> Callable[[], object]:
    encoder = InstantEncoder().to(workload.clouds.device).eval().requires_grad_(False)
    return partial(encoder, workload.clouds[: workload.batch_size])


def _create_candidate(
    prepare: Callable[[Workload], Callable[[], object]],
    workload: Workload,
    backend: str | None,
    call_count: int,
) -> Candidate:
    with use_backend(backend):
        function = prepare(workload)

    def run() -> None:
        with use_backend(backend):
            for _ in range(call_count):
                function()

    return Candidate("plain torch" if backend else "tumble", run, call_count)


def benchmark_scan_methods(workload: Workload, call_count: int) -> Iterator[Comparison]:
    stages = {
        f"`invariant`, a step of {2 * workload.batch_size} scans": _prepare_training_step,
        f"`instant`, embedding {workload.batch_size} clouds": _prepare_embedding,
    }
    for stage, prepare in stages.items():
        candidates = [
            _create_candidate(prepare, workload, backend, call_count) for backend in (None, REFERENCE)
        ]
        yield from compare_candidates(stage, *candidates)
