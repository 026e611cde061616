#!/bin/sh
# Run inside the base image, by both recipes: install from the folders beside this script.
set -eu
cd "$(dirname "$0")"
export PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore PIP_NO_CACHE_DIR=1

python3 -m pip install --no-index --find-links wheels --no-compile \
    --requirement requirements.txt 'metaclean-fmri[fmriprep,fnirs,graph,tune]'

# What only a compiler or a package's own test suite would read.
packages=$(python3 -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
rm -rf "$packages/torch/include" "$packages/torch/test" "$packages"/torch/lib/*test*.so
find "$packages/torch/bin" -type f ! -name torch_shm_manager -delete
for package in pandas scipy sklearn nibabel nilearn nipype sympy networkx matplotlib mne h5py; do
    find "$packages/$package" -type d -name tests -prune -exec rm -rf {} +
done
# The image is read-only, so what is not compiled now would be compiled at every start.
python3 -m compileall -qq -j 0 --invalidation-mode unchecked-hash "$packages" || true

python3 -c 'import fmriprep_docker, h5py, mne, optuna, torch_geometric'
METACLEAN_REQUIRE_BOUND_OUTPUT=0 metaclean demo -q -o /tmp/metaclean-demo-$$
rm -r /tmp/metaclean-demo-$$
