"""A 20-run study of real scans, two of them broken, through ``metaclean bids``.

python benchmarks/bids_study.py make DIR      lay the runs out as fMRIPrep would, in DIR/fmriprep
python benchmarks/bids_study.py check DIR OUT compare OUT with a plain numpy regression
python benchmarks/bids_study.py run DIR [options of metaclean bids]   both, timed, and a rerun
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

SOURCES = ("forrest", "happy", "opennft", "pyneal", "pynealslab")
MOTION = ["rot_x", "rot_y", "rot_z", "trans_x", "trans_y", "trans_z"]
TRUNCATED, SHORT_TABLE = "sub-03_ses-1_task-rest", "sub-08_ses-2_task-rest"
CAUSES = {TRUNCATED: "truncated", SHORT_TABLE: "rows, but the run has"}
TOLERANCE = 1e-4  # of the mean intensity


def runs() -> dict[str, tuple[str, int]]:
    """Each run's name, with its source scan and its dummy scans, so that no two are the same."""
    names = [f"sub-{s:02d}_ses-{session}_task-rest" for s in range(1, 11) for session in (1, 2)]
    return {name: (SOURCES[i % 5], i // 5) for i, name in enumerate(names)}


def prefix(root: Path, name: str) -> str:
    return str(root.joinpath(*name.split("_")[:2], "func", name))


def make(folder: Path, data: Path) -> None:
    for name, (source, dummies) in runs().items():
        scan, start = data / "runs" / source, prefix(folder / "fmriprep", name)
        Path(start).parent.mkdir(parents=True, exist_ok=True)
        bold = Path(f"{start}_desc-preproc_bold.nii.gz")
        shutil.copyfile(scan / "bold.nii.gz", bold)
        shutil.copyfile(scan / "bold.json", f"{start}_desc-preproc_bold.json")
        shutil.copyfile(scan / "mask.nii.gz", f"{start}_desc-brain_mask.nii.gz")
        table = pd.DataFrame(np.loadtxt(scan / "motion.par"), columns=MOTION)
        for volume in range(dummies):
            table[f"non_steady_state_outlier{volume:02d}"] = (table.index == volume).astype(int)
        table = table[:-5] if name == SHORT_TABLE else table
        table.to_csv(f"{start}_desc-confounds_timeseries.tsv", sep="\t", index=False)
        if name == TRUNCATED:
            bold.write_bytes(bold.read_bytes()[: bold.stat().st_size // 2])


def error_of(source: str, output: str, dummies: int) -> float:
    """The largest difference from soft regression, as a share of the mean intensity."""
    mask = np.asanyarray(nib.load(f"{source}_desc-brain_mask.nii.gz").dataobj) > 0
    images = [nib.load(f"{source}_desc-preproc_bold.nii.gz"), nib.load(f"{output}_bold.nii.gz")]
    before, after = (np.asanyarray(image.dataobj)[mask].T.astype(float) for image in images)
    t_r = json.loads(Path(f"{source}_desc-preproc_bold.json").read_text())["RepetitionTime"]
    assert np.isclose(images[1].header.get_zooms()[3], t_r)
    mixing = pd.read_table(f"{output}_mixing.tsv").to_numpy()[dummies:]
    noise = np.array(pd.read_table(f"{output}_metrics.tsv").label == "noise")
    assert noise.any() and not noise.all()
    mixing = mixing - mixing.mean(axis=0)
    before[dummies:] -= mixing[:, noise] @ (np.linalg.pinv(mixing)[noise] @ before[dummies:])
    return float(np.abs(after - before).max() / before.mean())


def check(folder: Path, out: Path) -> bool:
    errors, clear = [], 0
    for name, (_, dummies) in runs().items():
        start = prefix(out, name)
        if name in CAUSES:
            message = (out / "logs" / "failed" / f"{name}.txt").read_text()
            print(message, end="")
            clear += CAUSES[name] in message and not any(Path(start).parent.iterdir())
        else:
            source = prefix(folder / "fmriprep", name)
            errors.append(error_of(source, f"{start}_desc-metaclean", dummies))
    right = sum(error < TOLERANCE for error in errors)
    print(f"{right} right results (largest error {max(errors):.0e}) and {clear} clear errors")
    return (right, clear) == (18, 2)


def timed(folder: Path, out: Path, options: list[str]) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "metaclean", "bids", folder / "fmriprep", out, "participant"]
    status = subprocess.run([*command, "--mode", "soft", *options], check=False).returncode
    assert status == 1, "the broken runs must make the exit status 1"
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("action", choices=["make", "check", "run"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    arguments, rest = parser.parse_known_args()
    folder = arguments.folder
    if arguments.action == "check":
        return not check(folder, Path(*rest))
    make(folder, arguments.data)
    if arguments.action == "make":
        return 0
    out = folder / "metaclean"
    first, second = timed(folder, out, rest), timed(folder, out, rest)
    print(f"The study took {first:.1f} s, and a rerun {second:.1f} s")
    return not check(folder, out)


if __name__ == "__main__":
    sys.exit(main())
