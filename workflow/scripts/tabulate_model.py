from tumble.workflow.startup import start_job

start_job()

from typing import TYPE_CHECKING

from tumble.analysis.tables import write_table
from tumble.io.checkpoint_metadata import read_checkpoint_metadata
from tumble.io.out_of_fold import OutOfFold
from tumble.io.predictions import Predictions
from tumble.model_report.confusion_figure import draw_confusions
from tumble.model_report.tables import tabulate_classes, tabulate_confusions, tabulate_model
from tumble.reporting.style import save_figure
from tumble.workflow.job import open_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake) as settings:
    predictions = Predictions.load(snakemake.input.predictions)
    out_of_fold = OutOfFold.load(snakemake.input.out_of_fold)
    metadata = read_checkpoint_metadata(snakemake.input.checkpoint)
    confusions = tabulate_confusions(predictions)
    write_table(snakemake.output.model_table, tabulate_model(predictions, out_of_fold, metadata))
    write_table(snakemake.output.class_table, tabulate_classes(predictions, out_of_fold))
    write_table(snakemake.output.confusion_table, confusions)
    figure = draw_confusions(confusions, predictions.classes.tolist())
    footer = "synthetic data" if settings["is_synthetic"] else ""
    save_figure(figure, snakemake.output.confusion_figure, *snakemake.output.other_formats, footer=footer)
