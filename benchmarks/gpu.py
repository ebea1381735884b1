"""Verify and time every GPU backend, then time the training step beside plain PyTorch.

It needs only torch, Triton and NumPy:  PYTHONPATH=workflow/scripts python benchmarks/gpu.py
"""

import argparse
import sys
from collections.abc import Iterator
from typing import Any

import torch
from scan_methods import benchmark_scan_methods
from timing import TABLE_HEADER, Comparison, compare_candidates, format_row
from torch import Tensor, nn
from training import PEERS, ModelGroup, Workload

from tumble.models.encoders.pointnet import PUBLISHED_WIDTHS
from tumble.models.layers import SharedMLP
from tumble.ops.autotune import measure_gpu_seconds
from tumble.ops.ball_moments import BALL_MOMENTS
from tumble.ops.dispatch import DEVICE_BACKENDS
from tumble.ops.farthest_points import FARTHEST_POINTS
from tumble.ops.knn import KNN
from tumble.ops.linear_block import LINEAR_BLOCK
from tumble.ops.neighbor_max import NEIGHBOR_MAX
from tumble.ops.operator import REFERENCE, Operator
from tumble.ops.precision import select_precision
from tumble.ops.shared_mlp import SHARED_MLP
from tumble.ops.verification import verify_backend
from tumble.runtime.device import PRECISIONS, DeviceContext

STUDY_MODEL_COUNT = 9  # the rotation study's pool sizes


def generate_boxes(count: int, point_count: int) -> tuple[Tensor, Tensor]:
    """Points (count, point_count, 3) on boxes of 40 proportions, and their labels (count,)."""
    labels = torch.arange(count) % 40
    directions = torch.randn(count, point_count, 3)
    return directions / directions.abs().amax(2, keepdim=True) * torch.rand(40, 1, 3)[labels] / 2, labels


def iterate_cases(clouds: Tensor, precision: str) -> Iterator[tuple[Operator, str, tuple[Any, ...]]]:
    """Each operator with a precision and the arguments of a typical call on `clouds` (B, N, 3)."""
    device = clouds.device
    layers = SharedMLP(PUBLISHED_WIDTHS).to(device).layers
    for name in dict.fromkeys([precision, "fp16", "fp32"]):
        yield SHARED_MLP, name, (clouds, layers, "max")
    frozen_mlp = SharedMLP(PUBLISHED_WIDTHS).to(device).eval().requires_grad_(False)
    yield SHARED_MLP, precision, (clouds, frozen_mlp.layers, "max")  # inference
    embeddings = torch.randn(len(clouds), 1024, device=device, requires_grad=True)
    yield (
        LINEAR_BLOCK,
        precision,
        (embeddings, nn.Linear(1024, 512).to(device), nn.BatchNorm1d(512).to(device), 0),
    )
    mask = torch.rand(clouds.shape[:2], device=device) < 0.9
    yield BALL_MOMENTS, "fp32", (clouds, clouds, mask.float(), 0.2)
    yield FARTHEST_POINTS, "fp32", (clouds, clouds.shape[1] // 4, mask)
    yield KNN, "fp32", (clouds[:, ::4], clouds, 24, mask)
    features = torch.randn(len(clouds), 128, 96, device=device, requires_grad=True)
    yield NEIGHBOR_MAX, "fp32", (features, torch.randint(128, (len(clouds), 128, 10), device=device))


def check_backends(clouds: Tensor, precision: str) -> bool:
    """Print each backend's relative errors and GPU time, and return whether all of them pass."""
    print("| operator | precision | backend | ms | error / reference's | result |\n|---|---|---|--:|---|---|")
    has_passed = True
    for operator, case_precision, arguments in iterate_cases(clouds, precision):
        with DeviceContext(clouds.device, case_precision).autocast():
            for backend in (*DEVICE_BACKENDS[clouds.device.type], REFERENCE):
                if not operator.supports(backend, *arguments):
                    continue
                deviations = verify_backend(operator, backend, *arguments)
                is_correct = all(item.passed for item in deviations)
                has_passed &= is_correct
                seconds = measure_gpu_seconds(operator, backend, arguments) if clouds.is_cuda else torch.nan
                errors = ", ".join(
                    f"{d.quantity} {d.error:.1e} / {d.reference_error:.1e}" for d in deviations
                )
                cells = [operator.name, case_precision, backend, f"{seconds * 1e3:.3f}", errors]
                print(f"| {' | '.join(cells)} | {'ok' if is_correct else 'WRONG'} |", flush=True)
    return has_passed


def check_concurrent_training(workload: Workload) -> bool:
    """Print and return whether a model that trains beside others gets the weights that it gets alone."""
    groups = [ModelGroup(workload, model_count) for model_count in (1, 3)]
    for group in groups:
        group.run_steps(40)
    torch.cuda.synchronize()
    is_equal = all(map(torch.equal, *(group.steps[0].get_state() for group in groups)))
    print(
        f"A model trained beside others equals the same model trained alone: {'ok' if is_equal else 'WRONG'}"
    )
    return is_equal


def count_kernels(workload: Workload) -> int:
    """The kernels and copies that the GPU runs for one training step, its inputs' copies included."""
    candidate = workload.create_tumble_candidate(step_count=1)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        candidate.measure_seconds()
    return sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events())


def benchmark_training(workload: Workload, peers: list[str], step_count: int) -> list[Comparison]:
    peer_candidates = [workload.create_peer_candidate(name, step_count) for name in peers]
    results = compare_candidates(
        "Training step, one model", workload.create_tumble_candidate(step_count), *peer_candidates
    )
    fastest_index = min(range(len(results)), key=lambda index: results[index].peer_seconds)
    group = workload.create_tumble_candidate(step_count, STUDY_MODEL_COUNT)
    return results + compare_candidates(
        f"Training step, per model of {STUDY_MODEL_COUNT}", group, peer_candidates[fastest_index]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--precision", default="auto", choices=["auto", *PRECISIONS])
    default_peers = ["published", "linear, captured", "linear, compiled and captured"]
    parser.add_argument("--peers", nargs="+", default=default_peers, choices=PEERS)
    parser.add_argument("--steps", type=int, default=200, help="per model and round")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--points", type=int, default=1024)
    options = parser.parse_args()
    device = torch.device(options.device)
    if device.type == "cuda" and not torch.cuda.is_available():
        parser.error(f"torch {torch.__version__} finds no CUDA device. For the CPU, run `make bench`.")

    torch.manual_seed(0)
    device_context = DeviceContext(device, select_precision(options.precision, device))
    clouds, labels = (tensor.to(device) for tensor in generate_boxes(1000, options.points))
    workload = Workload(clouds, labels, device_context, options.batch_size)
    print(
        f"{device_context.name}, torch {torch.__version__}, {options.batch_size} x {options.points} points\n"
    )
    has_passed = check_backends(clouds[: options.batch_size], device_context.precision)
    print(f"\n{TABLE_HEADER}")
    for result in benchmark_training(workload, options.peers, options.steps):
        print(format_row(result), flush=True)
    for result in benchmark_scan_methods(workload, max(1, options.steps // 20)):
        print(format_row(result), flush=True)
    if clouds.is_cuda:
        print(f"\nKernels in a training step: {count_kernels(workload)}")
        has_passed &= check_concurrent_training(workload)
    sys.exit(0 if has_passed else "A check failed: see the lines marked WRONG.")


if __name__ == "__main__":
    main()
