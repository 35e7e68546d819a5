#!/usr/bin/env bash
# A throwaway single-node SLURM cluster on loopback, for testing job submission.
#
#   eval "$(slurm-local.sh start DIR)"    start or reuse it; sets SLURM_CONF, PATH
#   slurm-local.sh stop DIR               cancel its jobs and stop its daemons
#
# Partitions: "cpu" (default) and "gpu". The GPUs are stand-in files: jobs are
# scheduled on them and get CUDA_VISIBLE_DEVICES, but there is no CUDA device.
# No cgroups are used, so CPU and memory requests are booked but not enforced.
# Configuration, state and logs all live in DIR. Jobs run as the calling user.
#
# Debian packages: slurmctld slurmd slurm-client munge
#
# Settings, read from the environment at start:
#   SLURM_LOCAL_PORT        first of two consecutive TCP ports (16817)
#   SLURM_LOCAL_GPUS        stand-in GPUs (2)
#   SLURM_LOCAL_CPUS        CPUs the node advertises (8)
#   SLURM_LOCAL_MEM_MB      memory the node advertises (16000)
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

die() { echo "slurm-local: $*" >&2; exit 1; }

[[ $# -eq 2 && $1 =~ ^(start|stop)$ ]] || die "usage: $0 start|stop DIR"
dir=$(realpath -m "$2")
user=$(id -un)
host=$(hostname -s)
port=${SLURM_LOCAL_PORT:-16817}
gpus=${SLURM_LOCAL_GPUS:-2}
export SLURM_CONF=$dir/slurm.conf

# Print the pid of daemon $1 if it runs. Its environment must name this
# cluster, so a stale pid file never leads to an unrelated process.
pid_of() {
    local pid
    pid=$(cat "$dir/run/$1.pid" 2>/dev/null) || return 1
    grep -qzxF "SLURM_LOCAL_DAEMON=$dir/$1" "/proc/$pid/environ" 2>/dev/null || return 1
    echo "$pid"
}

# wait_for SECONDS COMMAND...
wait_for() {
    local end=$((SECONDS + $1))
    shift
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < end)) || return 1
        sleep 0.1
    done
}

# launch NAME READY_CHECK COMMAND...: run COMMAND detached unless it is up.
launch() {
    local name=$1 ready=$2
    shift 2
    if ! pid_of "$name" >/dev/null; then
        SLURM_LOCAL_DAEMON=$dir/$name setsid "$@" </dev/null >>"$dir/log/$name.log" 2>&1 &
        echo $! >"$dir/run/$name.pid"
    fi
    wait_for 30 "$ready" || {
        tail -n 15 "$dir/log/$name.log" >&2
        stop
        die "$name did not come up; see $dir/log/$name.log"
    }
}

munge_ready() { munge -n -S "$dir/run/munge.sock"; }
ctld_ready() { scontrol ping | grep -q UP; }
node_ready() { pid_of slurmd && sinfo -h -o %t | grep -qxE 'idle|mix|alloc'; }
queue_empty() { [[ -z $(squeue -h) ]]; }
gone() { ! pid_of "$1"; }

check_host() {
    local tool addresses tools=(munged mungekey slurmctld slurmd sbatch)
    for tool in "${tools[@]}"; do
        command -v "$tool" >/dev/null || die "$tool is not installed"
    done
    [[ $dir =~ ^[A-Za-z0-9_./-]{1,85}$ ]] ||
        die "DIR must be at most 85 plain characters (it holds Unix sockets)"
    # SLURM listens either everywhere or on the address of the host name.
    addresses=$(getent ahostsv4 "$(hostname)" | awk '{print $1}' | sort -u) || true
    [[ $addresses =~ ^127\.[0-9.]+$ ]] ||
        die "the host name must resolve to one loopback address, not '$addresses'"
    addr=$addresses
}

write_config() {
    local i
    # These must be character devices: with plain files jobs are scheduled but
    # CUDA_VISIBLE_DEVICES stays unset.
    for ((i = 0; i < gpus; i++)); do ln -sf /dev/null "$dir/dev/gpu$i"; done
    for ((i = 0; i < gpus; i++)); do
        echo "Name=gpu Type=standin File=$dir/dev/gpu$i Flags=nvidia_gpu_env"
    done >"$dir/gres.conf"
    # Snakemake removes SLURM_* variables before it calls srun inside a job.
    # Without SLURM_CONF, srun reads the system configuration or asks DNS for one.
    printf '#!/bin/sh\nSLURM_CONF=%s exec %s "$@"\n' "$SLURM_CONF" \
        "$(dirname "$(command -v sbatch)")/srun" >"$dir/bin/srun"
    chmod +x "$dir/bin/srun"
    # Keep the system-wide plugin stack out of this cluster.
    : >"$dir/plugstack.conf"
    cat >"$SLURM_CONF" <<CONF
ClusterName=local
SlurmctldHost=$host($addr)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$user
SlurmdUser=$user
AuthType=auth/munge
AuthInfo=socket=$dir/run/munge.sock
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/run/slurmctld.own.pid
SlurmdPidFile=$dir/run/slurmd.own.pid
PlugStackConfig=$dir/plugstack.conf
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
MinJobAge=600
GresTypes=gpu
NodeName=node1 NodeHostname=$host NodeAddr=$addr CPUs=${SLURM_LOCAL_CPUS:-8} RealMemory=${SLURM_LOCAL_MEM_MB:-16000} Gres=gpu:standin:$gpus
PartitionName=cpu Nodes=node1 Default=YES MaxTime=INFINITE State=UP
PartitionName=gpu Nodes=node1 MaxTime=INFINITE State=UP
CONF
}

start() {
    check_host
    mkdir -p "$dir"/{bin,run,log,state,spool,dev}
    pid_of slurmctld >/dev/null || write_config
    [[ -s $dir/munge.key ]] || mungekey --create --keyfile="$dir/munge.key"
    launch munged munge_ready munged --foreground --key-file="$dir/munge.key" \
        --socket="$dir/run/munge.sock" --pid-file="$dir/run/munged.own.pid" \
        --seed-file="$dir/munge.seed"
    launch slurmctld ctld_ready slurmctld -D
    launch slurmd node_ready slurmd -D -N node1
    echo "export SLURM_CONF=$SLURM_CONF"
    echo "export PATH=$dir/bin:\"\$PATH\""
}

stop() {
    local name pid
    if pid_of slurmctld >/dev/null && pid_of slurmd >/dev/null; then
        squeue -h -o %A | xargs -r scancel || true
        wait_for 20 queue_empty || echo "slurm-local: some jobs did not end" >&2
    fi
    for name in slurmd slurmctld munged; do
        if pid=$(pid_of "$name"); then
            kill "$pid"
            wait_for 20 gone "$name" || kill -KILL "$pid"
        fi
        rm -f "$dir/run/$name.pid"
    done
}

"$1"
