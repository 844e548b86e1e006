#!/bin/bash
# Runs a command against a one-node SLURM cluster that listens on loopback only, then stops it:
#
#   scripts/local-slurm.sh affectscope run example --out runs/x --set execution.executor=slurm
#
# Needs root and Debian's slurmctld, slurmd, slurm-client and munge. It reads and changes nothing
# of any SLURM that is set up on the machine. Exits with 77 where it cannot run.
set -euo pipefail
PATH=$PATH:/usr/sbin
[ $# -gt 0 ] || { echo "usage: $0 COMMAND [ARGUMENT...]" >&2; exit 2; }
[ "$(id -u)" = 0 ] || { echo "$0: slurmd needs root" >&2; exit 77; }
# SLURM's daemons listen on whatever address the host's name has.
getent ahostsv4 "$(hostname)" | grep -q '^127\.' || {
    echo "$0: $(hostname) must resolve to a loopback address" >&2
    exit 77
}

home=$(mktemp -d)
daemons=()
stop() {
    if [ ${#daemons[@]} = 3 ]; then
        scancel --me --signal=KILL --full || true
        scancel --me || true
        for _ in $(seq 50); do [ -n "$(squeue --noheader)" ] && sleep 0.2 || break; done
    fi
    kill "${daemons[@]}" 2>/dev/null || true
    wait
    rm -rf "$home"
}
trap stop EXIT

read -r controller_port node_port < <(python3 -c '
import socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(each.getsockname()[1] for each in sockets))')
memory_mb=$(awk '/MemTotal/ { print int($2 / 1024) }' /proc/meminfo)

export SLURM_CONF=$home/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=local
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
# A requeued job waits for its credential to expire.
AuthInfo=socket=$home/munge.socket,cred_expire=5
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdLogFile=$home/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
KillWait=2
NodeName=node NodeAddr=127.0.0.1 NodeHostname=localhost CPUs=$(nproc) RealMemory=$memory_mb
PartitionName=main Nodes=node Default=YES State=UP
CONF
mkdir "$home/state" "$home/spool"
(umask 077 && head -c 128 /dev/urandom >"$home/munge.key")

munged --foreground --force --socket="$home/munge.socket" --key-file="$home/munge.key" \
    --pid-file="$home/munge.pid" --seed-file="$home/munge.seed" >"$home/munged.log" 2>&1 &
daemons+=($!)
for _ in $(seq 100); do [ -S "$home/munge.socket" ] && break || sleep 0.1; done
slurmctld -D >/dev/null 2>&1 &
daemons+=($!)
slurmd -D -N node >/dev/null 2>&1 &
daemons+=($!)

for _ in $(seq 100); do
    if [ "$(sinfo --noheader --format=%T 2>/dev/null)" = idle ]; then
        "$@"
        exit
    fi
    sleep 0.2
done
echo "$0: SLURM did not start" >&2
tail "$home"/*.log >&2
exit 1
