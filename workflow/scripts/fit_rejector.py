from tumble.workflow.startup import start_job

start_job()

from typing import TYPE_CHECKING

from tumble.io.out_of_fold import OutOfFold
from tumble.library.embeddings import join_embeddings
from tumble.library.unknown_shapes import calibrate_rejector
from tumble.model_selection.heads import MemberEmbeddings
from tumble.workflow.job import open_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake):
    out_of_fold = OutOfFold.load(snakemake.input.out_of_fold)
    members = [
        MemberEmbeddings.load(snakemake.input[f"{name}_embeddings"]) for name in out_of_fold.part_names
    ]
    calibrate_rejector(join_embeddings(members), out_of_fold).save(snakemake.output.rejector)
