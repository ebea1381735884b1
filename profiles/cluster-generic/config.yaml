# TUMBLE_SCHEDULER=pbs snakemake --profile profiles/cluster-generic --config dataset=modelnet40
# TUMBLE_SCHEDULER is pbs, sge, lsf or slurm. Your site's queue and account go in submit.py.
executor: cluster-generic
cluster-generic-submit-cmd: submit.py
cluster-generic-status-cmd: status.sh
cluster-generic-cancel-cmd: cancel.sh

jobs: 20
cores: 4 # for one job
local-cores: 2
retries: 2
keep-going: true
latency-wait: 60
max-status-checks-per-second: 1

# Short jobs wait in the queue together, and then run one after another.
groups:
  evaluate: evaluate
  score_encoder: score_encoder
group-components:
  evaluate: 10
  score_encoder: 10
