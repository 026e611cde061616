"""The files that all runs share. Each is written whole, so array jobs may race for them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from metaclean import __version__
from metaclean.core.errors import InputError
from metaclean.io.atomic import write_json, write_text
from metaclean.io.tables import read_json, read_text

SOURCE_DATASET = "preprocessed"
METHODS_FILE = "logs/CITATION.md"
XCP_D_CONFIG = "xcp_d.yml"
_DESCRIPTION = "dataset_description.json"
_NOT_IN_BIDS = (
    *("logs/", XCP_D_CONFIG, "*.html", "*.png", "*.ica/", "group_*", "*_bold.dtseries.nii"),
    *("*_bold.func.gii", "*_stat-coverage_bold.tsv"),
    *(
        f"*_{suffix}.*"
        for suffix in ("mixing", "metrics", "timeseries", "outliers", "filtered", "relmat")
    ),
    "*_nodes.tsv",
)


def check_output_folder(out: Path, *inputs: Path) -> None:
    """Stop unless ``out`` is free, or is an earlier output of ours."""
    remedy = "Give a folder of its own, such as derivatives/metaclean"
    if out.exists() and not out.is_dir():
        raise InputError(out, "this is a file", remedy)
    if any(out.resolve() == folder.resolve() for folder in inputs):
        raise InputError(out, "the output folder is the input folder", remedy)
    description = _read_description(out)
    if description and "metaclean" not in (own.get("Name") for own in _generators(description)):
        raise InputError(out, "it holds another BIDS dataset", remedy)


def write_dataset_files(out: Path, root: Path) -> None:
    """Describe the derivative. What a person added to these files stays."""
    source, earlier = _read_description(root), _read_description(out)
    description = {"Name": "metaclean: ICA-denoised BOLD", "BIDSVersion": "1.10.0", **earlier}
    description |= {
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "metaclean", "Version": __version__}, *_generators(source)],
        "DatasetLinks": {**earlier.get("DatasetLinks", {}), SOURCE_DATASET: root.as_uri()},
    }
    if description != earlier:
        write_json(out / _DESCRIPTION, description)
    ignored = "".join(f"{pattern}\n" for pattern in _NOT_IN_BIDS)
    config = read_text(Path(__file__).with_name(XCP_D_CONFIG))
    for name, text in ((".bidsignore", ignored), (XCP_D_CONFIG, config)):
        if not (out / name).exists():
            write_text(out / name, text)


def _read_description(folder: Path) -> dict[str, Any]:
    return read_json(folder / _DESCRIPTION) if (folder / _DESCRIPTION).is_file() else {}


def _generators(description: dict[str, Any]) -> Iterator[dict[str, Any]]:
    found = description.get("GeneratedBy", [description.get("PipelineDescription")])
    return (own for own in found if isinstance(own, dict))


def note_failure(out: Path, run: str, message: str | None, details: str = "") -> None:
    """Keep one file for each run whose last attempt failed; no ``message`` clears it."""
    path = out / "logs" / "failed" / f"{run}.txt"
    if message is None:
        path.unlink(missing_ok=True)
    else:
        write_text(path, f"{' '.join(message.split())}\n{details}")


def read_failures(out: Path) -> dict[str, str]:
    paths = sorted((out / "logs" / "failed").glob("sub-*.txt"))
    return {path.stem: read_text(path).partition("\n")[0] for path in paths}
