from tumble.workflow.startup import start_job

start_job()

from typing import TYPE_CHECKING

from tumble.workflow.job import open_job
from tumble.workflow.training_job import run_training_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake):
    run_training_job(snakemake)
