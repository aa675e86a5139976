#!/usr/bin/env bash
# Runs a file of commands here, one after another.
#
#   launch/local.sh [--dry-run] JOBS
#
# A job that fails does not stop the others; one that is stopped (Ctrl-C, status 75) does.
# Run the same file again to resume.
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

(($# == 1)) || fail "give one file of commands"
read_jobs "$1"
failed=0
for job in "${commands[@]}"; do
  printf '%s\n' "$job"
  $dry_run && continue
  status=0
  bash -c "$job" || status=$?
  case $status in
    0) ;;
    75 | 130) exit "$status" ;;
    *) failed=$((failed + 1)) ;;
  esac
done
if ((failed)); then
  echo "${0##*/}: $failed of ${#commands[@]} jobs failed" >&2
  exit 1
fi
