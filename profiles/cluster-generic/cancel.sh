#!/bin/sh
case $TUMBLE_SCHEDULER in
    pbs | sge) qdel "$@" ;;
    lsf) bkill "$@" ;;
    slurm) scancel "$@" ;;
esac
