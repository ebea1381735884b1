from tumble.workflow.startup import start_job

start_job()

from typing import TYPE_CHECKING

from tumble.data.cache import PointCache
from tumble.evaluation.protocol import evaluate_checkpoint
from tumble.io.checkpoints import Checkpoint
from tumble.workflow.torch_job import open_torch_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_torch_job(snakemake) as (settings, device_context):
    evaluate_checkpoint(
        Checkpoint.load(snakemake.input.model),
        PointCache.load(snakemake.input.cache),
        snakemake.wildcards.tests.split("+"),
        settings["test_repetitions"],
        settings["test_seed"],
        device_context,
        snakemake.config["network"],
        **settings["sweep"],
    ).save(snakemake.output.predictions)
