#!/usr/bin/env bash
# Submits a file of commands as a Slurm job array, with one GPU for each. A job that reaches its
# time limit saves, requeues itself and resumes.
#
#   launch/slurm_array.sh [--dry-run] JOBS [SBATCH_OPTION...]
#
# The options, such as --partition=gpu or --time=1:00:00, override those here and in job.sbatch.
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

read_jobs "${1:-}"
# The commands travel with the job, so editing the file later does not change what is queued.
run sbatch --array="0-$((${#commands[@]} - 1))" --gres=gpu:1 "${@:2}" \
  "$(dirname "$0")/job.sbatch" "${commands[@]}"
