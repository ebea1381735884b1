from tumble.workflow.startup import start_job

start_job()

from typing import TYPE_CHECKING

from tumble.data.cache import PointCache
from tumble.io.checkpoints import Checkpoint
from tumble.model_selection.evaluation import evaluate_model
from tumble.workflow.torch_job import open_torch_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_torch_job(snakemake) as (settings, device_context):
    predictions = evaluate_model(
        Checkpoint.load(snakemake.input.weights),
        PointCache.load(snakemake.input.cache),
        settings["test_repetitions"],
        settings["test_seed"],
        device_context,
    )
    predictions.save(snakemake.output.predictions)
