"""Write the simulated study that these tests open, with metaclean as of commit 55f80c5.

    PYTHONPATH=CHECKOUT_OF_55f80c5 python make_study.py /data/study

Records hold the folder's absolute path, so choose a neutral one; then move it here as ``study``.
"""

import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

import metaclean
from metaclean.classify.model import load_model, save_model
from metaclean.cli import main
from metaclean.simulate.run import simulate_run

N_VOLUMES, TR = 40, 2.0
MOTION = ["rot_x", "rot_y", "rot_z", "trans_x", "trans_y", "trans_z"]
RUN = "fmriprep/sub-01/func/sub-01_task-rest"
rng = np.random.default_rng(0)


def command(line):
    assert main(line.split()) == 0


def made(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


def save(path, data, affine):
    image = nib.Nifti1Image(data.round().astype(np.int16), affine)
    image.header.set_xyzt_units("mm", "sec")
    image.header["pixdim"][4] = TR
    image.to_filename(made(path))


def save_run(seed, bold, mask, dummy_scans):
    """Returns the mask, the affine and some head motion."""
    run = simulate_run(seed, N_VOLUMES, TR, voxel_mm=19, n_networks=3, n_artefacts=3).run
    data = np.moveaxis(run.mask.place(run.series), 0, -1)
    data[..., :dummy_scans] *= 1.4
    save(bold, data, run.mask.grid.affine)
    save(mask, run.mask.volume, run.mask.grid.affine)
    return run.mask.volume, run.mask.grid.affine, rng.normal(0, 0.002, (N_VOLUMES, 6)).cumsum(0)


def plain_run():
    motion = save_run(0, "raw/rest.nii.gz", "raw/mask.nii.gz", 2)[2]
    np.savetxt("raw/motion.par", motion, "%.6f")
    Path("raw/noise.txt").write_text("[1, 3, 4]\n")
    command(
        "run raw/rest.nii.gz -o out --mask raw/mask.nii.gz --motion raw/motion.par "
        "--dummy-scans 2 --dim 6 --no-report"
    )
    metaclean.apply_corrections(next(Path("out").glob("*.ica")), "raw/noise.txt")


def derivative():
    image = f"{RUN}_space-T1w"
    bold = f"{image}_desc-preproc_bold.nii.gz"
    mask, affine, motion = save_run(1, bold, f"{image}_desc-brain_mask.nii.gz", 2)
    Path(f"{image}_desc-preproc_bold.json").write_text(json.dumps({"RepetitionTime": TR}))
    description = {"GeneratedBy": [{"Name": "fMRIPrep", "Version": "24.1.1"}]}
    Path("fmriprep/dataset_description.json").write_text(json.dumps(description))
    table = pd.DataFrame(motion, columns=MOTION)
    table["csf"] = 500 + rng.standard_normal(N_VOLUMES)
    table["framewise_displacement"] = np.where(table.index.isin([20, 31]), 0.9, 0.1)
    for index in range(2):
        table[f"non_steady_state_outlier{index:02d}"] = (table.index == index).astype(int)
    table.round(6).to_csv(f"{RUN}_desc-confounds_timeseries.tsv", sep="\t", index=False)
    regions = np.zeros(mask.shape)
    regions[mask] = 1 + np.arange(mask.sum()) * 4 // mask.sum()
    save("atlas-slabs_space-T1w_dseg.nii.gz", regions, affine)
    command(
        "bids fmriprep derivative participant --dim 6 --confounds csf --fd-threshold 0.5 "
        "--atlas atlas-slabs_space-T1w_dseg.nii.gz --no-report --nprocs 1 -w work"
    )
    shutil.rmtree("work", ignore_errors=True)


def feat_folder():
    save_run(3, "rest.feat/filtered_func_data.nii.gz", "rest.feat/mask.nii.gz", 0)
    command("ica rest.feat/filtered_func_data.nii.gz -o rest.feat/filtered_func_data.ica --dim 6")
    command("fix rest.feat --threshold 20")
    Path("rest.feat/hand_labels_noise.txt").write_text("[2, 5, 6]\n")


def classifier():
    """One member of the shipped ensemble, adapted; and what it says of another folder."""
    shipped = load_model()
    save_model("one.safetensors", replace(shipped, members=shipped.members[:1], familiar={}))
    command("adapt rest.feat --model one.safetensors -o site.safetensors")
    Path("one.safetensors").unlink()
    command("label out/rest.ica --model site.safetensors -o site_labels")
    Path("manifest.toml").write_text(MANIFEST)
    command("evaluate manifest.toml --model site.safetensors -o scores")
    shutil.rmtree("scores/work")


def encoder():
    runs = rng.standard_normal((6, 60, 5)).astype(np.float32)
    settings = {"steps": 3, "feedforward": 8, "min_frames": 20, "max_frames": 40}
    fitted = metaclean.VarCoNet(t_r=1.5, **settings).fit(list(runs), groups=[0, 0, 1, 1, 2, 2])
    metaclean.save_encoder(fitted, "encoder.safetensors")
    np.savez("encoded.npz", runs=runs, features=fitted.transform(list(runs)))


MANIFEST = """\
version = 1

[[dataset]]
name = "corrected"
runs = "out/*.ica"

[[dataset]]
name = "feat"
runs = "*.feat"
labels = "hand_labels_noise.txt"
"""

if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    os.chdir(sys.argv[1])
    for step in (plain_run, derivative, feat_folder, classifier, encoder):
        step()
