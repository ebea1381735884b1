"""The context of a job that computes with torch."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from tumble.errors import TumbleError
from tumble.ops.precision import select_precision
from tumble.runtime.device import DeviceContext, keep_freed_memory, select_device
from tumble.runtime.threads import count_usable_threads
from tumble.workflow.job import open_job

logger = logging.getLogger(__name__)


@contextmanager
def open_device(snakemake: Any) -> Iterator[DeviceContext]:
    """Select the job's device, precision and thread count from its config, resources and `tracked` param."""
    torch.set_num_threads(count_usable_threads(snakemake.threads))
    keep_freed_memory()
    is_cluster_job = "TUMBLE_CLUSTER_JOB" in os.environ
    device = select_device(snakemake.config["device"], snakemake.resources.gpu, is_cluster_job)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    precision = select_precision(snakemake.params.tracked.get("precision", "fp32"), device)
    device_context = DeviceContext(device, precision)
    if device.type == "cpu":
        logger.info("No GPU in use: running on the CPU (%s) in %s.", device_context.name, precision)
    else:
        logger.info("Running on %s (%s) in %s.", device, device_context.name, precision)
    try:
        yield device_context
    except torch.OutOfMemoryError as error:
        raise TumbleError(
            "The GPU ran out of memory. Lower `batch_size` or `points`, or set device=cpu. "
            f"({str(error).split('. GPU')[0]})"
        ) from error


@contextmanager
def open_torch_job(snakemake: Any) -> Iterator[tuple[dict[str, Any], DeviceContext]]:
    """`open_job` and `open_device` together: yields the rule's `tracked` param and its device."""
    with open_job(snakemake) as tracked, open_device(snakemake) as device_context:
        yield tracked, device_context
