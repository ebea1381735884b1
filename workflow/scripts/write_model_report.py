from tumble.workflow.startup import start_job

start_job()

from pathlib import Path
from typing import TYPE_CHECKING

from tumble.library.report import build_library_sections
from tumble.model_report.report import write_model_report
from tumble.workflow.job import open_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake) as settings:
    inputs = dict(snakemake.input.items())
    write_model_report(
        inputs,
        snakemake.output.page,
        snakemake.output.summary,
        settings["config"],
        settings["is_synthetic"],
        build_library_sections(inputs, Path(snakemake.output.page).parent),
    )
