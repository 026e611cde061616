#!/bin/bash
# One subject for each array task, all into one output folder. For 200 subjects:
#   sbatch --array=1-200 array_job.sbatch metaclean.sif FMRIPREP_DIR OUT [options of metaclean bids]
# Submit the same line again to do only what failed or is out of date.
#SBATCH --job-name=metaclean
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=30
#SBATCH --output=metaclean-%A_%a.log
set -euo pipefail

image=$1 fmriprep=$(realpath "$2") out=$(realpath -m "$3")
shift 3
subjects=("$fmriprep"/sub-*/)
subject=${subjects[SLURM_ARRAY_TASK_ID - 1]:?there is no subject for this array task}
mkdir -p "$out"

# --containall hides Slurm's variables, so pass on what the job was granted. The folders keep
# their own paths, so that `metaclean review` finds the runs from outside the container too.
"${APPTAINER:-apptainer}" run --containall --bind "$fmriprep:$fmriprep:ro" --bind "$out" \
    "$image" bids "$fmriprep" "$out" participant \
    --participant-label "$(basename "$subject")" \
    --nprocs "${SLURM_CPUS_PER_TASK:-1}" ${SLURM_MEM_PER_NODE:+--mem "$SLURM_MEM_PER_NODE"} "$@"
