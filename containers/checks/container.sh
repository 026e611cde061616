#!/bin/bash
# Clean a real run in the image, as on a locked-down cluster: container.sh IMAGE BOLD [FLAG...]
# The flags go to Apptainer, such as --unsquash where there is no FUSE.
set -euo pipefail
image=$(realpath "$1") bold=$(realpath "$2")
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# A home that is read-only, and holds a numpy that must not be imported.
packages=$work/home/.local/lib/python3.11/site-packages
mkdir -p "$packages" "$work/out"
echo 'raise SystemExit("a package leaked in from the home folder")' > "$packages/numpy.py"

contained=(--containall --net --network none "$@" --bind "$work/home:/home/user:ro")
contained+=(--bind "$(dirname "$bold"):/in:ro" --bind "$work/out:/out")
"${APPTAINER:-apptainer}" exec "${contained[@]}" "$image" sh -euc '
    export HOME=/home/user
    test ! -w "$HOME"
    test "$(grep -c : /proc/net/dev)" = "$(grep -c -E "^ *(lo|tunl0|sit0):" /proc/net/dev)"
    /.singularity.d/runscript run "/in/$1" -o /out
' check "$(basename "$bold")"

test -s "$work"/out/*_desc-metaclean_bold.nii.gz
test -s "$work"/out/*_desc-metaclean_report.html
echo "Cleaned a run with no network and a read-only home."

in_image() { "${APPTAINER:-apptainer}" exec "${contained[@]}" "$image" "$@"; }
in_image sh -euc '
    export HOME=/home/user
    for out in /tmp/unbound /var/tmp/unbound /dev/shm/unbound /unbound; do
        metaclean run "/in/$1" -o "$out" 2>&1 | grep -q "would vanish"
    done
    python3 -c "import fmriprep_docker, h5py, mne, optuna, torch_geometric"
' check "$(basename "$bold")"
echo "Output folders that are not bound were refused, and every extra imports."

megabytes=$(($(stat --format %s "$image") / 1000000))
echo "The image takes $megabytes MB."
test "$megabytes" -lt 600
