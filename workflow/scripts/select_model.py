from tumble.workflow.startup import start_job

start_job()

from typing import TYPE_CHECKING

import numpy as np

from tumble.io.checkpoints import Checkpoint
from tumble.io.storage import load_arrays
from tumble.model_selection.assembly import assemble_model, collect_out_of_fold
from tumble.model_selection.folds import Folds
from tumble.model_selection.heads import FORMAT_VERSION, MemberEmbeddings
from tumble.model_selection.members import is_skipped
from tumble.model_selection.selection import select_model, write_candidates
from tumble.workflow.job import open_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake) as tracked:
    inputs = snakemake.input
    folds = Folds.load(inputs.folds)
    fold_scores = {
        member: [load_arrays(path, FORMAT_VERSION)["scores"] for path in inputs[f"{member}_scores"]]
        for member in tracked["members"]
        if not is_skipped(inputs[f"{member}_encoder"])
    }
    selection = select_model(fold_scores, folds)
    write_candidates(snakemake.output.candidates, selection)

    members = selection.selected.factors
    encoders = {member: Checkpoint.load(inputs[f"{member}_encoder"]) for member in members}
    embeddings = {member: MemberEmbeddings.load(inputs[f"{member}_embeddings"]) for member in members}
    is_fitted = folds.is_train
    model = assemble_model(selection, encoders, embeddings, folds, is_fitted, tracked["settings"])
    model.save(snakemake.output.weights)
    if tracked["settings"]["refit_on_test"]:
        is_fitted = np.ones_like(is_fitted)
        refitted = assemble_model(selection, encoders, embeddings, folds, is_fitted, tracked["settings"])
        refitted.save(snakemake.output.refitted_weights)
    collect_out_of_fold(selection, model, embeddings, folds, is_fitted).save(snakemake.output.out_of_fold)
