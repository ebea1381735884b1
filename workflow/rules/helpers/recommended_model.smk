# The paths and input functions of ../recommended_model.smk.

from tumble.model_selection import members as model_members

MODEL_DIRECTORY = f"{DATASET_DIRECTORY}/model"
MODEL_LOGS = f"{DATASET_DIRECTORY}/logs/model"
MODEL_MEMBERS = model_members.list_members(config)
MODEL_SEED = config["seeds"][0]
MODEL_PRIORITY = 10  # over the studies' 0
INDEX_TARGETS = [f"{DATASET_DIRECTORY}/search/{name}" for name in ("index.npz", "encoder.pt")]
MODEL_TARGETS = [
    *INDEX_TARGETS,
    *(f"{DATASET_DIRECTORY}/{name}" for name in ("model.pt", "model_report.html", "summary.txt")),
]
REJECTOR = f"{MODEL_DIRECTORY}/rejector.npz"


def request_model(wildcards):
    """The inputs of the target `model`. `tumble train` prints the summary even if no job had to run."""
    report_rule = rules.model_report if is_source_labelled() else rules.library_report
    if not workflow.output_settings.dryrun:
        os.environ.update(TUMBLE_SUMMARY=str(report_rule.output.summary))
    return MODEL_TARGETS if is_source_labelled() else [*INDEX_TARGETS, *report_rule.output]


def track_member_training(wildcards):
    """The param of the any-pose study's job for this run, and the path of that job's output."""
    study_weights = f"{DATASET_DIRECTORY}/weights/{wildcards.run}/seed{wildcards.seed}.pt"
    compute_code_digest("train_member.py")  # a hosted workflow fetches the script's imports here
    return track_training(wildcards) | {"study_weights": study_weights}


def list_member_sources(wildcards):
    sources = {}
    if is_source_labelled() and wildcards.member != model_members.SIZE:
        sources["scans"] = rules.cast_rays.output.scans
    if wildcards.member == model_members.TRAINED:
        sources["trained"] = f"{MODEL_DIRECTORY}/{wildcards.member}/seed{MODEL_SEED}.pt"
    return sources


def compute_pretrained_digest(wildcards):
    if wildcards.member == model_members.PRETRAINED:
        return checkpoint_store.compute_file_digest(config["pretrained"])


def list_member_files():
    files = {}
    for member in MODEL_MEMBERS:
        directory = f"{MODEL_DIRECTORY}/{member}"
        folds = model_members.list_member_folds(member)
        files[f"{member}_encoder"] = f"{directory}/encoder.pt"
        files[f"{member}_embeddings"] = f"{directory}/embeddings.npz"
        files[f"{member}_scores"] = [f"{directory}/fold{fold}.npz" for fold in folds]
    return files
