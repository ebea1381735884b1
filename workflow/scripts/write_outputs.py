from tumble.workflow.startup import start_job

start_job()

from typing import TYPE_CHECKING

# The plan's functions import these. Imported here, they are loaded once, by the fork server.
import matplotlib.backends.backend_agg
import matplotlib.figure  # noqa: F401
import scipy.spatial  # noqa: F401

from tumble.studies.outputs import write_outputs
from tumble.workflow.job import open_job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with open_job(snakemake) as settings:
    write_outputs(settings["plan"], dict([*snakemake.input.items(), *snakemake.output.items()]))
