# snakemake --profile profiles/slurm --config dataset=modelnet40
# docs/clusters.md explains what each job asks for.
executor: slurm

# Your site. The model of GPU is a setting of the workflow: --config gpu_model=a100
# default-resources:
#   slurm_account: my_project
#   slurm_partition: main

# Without Slurm's accounting database:
# slurm-status-command: squeue
# slurm-no-account: true

jobs: 20
cores: 4 # for one job
local-cores: 2
retries: 2
keep-going: true
latency-wait: 60

# Short jobs wait in the queue together, and then run one after another.
groups:
  evaluate: evaluate
  score_encoder: score_encoder
group-components:
  evaluate: 10
  score_encoder: 10
