from tumble.workflow.startup import start_job

start_job()

from typing import TYPE_CHECKING

# The measure `ami` imports this, which takes a second. Imported here, it is loaded once, by the fork server.
import sklearn.cluster  # noqa: F401

from tumble.data.cache import PointCache
from tumble.studies.random_encoders.embeddings import apply_pose
from tumble.studies.random_encoders.encoder_specs import Variant
from tumble.studies.random_encoders.scoring import save_scores, score_frozen_encoder
from tumble.workflow.torch_job import open_torch_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_torch_job(snakemake) as (tracked, device_context):
    settings = tracked["settings"]
    variant = Variant.parse(snakemake.wildcards.variant)
    seed = int(snakemake.wildcards.seed)
    cache = apply_pose(PointCache.load(snakemake.input.cache), variant, settings["rotation_seed"])
    scores = score_frozen_encoder(
        cache, variant, seed, settings["measures"], settings["cluster_split"], device_context
    )
    save_scores(snakemake.output.scores, scores)
