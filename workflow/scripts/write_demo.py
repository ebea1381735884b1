from tumble.workflow.startup import start_job

start_job()

from pathlib import Path
from typing import TYPE_CHECKING

from tumble.data.demo import write_demo
from tumble.workflow.job import open_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake) as settings:
    write_demo(Path(snakemake.output[0]), settings["train"], settings["test"], settings["seed"])
