#!/bin/bash
# The 20-run study through Nipype's SLURM plugin and, given an image, through the array job.
# From the repository's root: containers/checks/with_slurm.sh containers/checks/slurm.sh [IMAGE]
set -euo pipefail
image=${1:-}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python benchmarks/bids_study.py run "$work" --data "${DATA:-../shared/data}" \
    --plugin SLURM --sbatch-args=--time=10 --no-report

if [ -n "$image" ]; then
    # The two tasks with a broken run fail, and so does sbatch --wait.
    sbatch --wait --array=1-10 --output "$work/task-%a.log" containers/array_job.sbatch \
        "$(realpath "$image")" "$work/fmriprep" "$work/array" --no-report || true
    tail --quiet --lines 1 "$work"/task-*.log
    python benchmarks/bids_study.py check "$work" "$work/array"
fi
