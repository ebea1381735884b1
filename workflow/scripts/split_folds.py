from tumble.workflow.startup import start_job

start_job()

from typing import TYPE_CHECKING

from tumble.data.cache import PointCache
from tumble.model_selection.folds import split_folds
from tumble.workflow.job import open_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake) as settings:
    cache = PointCache.load(snakemake.input.cache)
    folds = split_folds(cache, settings["seed"], settings["large_data_shapes"], settings["holdout_fraction"])
    folds.save(snakemake.output.folds)
