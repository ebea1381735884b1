from tumble.workflow.startup import start_job

start_job()

from typing import TYPE_CHECKING

from tumble.io.csv import write_csv
from tumble.io.out_of_fold import OutOfFold
from tumble.library.suspect_labels import SuspectLabel, find_suspect_labels
from tumble.workflow.job import open_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake):
    suspects = find_suspect_labels(OutOfFold.load(snakemake.input.out_of_fold))
    write_csv(snakemake.output.table, SuspectLabel._fields, suspects)
