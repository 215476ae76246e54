#!/bin/bash
# Eight workers with one GPU each, for a coordinator that runs elsewhere:
#
#   export RTIN_COORDINATOR=https://head:7400 RTIN_CA=keys/ca.crt RTIN_TOKEN_FILE=keys/worker.token
#   sbatch deploy/worker.sbatch gpu.toml
#
# Slurm requeues a preempted job, but not one that reaches its time limit: set --time to the sweep's length.
#
#SBATCH --job-name=rtin-worker
#SBATCH --array=1-8
#SBATCH --gpus=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --signal=B:TERM@150
set -euo pipefail

# A requeued job has the same folder, and uploads what its spool still holds.
name=slurm-$SLURM_ARRAY_JOB_ID-$SLURM_ARRAY_TASK_ID
exec rtinctl worker --config "$1" --name "$name" --data "rtin-workers/$name" --drain-seconds 120
