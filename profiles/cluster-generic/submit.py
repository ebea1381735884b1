#!/usr/bin/env python3
"""Submit one of Snakemake's job scripts with the resources that it declares, and print the job's id."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

script = Path(sys.argv[1])
job = json.loads(re.findall(r"^# properties = (.*)", script.read_text(), re.MULTILINE)[0])
resources, cores = job["resources"], job["threads"]
mb, minutes = resources["mem_mb"], resources["runtime"]
gpus, model = resources.get("gpu", 0), resources.get("gpu_model")
clock, logs = f"{minutes // 60}:{minutes % 60:02}", ".snakemake/cluster_logs"

# For each scheduler: the command, and what a job with a GPU adds to it. Add your queue and account here.
# PBS, SGE and LSF sites each name their kinds of GPU in their own way, so gpu_model is left to you.
COMMANDS = {
    "pbs": (
        f"qsub -V -j oe -o {logs}/ -l walltime={clock}:00 -l select=1:ncpus={cores}:mem={mb}mb",
        f":ngpus={gpus}",
    ),
    "sge": (
        f"qsub -terse -V -cwd -j y -o {logs}/ -pe smp {cores} -l h_rt={clock}:00,mem_free={mb // cores}M",
        f",gpu={gpus}",
    ),
    "lsf": (
        f"bsub -o {logs}/%J.out -W {clock} -n {cores} -R span[hosts=1] -R rusage[mem={mb}MB]",
        f" -gpu num={gpus}",
    ),
    "slurm": (
        f"sbatch --parsable -o {logs}/%j.out -t {minutes} -c {cores} --mem {mb}",
        f" --gpus={model}:{gpus}" if model else f" --gpus={gpus}",
    ),
}

scheduler = os.environ.get("TUMBLE_SCHEDULER")
if scheduler not in COMMANDS:
    sys.exit(f"Set TUMBLE_SCHEDULER to one of {', '.join(COMMANDS)}.")
command, with_gpu = COMMANDS[scheduler]
Path(logs).mkdir(parents=True, exist_ok=True)
answer = subprocess.check_output([*(command + with_gpu * bool(gpus)).split(), script], text=True)
print(re.findall(r"\d+", answer)[0])
