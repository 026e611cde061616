"""Arrange OpenNeuro ds001769's loose files as MELODIC folders, in DATASET/melodic.

usage: python arrange_ds001769.py DATASET
"""

import shutil
import sys
from pathlib import Path

import numpy as np

from metaclean.io.atomic import staged_files
from metaclean.io.images import open_image, write_image

MAPS = "desc-MELODIC_components.nii.gz"
COPIES = {
    MAPS: "melodic_IC.nii.gz",
    "desc-MELODIC_mixing.tsv": "melodic_mix",
    "desc-MELODIC_componentLabels.txt": "labels.txt",
}


def arrange(dataset: Path) -> None:
    for maps in sorted(dataset.glob(f"sub-*/ses-movie/func/*{MAPS}")):
        prefix = maps.name.removesuffix(MAPS)
        folder = dataset / "melodic" / f"{prefix.rstrip('_')}.ica"
        if folder.exists():
            continue
        bold = open_image(maps.with_name(f"{prefix}desc-denoised_bold.nii.gz"))
        mean = sum(block.sum(axis=0) for _, block in bold.blocks()) / bold.n_volumes
        _, first_maps = next(open_image(maps).blocks())
        with staged_files(folder) as staging:
            for suffix, name in COPIES.items():
                shutil.copyfile(maps.with_name(prefix + suffix), staging / name)
            write_image(staging / "mean.nii.gz", bold, [np.atleast_2d(mean)], None)
            write_image(staging / "mask.nii.gz", bold, [first_maps[:1] != 0], None)
        print(folder)


if __name__ == "__main__":
    arrange(Path(sys.argv[1]))
