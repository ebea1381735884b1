from tumble.workflow.startup import start_job

start_job()

from pathlib import Path
from typing import TYPE_CHECKING

from tumble.library.report import write_library_report
from tumble.workflow.job import open_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake) as tracked:
    outputs = snakemake.output
    write_library_report(
        dict(snakemake.input.items()), Path(outputs.page), Path(outputs.summary), tracked["config"]
    )
