"""Reading the user's copy of the Neurosynth database."""

import zipfile
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

from metaclean.connectome.dynamic.decoding import Literature
from metaclean.core.errors import InputError, StrPath
from metaclean.io.tables import read_text

# The pooled transform of Lancaster et al. (2007).
_MNI_TO_TALAIRACH = np.array(
    [
        [0.9357, 0.0029, -0.0072, -1.0423],
        [-0.0065, 0.9396, -0.0726, -1.3940],
        [0.0103, 0.0752, 0.8967, 3.6475],
        [0, 0, 0, 1],
    ]
)
_PATTERNS = (
    "*coordinates.tsv*",
    "*metadata.tsv*",
    "*vocab-LDA50_*features.npz",
    "*vocab-LDA50_vocabulary.txt",
)
_REMEDY = "Give a folder with one version's coordinates, metadata and LDA50 files"


def read_neurosynth(folder: StrPath) -> Literature:
    """Read the four files of a release, or the same packed into one ``studies.npz``."""
    packed = Path(folder) / "studies.npz"
    files = [] if packed.is_file() else [_only(Path(folder), pattern) for pattern in _PATTERNS]
    try:
        literature = _read_release(*files) if files else _read_packed(packed)
    except (ValueError, KeyError, EOFError, OSError, zipfile.BadZipFile) as error:
        raise InputError(folder, f"not a readable Neurosynth copy ({error})", _REMEDY) from error
    studies, topics = literature.weights.shape
    if topics != len(literature.topics) or studies < 4 or literature.peak_studies.max() >= studies:
        raise InputError(folder, "its files disagree on the studies or topics", _REMEDY)
    return literature


def _only(folder: Path, pattern: str) -> Path:
    found = list(folder.glob(pattern))
    if len(found) != 1:
        raise InputError(folder, f"{len(found) or 'no'} files match {pattern}", _REMEDY)
    return found[0]


def _read_packed(path: Path) -> Literature:
    with np.load(path) as arrays:
        weights, peaks = (arrays[key].astype(float) for key in ("topic_weights", "peak_xyz_mni"))
        return Literature(arrays["topic_names"].tolist(), weights, peaks, arrays["peak_study"])


def _read_release(
    coordinates: Path, metadata: Path, features: Path, vocabulary: Path
) -> Literature:
    import pandas as pd
    from scipy.sparse import load_npz

    studies = pd.read_table(metadata, usecols=["id", "space"]).set_index("id")
    table = pd.read_table(coordinates, usecols=["id", "x", "y", "z"]).dropna()
    weights = load_npz(features).toarray()
    rows = studies.index.get_indexer(table["id"])
    if len(weights) != len(studies) or rows.min() < 0:
        raise ValueError("the files list different studies")
    peaks = table[["x", "y", "z"]].to_numpy(float, copy=True)
    talairach = (studies["space"] == "TAL").to_numpy()[rows]
    peaks[talairach] = apply_affine(np.linalg.inv(_MNI_TO_TALAIRACH), peaks[talairach])
    return Literature(read_text(vocabulary).split(), weights, peaks, rows)
