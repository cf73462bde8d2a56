#!/usr/bin/env bash
# Starts Ray on a Slurm allocation and runs one entry point. From the clone, with its environment active:
#
#   sbatch ray_jobs/slurm.sh train r2r_7b data=/shared/r2r out=/shared/runs/a workers=8
#
# Never run under Slurm. It passes ShellCheck.
#
#SBATCH --job-name=bevinstructor
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=4
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
set -euo pipefail

entry=${1:?Name an entry point: prepare, train, pretrain, sweep or generate.}
shift
case $entry in
    train | pretrain | sweep) set -- "$@" resume=true ;; # a requeued job runs this script again
esac
trap 'scontrol requeue "$SLURM_JOB_ID"; exit' USR1 # the time limit is near

# srun hands these to every node, so the token is in no file and on no command line.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

head=$SLURMD_NODENAME # where this script runs
address=$head:6379
step=(srun --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK")
start=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK")

# Slurm ends these steps, and nothing else, when the script exits.
"${step[@]}" --nodes=1 --ntasks=1 --nodelist="$head" "${start[@]}" --head --port=6379 &
export RAY_API_SERVER_ADDRESS=http://127.0.0.1:8265
timeout 600 bash -c 'until ray job list >/dev/null 2>&1; do sleep 2; done' \
    || { echo "Ray's head did not start within 10 minutes." >&2; exit 1; }

others=$((SLURM_JOB_NUM_NODES - 1))
if ((others)); then
    "${step[@]}" --nodes="$others" --ntasks="$others" --exclude="$head" "${start[@]}" --address="$address" &
fi
python - "$address" "$SLURM_JOB_NUM_NODES" <<'PYTHON'
import sys
import time

import ray

ray.init(sys.argv[1])
deadline = time.monotonic() + 600
while (joined := sum(node["Alive"] for node in ray.nodes())) < int(sys.argv[2]):
    if time.monotonic() > deadline:
        sys.exit(f"Only {joined} of {sys.argv[2]} nodes joined within 10 minutes.")
    time.sleep(2)
PYTHON

# In the background, since a trap waits for a command in the foreground.
ray job submit --working-dir . -- python "ray_jobs/$entry.py" "$@" &
wait $!
