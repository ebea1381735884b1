from tumble.workflow.startup import start_job

start_job()

from pathlib import Path
from typing import TYPE_CHECKING

from tumble.data.build import build_cache
from tumble.runtime.threads import count_usable_threads
from tumble.workflow.job import open_job
from tumble.workflow.source_paths import resolve_source

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake) as settings:
    cache_path = Path(snakemake.output.cache)
    source, ignore = resolve_source(snakemake.config["source"], snakemake.input, settings["ignore"])
    build_cache(
        source,
        cache_path,
        cache_path.with_name("rejected.csv"),
        points=settings["points"],
        seed=settings["sample_seed"],
        test_fraction=settings["test_fraction"],
        skip_unreadable=settings["skip_unreadable"],
        workers=count_usable_threads(snakemake.threads),
        ignore=ignore,
        point_columns=settings["point_columns"],
        use_size=settings["use_size"],
    )
