"""MELODIC's ``--Ostats`` folder, which ICA-AROMA and FIX read."""

from pathlib import Path

import numpy as np

from metaclean.ica.mixture import active_probability
from metaclean.io.atomic import staged_files
from metaclean.io.images import write_image
from metaclean.io.melodic import open_components


def write_thresholded_maps(ica_dir: Path, threshold: float = 0.5) -> None:
    """Write each map's probability of activity, and its z where that reaches ``threshold``."""
    _, image, _, mask = open_components(ica_dir)
    maps = image.read(mask)
    with staged_files(ica_dir / "stats") as staging:
        for number, (z, active) in enumerate(zip(maps, active_probability(maps), strict=True), 1):
            kept = np.where(active >= threshold, z, 0)
            for name, values in (("probmap_", active), ("thresh_zstat", kept)):
                write_image(staging / f"{name}{number}.nii.gz", image, [values[None]], None, mask)
