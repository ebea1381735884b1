from tumble.workflow.startup import start_job

start_job()

from typing import TYPE_CHECKING

from tumble.data.cache import PointCache
from tumble.inference.search_index import SearchIndex
from tumble.io.csv import read_csv
from tumble.library import figures
from tumble.library.suspect_labels import SuspectLabel
from tumble.reporting.style import save_figure
from tumble.workflow.job import open_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake) as tracked:
    cache = PointCache.load(snakemake.input.cache)
    index = SearchIndex.load(snakemake.input.search_index)
    footer = "synthetic data" if tracked["is_synthetic"] else ""
    suspects = [
        SuspectLabel(row[0], row[1], row[2], float(row[3])) for row in read_csv(snakemake.input.table)[1]
    ]
    save_figure(figures.draw_suspect_labels(cache, index, suspects), *snakemake.output.figure, footer=footer)
