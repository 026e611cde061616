#!/bin/sh
# Gather metaclean and its pinned requirements in build/wheels, so that images build offline.
# The CPU build of torch comes from PyTorch's own index: put that in PIP_EXTRA_INDEX_URL.
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}

platforms="--platform manylinux2014_x86_64"
for glibc in $(seq 17 36); do
    platforms="$platforms --platform manylinux_2_${glibc}_x86_64"
done
mkdir -p build/wheels
# shellcheck disable=SC2086
"$python" -m pip download --dest build/wheels --no-deps --only-binary :all: \
    --python-version 3.11 $platforms --requirement containers/requirements.txt

rm -rf build/lib build/wheels/metaclean_fmri-*.whl  # or deleted modules would be shipped
"$python" -m pip wheel --wheel-dir build/wheels --no-deps .
