#!/usr/bin/env bash
# Submits one run on several Slurm nodes. It requeues and resumes at its time limit.
#
#   launch/slurm_multinode.sh [--dry-run] [SBATCH_OPTION...] -- agls --config=... --workdir=DIR
#
# The default is 2 nodes of 4 GPUs. JAX gives each task one GPU, so change --ntasks-per-node and
# --gres together. Every node must see DIR.
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

options=(--nodes=2 --ntasks-per-node=4 --gres=gpu:4)
split_at_dashes "$@"
# --wait ends the others if one task dies, and leaves them time to exit after a checkpoint.
run sbatch "${options[@]}" "$(dirname "$0")/job.sbatch" "srun --wait=120 $job --distributed"
