from tumble.workflow.startup import start_job

start_job()

from typing import TYPE_CHECKING

from tumble.data.cache import PointCache
from tumble.inference.search_index import SearchIndex
from tumble.io.csv import write_csv
from tumble.library import figures
from tumble.reporting.style import save_figure
from tumble.workflow.job import open_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake) as tracked:
    outputs = snakemake.output
    cache = PointCache.load(snakemake.input.cache)
    index = SearchIndex.load(snakemake.input.search_index)
    footer = "synthetic data" if tracked["is_synthetic"] else ""
    save_figure(figures.draw_search_examples(cache, index), *outputs.search_figure, footer=footer)
    save_figure(figures.draw_duplicate_groups(cache, index), *outputs.duplicate_figure, footer=footer)
    groups = enumerate(cache.list_duplicate_groups(), 1)
    rows = [(number, index.ids[shape], index.labels[shape]) for number, group in groups for shape in group]
    write_csv(outputs.duplicate_group_table, ["group", "id", "label"], rows)
