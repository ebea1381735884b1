#!/usr/bin/env bash
# Runs a command beside a one-node Slurm, as root: one_node_slurm.sh COMMAND...
#
# It all happens in namespaces of its own. The only network is loopback, the machine's /etc/slurm is hidden
# rather than changed, and the daemons and their jobs end with the command.
set -euo pipefail

if [[ $$ != 1 || -z ${TUMBLE_TEST_SLURM:-} ]]; then
    TUMBLE_TEST_SLURM=1 exec unshare --net --uts --mount --pid --fork --kill-child --mount-proc "$0" "$@"
fi

hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, glibc tells Slurm that there is no IPv4
mount -t tmpfs -o mode=755 tmpfs /etc/slurm
cp "$(dirname "$0")/slurm.conf" /etc/slurm/
unset SLURM_CONF
(
    cd /etc/slurm
    mkdir state spool
    mknod gpu0 c 1 3
    mknod gpu1 c 1 5
    echo "Name=gpu Type=t4 File=$PWD/gpu[0-1]" >gres.conf
    mungekey --create --keyfile munge.key
    munged --socket="$PWD/munge.socket" --key-file="$PWD/munge.key" \
        --pid-file="$PWD/munged.pid" --log-file="$PWD/munged.log" --seed-file="$PWD/munged.seed"
    slurmctld
    slurmd -N localhost
)
if ! timeout 60 sh -c 'until [ "$(sinfo --noheader --format %T)" = idle ]; do sleep 0.5; done'; then
    tail /etc/slurm/*.log
    exit 1
fi
"$@"
