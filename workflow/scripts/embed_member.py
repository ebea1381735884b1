from tumble.workflow.startup import start_job

start_job()

import os
from pathlib import Path
from typing import TYPE_CHECKING

from tumble.data.cache import PointCache
from tumble.io.checkpoints import Checkpoint
from tumble.io.scans import RayCastScans
from tumble.model_selection.embedding import embed_member
from tumble.model_selection.embedding_store import EmbeddingStore
from tumble.model_selection.members import PRETRAINED, is_skipped
from tumble.workflow.checkpoint_store import FORCED_VARIABLE, compute_content_key
from tumble.workflow.job import open_job
from tumble.workflow.torch_job import open_device

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake) as settings:
    member = snakemake.wildcards.member
    trained_path = snakemake.input.get("trained")
    if trained_path and is_skipped(trained_path):
        for path in snakemake.output:
            Path(path).touch()
    else:
        cache = PointCache.load(snakemake.input.cache)
        source_path = snakemake.config["pretrained"] if member == PRETRAINED else trained_path
        source = Checkpoint.load(source_path) if source_path else None
        store_path = Path(snakemake.output.embeddings).with_name("embedding_store.npz")
        if FORCED_VARIABLE in os.environ:
            store_path.unlink(missing_ok=True)
        store = EmbeddingStore(store_path, compute_content_key(settings, *filter(None, [trained_path])))
        scans_path = snakemake.input.get("scans")
        scans = RayCastScans.load(scans_path) if scans_path else None
        with open_device(snakemake) as device_context:
            encoder, embeddings = embed_member(
                member, cache, settings["seed"], device_context, source, store, scans
            )
        encoder.save(snakemake.output.encoder)
        embeddings.save(snakemake.output.embeddings)
