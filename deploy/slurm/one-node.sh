#!/bin/bash
# A one-node Slurm on loopback, for trying the Slurm profile. It needs Debian's slurm-wlm and munge, and root.
#
#   deploy/slurm/one-node.sh start DIR && . DIR/env
#   ddecon fit ... --cluster slurm
#   deploy/slurm/one-node.sh stop DIR
#
# Everything that it makes is in DIR. The node claims more CPUs and memory than it has, so that any profile fits.
set -euo pipefail
PATH=$PATH:/usr/sbin

if [[ $# != 2 || ! $1 =~ ^(start|stop)$ ]]; then
    echo "usage: $0 start|stop DIR" >&2
    exit 2
fi
mkdir -p "$2"
dir=$(realpath "$2")
export SLURM_CONF=$dir/slurm.conf

free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# The daemons bind the address of the host's name, so each gets a namespace in which that is localhost.
on_loopback() {
    unshare --uts sh -c 'hostname localhost && exec "$@"' sh "$@" >>"$dir/daemons.log" 2>&1 </dev/null &
    echo $! >"$dir/$1.started"
}

start() {
    mkdir -p "$dir/state" "$dir/spool"
    (umask 077 && head -c 128 /dev/urandom >"$dir/munge.key")
    cat >"$SLURM_CONF" <<CONF
ClusterName=ddecon
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$(free_port)
SlurmdPort=$(free_port)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$dir/munge.socket
SlurmUser=root
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
MailProg=/bin/true
KillWait=2
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
DefMemPerCPU=1000
NodeName=localhost NodeAddr=127.0.0.1 CPUs=64 RealMemory=256000
PartitionName=main Nodes=localhost Default=YES
CONF
    printf 'export SLURM_CONF=%q DASK_JOBQUEUE__SLURM__INTERFACE=lo\n' "$SLURM_CONF" >"$dir/env"
    on_loopback munged --foreground --force --key-file="$dir/munge.key" --socket="$dir/munge.socket" \
        --pid-file="$dir/munged.pid" --seed-file="$dir/munge.seed" --origin=127.0.0.1
    for _ in {1..50}; do [[ -S $dir/munge.socket ]] || sleep 0.1; done
    on_loopback slurmctld -D
    on_loopback slurmd -D
    for _ in {1..100}; do
        [[ $(sinfo --noheader --format=%t 2>/dev/null) == idle ]] && return
        sleep 0.2
    done
    echo "Slurm did not start:" >&2
    tail "$dir/daemons.log" >&2
    stop
    exit 1
}

stop() {
    if [[ -e $dir/slurmctld.started ]] && scancel --partition=main 2>/dev/null; then
        for _ in {1..50}; do [[ -n $(squeue --noheader) ]] && sleep 0.2 || break; done
    fi
    for daemon in slurmd slurmctld munged; do
        [[ -e $dir/$daemon.started ]] || continue
        pid=$(<"$dir/$daemon.started")
        rm "$dir/$daemon.started"
        # After a restart of the machine the number may be another program's.
        grep -qxs "$daemon" "/proc/$pid/comm" && kill "$pid" || continue
        for _ in {1..50}; do grep -qs '^State:.[^Z]' "/proc/$pid/status" && sleep 0.1 || break; done
    done
}

"$1"
