import nibabel as nib
import numpy as np
import pytest
import torch

from metaclean.core.options.training import StageSettings
from metaclean.ica.pica import probabilistic_ica
from metaclean.simulate.run import simulate_run
from metaclean.training.cache import cache_runs
from metaclean.training.manifest import read_manifests
from metaclean.training.variants import Reference, carry_labels

TINY = StageSettings(
    steps=2, cycles=1, batch_maps=2, batch_series=4, pairs=1, inner_steps=1, head_steps=1
)
TINY_FLAGS = ["--steps", "2", "--cycles", "1", "--batch-maps", "2", "--batch-series", "4"]
CPU = torch.device("cpu")


def write_folder(folder, decomposition, targets=None):
    """A MELODIC folder written with nibabel and numpy alone."""
    folder.mkdir(parents=True)
    mask = decomposition.mask
    volumes = {
        "melodic_IC": np.moveaxis(mask.place(decomposition.maps), 0, -1),
        "mean": mask.place(decomposition.mean),
        "mask": mask.volume.astype("f4"),
    }
    for name, volume in volumes.items():
        nib.save(nib.Nifti1Image(volume, mask.grid.affine), folder / f"{name}.nii")
    np.savetxt(folder / "melodic_mix", decomposition.mixing)
    (folder / "log.txt").write_text(f"melodic -i bold --tr={decomposition.t_r}\n")
    if targets is not None:
        (folder / "hand_labels_noise.txt").write_text(
            str((np.flatnonzero(targets == 0) + 1).tolist())
        )
    return folder


@pytest.fixture(scope="session")
def simulated():
    """Three decompositions of simulated runs, each with the targets of its true sources."""
    found = []
    for seed in (11, 12, 13):
        truth = simulate_run(seed, n_volumes=120, voxel_mm=4.5, n_networks=6, n_artefacts=8)
        decomposition = probabilistic_ica(truth.run, dim=14).decomposition
        reference = Reference(truth.maps, truth.courses, truth.is_signal.astype(int))
        found.append((decomposition, carry_labels(decomposition, reference)))
    return found


@pytest.fixture(scope="session")
def site(simulated, tmp_path_factory):
    """Datasets "a" (two subjects) and "b" (one) with maps, and "courses" without."""
    root = tmp_path_factory.mktemp("site")
    for name, (decomposition, targets) in zip(
        ["a/sub-1", "a/sub-2", "b/sub-3"], simulated, strict=True
    ):
        write_folder(root / f"{name}.ica", decomposition, targets)
    rng = np.random.default_rng(0)
    runs = {f"sub-{n}_run-1": rng.normal(size=(80, 6)) for n in range(4)}
    for courses in runs.values():
        courses[:, :3] = np.cumsum(courses[:, :3], axis=0)
    np.savez(root / "courses.npz", **runs)
    rows = [f"{run}\t{k + 1}\t{'signal' if k < 3 else 'noise'}" for run in runs for k in range(6)]
    (root / "courses.tsv").write_text("\n".join(["run\tcomponent\tlabel", *rows]))
    maps = '[[dataset]]\nname = "a"\nruns = "a/*.ica"\n[[dataset]]\nname = "b"\nruns = "b/*.ica"\n'
    courses = '[[dataset]]\nname = "courses"\ntime_courses = "courses.npz"\n'
    (root / "maps.toml").write_text(f"version = 1\n{maps}")
    (root / "courses.toml").write_text(f'version = 1\n{courses}labels = "courses.tsv"\ntr = 2\n')
    return root


@pytest.fixture(scope="session")
def cached(site):
    return cache_runs(read_manifests([site / "maps.toml", site / "courses.toml"]), site / "cache")
