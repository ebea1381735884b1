from tumble.workflow.startup import start_job

start_job()

from typing import TYPE_CHECKING

from tumble.reporting.page import write_page
from tumble.studies.report import build_report
from tumble.workflow.job import open_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake) as settings:
    paths = dict(snakemake.input.items())
    write_page(
        snakemake.output.page,
        build_report(settings["plans"], paths, settings["config"], settings["is_synthetic"]),
    )
