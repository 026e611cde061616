#!/bin/bash
# Run a command beside a one-node Slurm of its own: with_slurm.sh COMMAND [ARGUMENT...]
# Needs root, and Debian's slurm-wlm, munge and iproute2. The daemons live in a private network
# namespace, where they can be reached on loopback only, and end with the command.
set -euo pipefail
if [ -z "${IN_SLURM_NAMESPACE:-}" ]; then
    IN_SLURM_NAMESPACE=1 exec unshare --net --uts "$0" "$@"
fi
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # the resolver ignores IPv4 where 127.0.0.1 is all there is

state=$(mktemp -d)
chmod 755 "$state"
daemons=()
stop() {
    scancel --quiet --user "$(id -un)" || true
    kill "${daemons[@]}" && wait
    rm -rf "$state"
}
trap stop EXIT

export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=check
SlurmctldHost=localhost(127.0.0.1)
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=${SLURM_CHECK_CPUS:-$(nproc)} RealMemory=8192
PartitionName=check Nodes=localhost Default=YES State=UP
CONF

mungekey --create --keyfile "$state/munge.key"
munged --foreground --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munge.pid" --seed-file "$state/munge.seed" 2> "$state/munged.log" &
daemons+=($!)
sleep 1
for daemon in slurmctld slurmd; do
    "$daemon" -D > /dev/null 2>&1 &
    daemons+=($!)
done
for _ in $(seq 30); do
    [ "$(sinfo --noheader --format %T 2> /dev/null)" = idle ] && break
    sleep 1
done
if [ "$(sinfo --noheader --format %T)" != idle ]; then
    tail "$state"/*.log >&2
    exit 1
fi
"$@"
