from tumble.workflow.startup import start_job

start_job()

import json
from typing import TYPE_CHECKING

from tumble.data.cache import PointCache
from tumble.io.embeddings import RECONSTRUCTIONS_VERSION
from tumble.io.storage import save_arrays
from tumble.studies.random_encoders.encoder_specs import Variant
from tumble.studies.random_encoders.reconstruction import reconstruct_test_shapes, select_decoder_class
from tumble.training.config import TrainingConfig
from tumble.training.resume import ResumeFile
from tumble.workflow.torch_job import open_torch_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_torch_job(snakemake) as (tracked, device_context):
    cache = PointCache.load(snakemake.input.cache)
    output_path = snakemake.output.reconstructions
    label = select_decoder_class(cache, tracked["decoder_class"])
    variant = Variant.parse(tracked["variant"])
    resume = ResumeFile.from_output(
        output_path, [tracked, device_context.device.type], cache.points, cache.labels, cache.split
    )
    config = TrainingConfig(**tracked["training"])
    arrays = reconstruct_test_shapes(cache, label, variant, config, device_context, resume)
    save_arrays(
        output_path,
        RECONSTRUCTIONS_VERSION,
        record=json.dumps(tracked | device_context.create_record()),
        **arrays,
    )
    ResumeFile.discard(output_path)
