from tumble.workflow.startup import start_job

start_job()

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from tumble.model_selection.folds import Folds
from tumble.workflow.checkpoint_store import copy_checkpoint, copy_file, get_handover_path
from tumble.workflow.job import open_job
from tumble.workflow.training_job import compute_training_key, run_training_job
from tumble.workflow.training_queue import TrainingRequest

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

logger = logging.getLogger("tumble.train_member")

with open_job(snakemake) as tracked:
    output_path = Path(snakemake.output.weights)
    study_path = Path(tracked.pop("study_weights"))
    if Folds.load(snakemake.input.folds).is_large:
        # The any-pose study's job has the same key, so whichever runs second finds the other's result.
        wildcards = snakemake.wildcards
        request = TrainingRequest(wildcards.run, int(wildcards.seed), str(output_path), tracked)
        key = compute_training_key(request, snakemake.input.cache)
        if not copy_checkpoint(study_path, key, output_path):
            logger.info("Training %s as a candidate. Set methods=[instant] to do without it.", request.run)
            run_training_job(snakemake, request)
            copy_file(output_path, get_handover_path(study_path, key))
    else:
        logger.info("There are under `large_data_shapes` training shapes, so no encoder is trained.")
        output_path.touch()
