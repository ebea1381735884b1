# The recommended model: embed once with each member's encoder, validate in folds, select, refit, calibrate.


wildcard_constraints:
    member="|".join(MODEL_MEMBERS),
    fold=r"\d+",


rule split_folds:
    input:
        cache=CACHE,
    output:
        folds=f"{MODEL_DIRECTORY}/folds.npz",
    log:
        f"{MODEL_LOGS}/split_folds.log",
    priority: MODEL_PRIORITY
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=request_memory(1000),
        runtime=request_runtime(10),
    params:
        tracked=create_tracked_param(
            "split_folds.py", seed=MODEL_SEED, **select_settings("large_data_shapes", "holdout_fraction")
        ),
    script:
        "../scripts/split_folds.py"


# The number of shapes is unknown until the cache is built. On small data this job and the next two of its
# member write empty files: a Snakemake checkpoint would hide all later jobs from a dry run.
rule train_member:
    input:
        cache=CACHE,
        scans=rules.cast_rays.output.scans,
        folds=rules.split_folds.output.folds,
    output:
        weights=f"{MODEL_DIRECTORY}/{{run}}/seed{{seed}}.pt",
    log:
        f"{MODEL_LOGS}/{{run}}/train_seed{{seed}}.log",
    wildcard_constraints:
        run=model_members.TRAINED,
    priority: MODEL_PRIORITY
    conda:
        ENVIRONMENT
    threads: request_threads()
    resources:
        gpu=count_requested_gpus,
        gpu_model=get_gpu_model,
        mem_mb=request_memory(3000, copies=3),
        runtime=request_runtime(10, passes=count_training_passes),
    params:
        tracked=track_member_training,
    script:
        "../scripts/train_member.py"


rule embed_member:
    input:
        unpack(list_member_sources),
        cache=CACHE,
    output:
        encoder=f"{MODEL_DIRECTORY}/{{member}}/encoder.pt",
        embeddings=f"{MODEL_DIRECTORY}/{{member}}/embeddings.npz",
    log:
        f"{MODEL_LOGS}/{{member}}/embed.log",
    priority: MODEL_PRIORITY
    conda:
        ENVIRONMENT
    threads: request_threads()
    resources:
        gpu=count_requested_gpus,
        gpu_model=get_gpu_model,
        mem_mb=request_memory(3000, copies=4),
        runtime=request_runtime(15, passes=2),
    params:
        tracked=create_tracked_param("embed_member.py", seed=MODEL_SEED, pretrained=compute_pretrained_digest),
    script:
        "../scripts/embed_member.py"


rule validate_fold:
    input:
        folds=rules.split_folds.output.folds,
        embeddings=rules.embed_member.output.embeddings,
    output:
        scores=f"{MODEL_DIRECTORY}/{{member}}/fold{{fold}}.npz",
    log:
        f"{MODEL_LOGS}/{{member}}/fold{{fold}}.log",
    priority: MODEL_PRIORITY
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=request_memory(1500, copies=2),
        runtime=request_runtime(15),
    params:
        tracked=create_tracked_param("validate_member.py"),
    script:
        "../scripts/validate_member.py"


rule select_model:
    input:
        **list_member_files(),
        folds=rules.split_folds.output.folds,
    output:
        **({"refitted_weights": f"{MODEL_DIRECTORY}/refitted.pt"} if config["refit_on_test"] else {}),
        weights=f"{MODEL_DIRECTORY}/selected.pt",
        out_of_fold=f"{MODEL_DIRECTORY}/out_of_fold.npz",
        candidates=f"{DATASET_DIRECTORY}/tables/model_candidates.csv",
    log:
        f"{MODEL_LOGS}/select.log",
    priority: MODEL_PRIORITY
    conda:
        ENVIRONMENT
    threads: request_threads()
    resources:
        mem_mb=request_memory(2000, copies=3),
        runtime=request_runtime(15),
    params:
        tracked=create_tracked_param(
            "select_model.py",
            members=MODEL_MEMBERS,
            settings=select_settings("point_columns", "use_size", "refit_on_test"),
        ),
    script:
        "../scripts/select_model.py"


rule calibrate_model:
    input:
        weights=rules.select_model.output.get("refitted_weights", rules.select_model.output.weights),
        out_of_fold=rules.select_model.output.out_of_fold,
        rejector=REJECTOR,
    output:
        model=f"{DATASET_DIRECTORY}/model.pt",
    log:
        f"{MODEL_LOGS}/calibrate.log",
    priority: MODEL_PRIORITY
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=request_memory(1500, copies=3),
        runtime=request_runtime(10),
    params:
        tracked=create_tracked_param("finalize_model.py", **select_settings("coverage")),
    script:
        "../scripts/finalize_model.py"


# selected.pt has the weights of model.pt, unless `refit_on_test` is set, and doesn't depend on `coverage`.
rule evaluate_model:
    input:
        cache=CACHE,
        weights=rules.select_model.output.weights,
    output:
        predictions=f"{MODEL_DIRECTORY}/predictions.npz",
    log:
        f"{MODEL_LOGS}/evaluate.log",
    priority: MODEL_PRIORITY
    conda:
        ENVIRONMENT
    threads: request_threads()
    resources:
        gpu=count_requested_gpus,
        gpu_model=get_gpu_model,
        mem_mb=request_memory(3000, copies=3),
        runtime=request_runtime(10, passes=config["test_repetitions"]),
    params:
        tracked=create_tracked_param(
            "evaluate_selected_model.py", **select_settings("test_repetitions", "test_seed")
        ),
    script:
        "../scripts/evaluate_selected_model.py"


rule model_tables:
    input:
        checkpoint=rules.calibrate_model.output.model,
        predictions=rules.evaluate_model.output.predictions,
        out_of_fold=rules.select_model.output.out_of_fold,
    output:
        model_table=f"{DATASET_DIRECTORY}/tables/model.csv",
        class_table=f"{DATASET_DIRECTORY}/tables/model_per_class.csv",
        confusion_table=f"{DATASET_DIRECTORY}/tables/model_confusion.csv",
        confusion_figure=f"{DATASET_DIRECTORY}/figures/model_confusion.png",
        other_formats=[
            f"{DATASET_DIRECTORY}/figures/model_confusion.{suffix}"
            for suffix in config["figure_formats"]
            if suffix != "png"
        ],
    log:
        f"{MODEL_LOGS}/tables.log",
    priority: MODEL_PRIORITY
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=request_memory(1500, copies=2),
        runtime=request_runtime(10),
    params:
        tracked=create_tracked_param("tabulate_model.py", is_synthetic=IS_SYNTHETIC),
    script:
        "../scripts/tabulate_model.py"


rule model_report:
    input:
        unpack(list_library_outputs),
        cache=CACHE,
        duplicates=rules.duplicates.output.table,
        checkpoint=rules.calibrate_model.output.model,
        model_table=rules.model_tables.output.model_table,
        class_table=rules.model_tables.output.class_table,
        candidate_table=rules.select_model.output.candidates,
        confusion_figure=rules.model_tables.output.confusion_figure,
    output:
        page=f"{DATASET_DIRECTORY}/model_report.html",
        summary=f"{DATASET_DIRECTORY}/summary.txt",
    log:
        f"{MODEL_LOGS}/report.log",
    priority: MODEL_PRIORITY
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=request_memory(1500),
        runtime=request_runtime(10),
    params:
        tracked=create_tracked_param(
            "write_model_report.py",
            assets=["scripts/tumble/reporting/template.html"],
            config=select_settings(*model_members.REPORTED_SETTINGS),
            is_synthetic=IS_SYNTHETIC,
        ),
    script:
        "../scripts/write_model_report.py"
