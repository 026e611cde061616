"""Small fMRIPrep trees and FEAT folders of simulated runs, and a plain regression to check by."""

import json
from functools import cache

import nibabel as nib
import numpy as np
import pandas as pd

from metaclean.simulate.run import simulate_run

N_VOLUMES, TR, DUMMIES = 90, 1.5, 2
MOTION = ["rot_x", "rot_y", "rot_z", "trans_x", "trans_y", "trans_z"]
T1W, MNI = "space-T1w", "space-MNI152NLin6Asym_res-02"
SURFACES = ["space-fsLR_den-91k_bold.dtseries.nii", "hemi-L_space-fsaverage5_bold.func.gii"]


@cache
def simulated(seed=0):
    """The run as (x, y, z, volumes) with bright dummy scans, its mask and its affine."""
    run = simulate_run(seed, N_VOLUMES, TR, voxel_mm=8, n_networks=4, n_artefacts=5).run
    data = np.moveaxis(run.mask.place(run.series), 0, -1)
    data[..., :DUMMIES] *= 1.4
    return data, run.mask.volume, run.mask.grid.affine


def save(path, data, affine, t_r=1.0):
    """The header's TR is 1 by default, as fMRIPrep has often left it."""
    image = nib.Nifti1Image(data.astype(np.float32), affine)
    image.header.set_xyzt_units("mm", "sec")
    image.header["pixdim"][4] = t_r
    image.to_filename(path)
    return path


def confounds_table(seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(0, 0.01, (N_VOLUMES, 6)).cumsum(axis=0), columns=MOTION)
    for name in ("global_signal", "csf", "white_matter", "a_comp_cor_00", "a_comp_cor_01"):
        table[name] = 500 + rng.standard_normal(N_VOLUMES)
    table["framewise_displacement"], table["std_dvars"] = 0.1, 1.0
    table.loc[[1, 20, 41], "framewise_displacement"], table.loc[60, "std_dvars"] = 0.9, 3.0
    table.loc[0, ["framewise_displacement", "std_dvars"]] = np.nan
    for index in range(DUMMIES):
        table[f"non_steady_state_outlier{index:02d}"] = (table.index == index).astype(int)
    return table


def save_cifti(path, series):
    vertices = nib.cifti2.BrainModelAxis.from_mask(np.ones(series.shape[1]), "cortex_left")
    axes = (nib.cifti2.SeriesAxis(0, 1.0, len(series)), vertices)
    nib.Cifti2Image(series.astype(np.float32), axes).to_filename(path)


def save_gifti(path, series):
    arrays = [nib.gifti.GiftiDataArray(row, "time series") for row in series.astype(np.float32)]
    meta = nib.gifti.GiftiMetaData(AnatomicalStructurePrimary="CortexLeft")
    nib.GiftiImage(darrays=arrays, meta=meta).to_filename(path)


def add_run(root, name="sub-01_task-rest", seed=0, spaces=(T1W,), surfaces=False):
    """Write one run as fMRIPrep would, and return its folder."""
    folder = root.joinpath(*(p for p in name.split("_") if p[:4] in ("sub-", "ses-")), "func")
    folder.mkdir(parents=True, exist_ok=True)
    data, mask, affine = simulated(seed)
    stems = []
    for space in spaces:
        flip = slice(None, None, -1 if space == MNI else 1)  # another grid, the same time courses
        stems.append(f"{name}_{space}_desc-preproc_bold")
        save(folder / f"{stems[-1]}.nii.gz", data[flip], affine)
        save(folder / f"{name}_{space}_desc-brain_mask.nii.gz", mask[flip], affine)
    if surfaces:
        for ending, write in zip(SURFACES, (save_cifti, save_gifti), strict=True):
            write(folder / f"{name}_{ending}", data[mask][::9].T)
            stems.append(f"{name}_{ending.split('.')[0]}")
    for stem in stems:
        fields = {"RepetitionTime": TR, "StartTime": 0.7, "SkullStripped": False}
        (folder / f"{stem}.json").write_text(json.dumps(fields))
    table = folder / f"{name}_desc-confounds_timeseries.tsv"
    confounds_table(seed).to_csv(table, sep="\t", index=False, na_rep="n/a")
    generator = {"GeneratedBy": [{"Name": "fMRIPrep", "Version": "24.1.1"}]}
    (root / "dataset_description.json").write_text(json.dumps(generator))
    return folder


def tissues(seed=0):
    """Two parts of the simulated head, which stand for white matter and CSF."""
    mask = simulated(seed)[1]
    left = np.arange(len(mask))[:, None, None] < len(mask) // 2
    low = np.arange(mask.shape[2]) < mask.shape[2] // 2
    return {"WM": mask & left & low, "CSF": mask & ~left & low, "GM": mask & ~low}


def add_anatomy(root, subject="sub-01", session=None):
    """A T1w image with its tissue maps and transforms, in its own space and in MNI."""
    name = subject + (f"_{session}" if session else "")
    folder = root.joinpath(*name.split("_"), "anat")
    folder.mkdir(parents=True)
    data, mask, affine = simulated()
    for space, flip in (("", 1), (f"_{MNI}", -1)):
        volumes = {"desc-preproc_T1w": data[..., -1], "desc-brain_mask": mask}
        volumes |= {f"label-{tissue}_probseg": own for tissue, own in tissues().items()}
        for ending, volume in volumes.items():
            save(folder / f"{name}{space}_{ending}.nii.gz", volume[::flip], affine)
            fields = {"SkullStripped": False, "Type": "Brain", "Resolution": "2 mm"}
            (folder / f"{name}{space}_{ending}.json").write_text(json.dumps(fields))
    for way in ("from-T1w_to-MNI152NLin6Asym", "from-MNI152NLin6Asym_to-T1w"):
        (folder / f"{name}_{way}_mode-image_xfm.h5").write_text(way)
    return folder


def make_feat(folder, seed=0, highpass=60):
    """A FEAT folder that has no decomposition yet."""
    data, mask, affine = simulated(seed)
    (folder / "mc").mkdir(parents=True)
    data = data[..., DUMMIES:]
    save(folder / "filtered_func_data.nii.gz", data, affine, TR)
    save(folder / "mask.nii.gz", mask, affine)
    motion = confounds_table(seed)[MOTION].to_numpy()[DUMMIES:]
    np.savetxt(folder / "mc" / "prefiltered_func_data_mcf.par", motion)
    settings = {"tr": TR, "temphp_yn": int(highpass > 0), "paradigm_hp": abs(highpass)}
    lines = (f"# {key}\nset fmri({key}) {value}\n" for key, value in settings.items())
    (folder / "design.fsf").write_text("".join(lines))
    return folder


def make_atlas(path, n_regions=8):
    """Slabs of the simulated head, on the grid of every volume here."""
    _, mask, affine = simulated()
    regions = np.zeros(mask.shape)
    regions[mask] = 1 + np.arange(mask.sum()) * n_regions // mask.sum()
    return save(path, regions, affine)


def series_of(path):
    """Any run as (volumes, locations)."""
    image = nib.load(path)
    if isinstance(image, nib.GiftiImage):
        return np.array([array.data for array in image.darrays], float)
    data = image.get_fdata()
    return data if data.ndim == 2 else data.reshape(-1, data.shape[-1]).T


def regress(series, mixing, noise, confounds=None, aggressive=False):
    """One least-squares fit of everything; the noise and the confounds are then taken out."""
    confounds = np.empty((len(series), 0)) if confounds is None else confounds
    confounds = np.column_stack([np.ones(len(series)), confounds])
    kept = mixing[:, :0] if aggressive else mixing[:, ~noise]
    kept = kept - confounds @ np.linalg.lstsq(confounds, kept)[0]
    removed = np.column_stack([confounds, mixing[:, noise]])
    weights = np.linalg.lstsq(np.column_stack([removed, kept]), series)[0]
    return series - removed @ weights[: removed.shape[1]] + series.mean(axis=0)


def dates_of(folder):
    """When each file that a user would see was last written."""
    paths = (path for path in folder.rglob("sub-*") if path.is_file())
    return {path: path.stat().st_mtime_ns for path in paths if ".locks" not in path.parts}
