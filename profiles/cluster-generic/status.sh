#!/bin/sh
# Says whether job $1 is still queued or running. One that has left the queue is reported as a success:
# Snakemake then looks for its outputs, which only a job that succeeded leaves, and retries without them.
case $TUMBLE_SCHEDULER in
    pbs) queue=$(qselect -u "$(id -un)") ;;
    sge) queue=$(qstat) ;;
    lsf) queue=$(bjobs -noheader -o jobid) ;;
    slurm) queue=$(squeue --me --noheader --format %i) ;;
esac || queue=$1 # a scheduler that doesn't answer has not ended the job

if echo "$queue" | grep -Eq "^ *$1([^0-9]|$)"; then echo running; else echo success; fi
