from tumble.workflow.startup import start_job

start_job()

from pathlib import Path
from typing import TYPE_CHECKING

from tumble.data.cache import PointCache
from tumble.data.scans import scan_training_meshes
from tumble.runtime.threads import count_usable_threads
from tumble.workflow.job import open_job
from tumble.workflow.source_paths import resolve_source

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake) as settings:
    source, ignore = resolve_source(snakemake.config["source"], snakemake.input[:-1], settings["ignore"])
    scan_training_meshes(
        source,
        PointCache.load(snakemake.input.cache),
        Path(snakemake.output.scans).parent,
        up_axis=settings["up_axis"],
        code_digest=settings["code"],
        workers=count_usable_threads(snakemake.threads),
        ignore=ignore,
    ).save(snakemake.output.scans)
