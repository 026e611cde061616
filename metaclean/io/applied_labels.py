"""The one rule for which labels apply: a person's, and otherwise the model's."""

from pathlib import Path

from metaclean.io import names

# In order of precedence. The model's own predictions are never among them.
PERSONAL_LABELS = (names.CORRECTIONS, "hand_labels_noise.txt", "labels.tsv", "labels.txt")


def _first(ica_dir: Path, *file_names: str) -> Path | None:
    """Labels lie in the MELODIC folder, or in the FEAT folder around it."""
    feat = names.feat_around(ica_dir)
    paths = (place / name for name in file_names for place in (ica_dir, feat) if place)
    return next((path for path in paths if path.is_file()), None)


def personal_labels(ica_dir: Path) -> Path | None:
    return _first(ica_dir, *PERSONAL_LABELS)


def saved_predictions(ica_dir: Path) -> Path | None:
    return _first(ica_dir, names.LABELS)


def find_labels(ica_dir: Path, predicted: Path | None = None) -> Path | None:
    """``predicted`` is where the model's labels are, if not in the folder."""
    return personal_labels(ica_dir) or predicted or saved_predictions(ica_dir)
