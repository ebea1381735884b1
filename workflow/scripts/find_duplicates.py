from tumble.workflow.startup import start_job

start_job()

from typing import TYPE_CHECKING

from tumble.data.cache import PointCache
from tumble.data.leakage import LeakedShape, find_leaked_shapes
from tumble.io.csv import write_csv
from tumble.runtime.threads import count_usable_threads
from tumble.workflow.job import open_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake) as settings:
    cache = PointCache.load(snakemake.input.cache)
    rows = find_leaked_shapes(cache, count_usable_threads(snakemake.threads), settings["use_size"])
    write_csv(snakemake.output.table, LeakedShape._fields, rows)
