from tumble.workflow.startup import start_job

start_job()

from pathlib import Path
from typing import TYPE_CHECKING

from tumble.data.cache import PointCache
from tumble.studies.random_encoders.embeddings import apply_pose
from tumble.studies.random_encoders.encoder_specs import Variant
from tumble.studies.random_encoders.scoring import save_scores, score_trained_encoder
from tumble.training.classifiers import TrainingTask
from tumble.training.config import TrainingConfig
from tumble.training.resume import ResumeFile
from tumble.workflow.torch_job import open_torch_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_torch_job(snakemake) as (tracked, device_context):
    settings = tracked["settings"]
    output_path = Path(snakemake.output.scores)
    variant = Variant.parse(snakemake.wildcards.variant, training="full")
    probe = snakemake.wildcards.probe
    seed = int(snakemake.wildcards.seed)
    cache = apply_pose(PointCache.load(snakemake.input.cache), variant, settings["rotation_seed"])
    resume = ResumeFile.from_output(
        output_path, [tracked, device_context.device.type], cache.points, cache.labels, cache.split
    )
    name = f"{variant.name} with {probe} head"
    task = TrainingTask(name, seed, cache, cache.get_indices("train"), device_context, resume)
    config = TrainingConfig(seed=seed, **settings["training"])
    save_scores(output_path, [score_trained_encoder(task, config, variant, probe)])
    ResumeFile.discard(output_path)
