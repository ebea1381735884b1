from tumble.workflow.startup import start_job

start_job()

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tumble.calibration.rejection import Rejector
from tumble.io.checkpoints import Checkpoint
from tumble.io.out_of_fold import OutOfFold
from tumble.model_selection.prediction_sets import calibrate_sets
from tumble.workflow.checkpoint_store import compute_content_key, restore_checkpoint
from tumble.workflow.job import open_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake) as tracked:
    key = compute_content_key(tracked, *snakemake.input)
    if not restore_checkpoint(Path(snakemake.output.model), key):
        out_of_fold = OutOfFold.load(snakemake.input.out_of_fold)
        checkpoint = calibrate_sets(
            Checkpoint.load(snakemake.input.weights), out_of_fold, tracked["coverage"]
        )
        rejection = Rejector.load(snakemake.input.rejector).to_tensors()
        replace(checkpoint, rejection=rejection, record=checkpoint.record | {"key": key}).save(
            snakemake.output.model
        )
