from tumble.workflow.startup import start_job

start_job()

import json
from typing import TYPE_CHECKING

import numpy as np

from tumble.data.cache import PointCache
from tumble.io.embeddings import EMBEDDINGS_VERSION
from tumble.io.storage import save_arrays
from tumble.studies.random_encoders.embeddings import apply_pose, compute_embeddings
from tumble.studies.random_encoders.encoder_specs import Variant
from tumble.workflow.torch_job import open_torch_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_torch_job(snakemake) as (tracked, device_context):
    variant = Variant.parse(snakemake.wildcards.variant)
    seed = int(snakemake.wildcards.seed)
    cache = apply_pose(PointCache.load(snakemake.input.cache), variant, tracked["settings"]["rotation_seed"])
    indices = cache.get_indices("test") if snakemake.wildcards.part else np.arange(len(cache.ids))
    save_arrays(
        snakemake.output.embeddings,
        EMBEDDINGS_VERSION,
        embeddings=compute_embeddings(cache, variant, seed, indices, device_context),
        ids=cache.ids[indices],
        labels=cache.labels[indices],
        split=cache.split[indices],
        classes=cache.classes,
        record=json.dumps({"variant": variant.name, "seed": seed, **device_context.create_record()}),
    )
