from tumble.workflow.startup import start_job

start_job()

from pathlib import Path
from typing import TYPE_CHECKING

from tumble.io.storage import save_arrays
from tumble.model_selection.folds import Folds
from tumble.model_selection.heads import FORMAT_VERSION, MemberEmbeddings, score_fold
from tumble.model_selection.members import is_skipped
from tumble.workflow.job import open_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake):
    if is_skipped(snakemake.input.embeddings):
        Path(snakemake.output.scores).touch()
    else:
        embeddings = MemberEmbeddings.load(snakemake.input.embeddings)
        scores = score_fold(embeddings, Folds.load(snakemake.input.folds), int(snakemake.wildcards.fold))
        save_arrays(snakemake.output.scores, FORMAT_VERSION, scores=scores)
