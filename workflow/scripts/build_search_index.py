from tumble.workflow.startup import start_job

start_job()

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tumble.data.cache import FORMAT_VERSION
from tumble.io.checkpoints import Checkpoint
from tumble.io.storage import load_arrays
from tumble.library.embeddings import join_embeddings
from tumble.library.indexing import build_index, build_unlabelled_encoder, list_source_paths
from tumble.model_selection.heads import MemberEmbeddings
from tumble.workflow.job import open_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake) as tracked:
    inputs = snakemake.input
    model = Checkpoint.load(inputs.weights) if inputs.get("weights") else None
    members = list(model.record["member_factors"]) if model else tracked["members"]
    embeddings = join_embeddings([MemberEmbeddings.load(inputs[f"{name}_embeddings"]) for name in members])
    if model is None:
        encoders = {name: Checkpoint.load(inputs[f"{name}_encoder"]) for name in members}
        model = build_unlabelled_encoder(encoders, embeddings.rows.shape[1], tracked["point_columns"])
    cache = load_arrays(inputs.cache, FORMAT_VERSION, "ids", "labels", "classes")
    label_names = np.append(cache["classes"], "")[cache["labels"]]  # UNLABELLED is the last index
    source_paths = list_source_paths(Path(tracked["source"]), Path(snakemake.output.search_index).parents[1])
    build_index(embeddings, model, cache["ids"], label_names, source_paths).save(
        snakemake.output.search_index
    )
    model.save(snakemake.output.encoder)
