"""Which label file counts, for steps that pass files on and not labels."""

from pathlib import Path

from metaclean.io.labels import read_labels
from metaclean.io.melodic import read_mixing
from metaclean.io.names import CORRECTIONS


def labels_to_apply(ica_dir: Path, predicted: Path) -> tuple[Path, list[int]]:
    """A person's corrections if there are any, or else ``predicted``, and its noise components."""
    path = ica_dir / CORRECTIONS if (ica_dir / CORRECTIONS).is_file() else predicted
    return path, read_labels(path, read_mixing(ica_dir)).noise_numbers
