"""One rule: given labels, else corrections, else a person's label file, else the model's."""

import numpy as np
import pytest
from nipype import Node

from nipype_interfaces import Label
from tests.bids.trees import DUMMIES, N_VOLUMES, make_feat
from tests.routes.study import (
    CORRECTIONS,
    DIM,
    QUICK,
    assert_cleaned,
    command,
    model_noise,
    only,
    record_of,
    write_noise,
)

HAND = "hand_labels_noise.txt"
ICA = "filtered_func_data.ica"
EVERY = np.arange(N_VOLUMES - DUMMIES)
# The files in a FEAT folder. The first of them wins, and holds [2].
CASES = [
    [HAND],
    [f"{ICA}/{HAND}"],
    [f"{ICA}/labels.txt"],
    [f"{ICA}/{CORRECTIONS}", HAND, f"{ICA}/{HAND}"],
    [CORRECTIONS, HAND],
    [],
]


@pytest.mark.parametrize("files", CASES, ids=lambda files: "+".join(files) or "none")
def test_fix_clean_and_the_label_node_take_the_same_labels(files, tmp_path):
    feat = make_feat(tmp_path / "rest.feat")
    bold, ica = feat / "filtered_func_data.nii.gz", feat / ICA
    command("ica", bold, "-o", ica, "--dim", DIM)
    command("label", ica)
    for number, name in enumerate(files, start=2):
        write_noise(feat / name, [number])
    noise = [2] if files else model_noise(ica)

    command("fix", feat)
    assert_cleaned(feat / "filtered_func_data_clean.nii.gz", bold, ica, noise, EVERY)
    for folder in (feat, ica):
        command("clean", bold, "--ica", folder, "-o", "x.nii", "--mode", "soft")
        assert_cleaned("x.nii", bold, ica, noise, EVERY)
    label = Node(Label(ica_dir=feat), "label", base_dir=tmp_path)
    assert label.run().outputs.noise_components == noise

    given = write_noise("given.txt", [7])
    command("clean", bold, "--ica", feat, "--labels", given, "-o", "x.nii", "--mode", "soft")
    assert_cleaned("x.nii", bold, ica, [7], EVERY)


@pytest.mark.parametrize("route", ["run", "bids"])
def test_a_rerun_takes_a_persons_labels_and_keeps_them(route, scan):
    start = {
        "run": ["run", scan.bold, "-o", "out", "--mask", scan.mask],
        "bids": ["bids", scan.root, "out", "participant", "--nprocs", 1],
    }[route] + QUICK
    command(*start)
    ica, cleaned = only("out", "*.ica"), only("out", "*metaclean_bold.nii.gz")
    for name, noise in ((HAND, [2]), (CORRECTIONS, [3, 4])):
        text = write_noise(ica / name, noise).read_text()
        command(*start)
        assert_cleaned(cleaned, scan.bold, ica, noise)
        assert record_of(cleaned)["noise_components"] == noise
        assert (ica / name).read_text() == text
