from tumble.workflow.startup import start_job

start_job()

from typing import TYPE_CHECKING

from tumble.calibration.checkpoints import calibrate_checkpoint
from tumble.io.checkpoints import Checkpoint
from tumble.workflow.job import open_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake) as tracked:
    checkpoint = calibrate_checkpoint(Checkpoint.load(snakemake.input.weights), tracked["coverage"])
    checkpoint.save(snakemake.output.model)
