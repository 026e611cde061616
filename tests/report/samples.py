import json
import re
from functools import cache
from http.client import HTTPConnection

import nibabel as nib
import numpy as np

from metaclean.core.structures import Labels, mixing_checksum
from metaclean.io import names
from metaclean.io.corrections import read_marks, save_changes
from metaclean.io.labels import read_labels
from metaclean.io.melodic import read_mixing
from metaclean.io.predictions import read_predictions, write_predictions
from metaclean.simulate.run import simulate_run
from metaclean.workflows.demo import write_simulated

SETTINGS = {"dim": 6, "mode": "aggressive", "highpass": 100, "dummy_scans": 2, "seed": 3}
MARKUP = "a<img src=x onerror=fail()>&amp;'\"<!--<script> {{b}} $(c)"


@cache
def simulation():
    return simulate_run(0, n_volumes=80, voxel_mm=7.0, n_networks=3, n_artefacts=3)


def write_bold(folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    write_simulated(folder / name, simulation().run)
    steps = np.random.default_rng(0).normal(size=(80, 6)) * np.repeat([1e-4, 0.02], 3)
    np.savetxt(folder / "motion.par", steps.cumsum(axis=0))
    return folder / name, folder / "motion.par"


def write_melodic(folder, n_components, x_step=-6.0):
    """A folder as FSL leaves it. Every map has one source, in the left hemisphere."""
    rng, shape = np.random.default_rng(0), (20, 24, 16)
    affine = nib.affines.from_matvec(np.diag([x_step, 6, 6]), [-9.5 * x_step, -69, -45])
    mm = nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    mask = ((mm / [58, 70, 46]) ** 2).sum(axis=-1) < 1
    source = 12 * np.exp(-((mm - [-33, 9, 3]) ** 2).sum(axis=-1) / 200)
    maps = (0.2 * rng.normal(size=(*shape, n_components)) + source[..., None]) * mask[..., None]
    folder.mkdir(parents=True)
    for name, values in {"melodic_IC": maps, "mask": mask, "mean": 900.0 * mask}.items():
        nib.Nifti1Image(values.astype("f4"), affine).to_filename(folder / f"{name}.nii")
    np.savetxt(folder / "melodic_mix", rng.normal(size=(300, n_components)))
    (folder / "log.txt").write_text("melodic --tr=2\n")
    return folder


def page_data(page):
    text = page if isinstance(page, str) else page.read_text()
    return json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', text)[1])


def saved_marks(ica_dir):
    """The words that a person has given, by component number."""
    mixing = read_mixing(ica_dir)
    marks = read_marks(ica_dir, mixing.shape[1], mixing_checksum(mixing))
    return {number: word for number, word in enumerate(marks, start=1) if word}


def mark(ica_dir, words):
    mixing, saved = read_mixing(ica_dir), saved_marks(ica_dir)
    changes = [{"number": n, "from": saved.get(n), "to": word} for n, word in words.items()]
    save_changes(ica_dir, changes, read_labels(ica_dir / names.LABELS, mixing), mixing)


def set_probabilities(ica_dir, p_signal):
    mixing = read_mixing(ica_dir)
    details = read_predictions(ica_dir / names.LABELS, mixing)[1]
    labels = Labels.from_probabilities(np.array(p_signal), details["threshold"])
    write_predictions(ica_dir, ".", mixing_checksum(mixing), labels, details)


def edit_record(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def ask(server, name, body=None, **headers):
    """A name that starts with a slash is the whole path."""
    connection = HTTPConnection(*server.server_address)
    path = name if name.startswith("/") else f"/{server.token}/{name}"
    text = None if body is None else json.dumps(body)
    connection.request("GET" if body is None else "POST", path, text, headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()
