"""The files that all runs share. Each is written whole, so array jobs may race for them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from metaclean import __version__
from metaclean.core.errors import InputError
from metaclean.core.runtime import log
from metaclean.io.atomic import write_json, write_text
from metaclean.io.names import entities
from metaclean.io.tables import read_json, read_text

SOURCE_DATASET = "preprocessed"
METHODS_FILE = "logs/CITATION.md"
_DESCRIPTION = "dataset_description.json"
_LAYOUT_FIELD = "MetacleanLayout"
# A sidecar goes with its file, or the validator reports it as an orphan. Version 3.0 of the
# validator misses some patterns that have * in the middle.
_NOT_IN_BIDS = (
    *("logs/", "*.html", "*.png", "*.ica/", "group_*", "*_stat-coverage_bold.tsv", "*_nodes.tsv"),
    *("*_runs.json", "*_desc-metaclean_events.tsv"),
    *("*_bold.dtseries.nii", "*_bold.func.gii", "*_space-fsLR_*", "*_den-*", "*_hemi-*"),
    *(
        f"*_{suffix}.*"
        for suffix in ("mixing", "metrics", "timeseries", "outliers", "filtered", "relmat", "dof")
    ),
)
_FMRIPREP_NOT_IN_BIDS = (
    *("figures/", "fmap/", "*_xfm.*", "*_boldref.*", "*_regressors.*", "*_T2starmap.*"),
    *("*.gii", "*.dscalar.nii", "*.dlabel.nii"),
)
_STANDARD_SPACES = ("MNI152", "fsLR", "fsaverage")
_CLEANED_NOTICE = (
    "The BOLD runs here have fMRIPrep's names, desc-preproc included, but they are not fMRIPrep's"
    " output: metaclean has denoised them. Confounds that come from the image were computed again"
    " from the cleaned data, or dropped. Masks, anatomy and transforms are fMRIPrep's own."
)


def check_folders(out: Path, source: Path, root: Path, layout: str | None) -> str:
    """Stop unless ``out`` is free, or an earlier output of ours. Returns the layout to write."""
    remedy = "Give a folder of its own, such as derivatives/metaclean"
    if out.exists() and not out.is_dir():
        raise InputError(out, "this is a file", remedy)
    if out.resolve() in (source.resolve(), root.resolve()):
        raise InputError(out, "the output folder is the input folder", remedy)
    if _is_ours(_read_description(root)):
        raise InputError(root, "metaclean has cleaned this dataset", "Give fMRIPrep's own output")
    # In this order, since another job writes the description before any subject.
    has_subjects, description = any(out.glob("sub-*")), _read_description(out)
    if not _is_ours(description) and (description or (has_subjects and layout == "fmriprep")):
        raise InputError(out, "it holds another BIDS dataset", remedy)
    earlier = description.get(_LAYOUT_FIELD, "metaclean") if description else None
    if earlier and layout and layout != earlier:
        cause = f"it was written with --layout={earlier}"
        raise InputError(out, cause, "Give each layout a folder of its own")
    return layout or earlier or "metaclean"


def require_apart(folders: Iterable[Path], root: Path, subject: str) -> None:
    """Stop if a link to a folder would lead our writing into the subject's input."""
    inputs = [root / subject, *root.glob(f"{subject}/*"), *root.glob(f"{subject}/ses-*/*")]
    places = [path.resolve() for path in inputs if path.is_dir()]
    for folder in folders:
        if any(map(folder.resolve().is_relative_to, places)):
            cause = f"it leads into the input folder {root / subject}"
            raise InputError(folder, cause, "Remove the link, or give another output folder")


def write_dataset_files(out: Path, root: Path, layout: str) -> None:
    """Describe the derivative. What a person added to these files stays."""
    source, earlier = _read_description(root), _read_description(out)
    ours, links = {"Name": "metaclean", "Version": __version__}, earlier.get("DatasetLinks", {})
    description = {"Name": "metaclean: ICA-denoised BOLD", "BIDSVersion": "1.10.0", **earlier}
    patterns: tuple[str, ...] = _NOT_IN_BIDS
    if layout == "fmriprep":
        description[_LAYOUT_FIELD], ours["Description"] = layout, _CLEANED_NOTICE
        links = {**source.get("DatasetLinks", {}), **links}  # its sidecars point through them
        patterns += _FMRIPREP_NOT_IN_BIDS
    description |= {
        "DatasetType": "derivative",
        "GeneratedBy": [ours, *_generators(source)],
        "DatasetLinks": {**links, SOURCE_DATASET: root.as_uri()},
    }
    if description != earlier:
        write_json(out / _DESCRIPTION, description)
    if layout == "fmriprep" and not any(out.glob("README*")):
        write_text(out / "README", f"{_CLEANED_NOTICE}\n")
    ignored = read_text(path).splitlines() if (path := out / ".bidsignore").is_file() else []
    if missing := [pattern for pattern in patterns if pattern not in ignored]:
        write_text(path, "".join(f"{line}\n" for line in (*ignored, *missing)))
    if (config := out / "xcp_d.yml").is_file():
        log.warning("%s makes XCP-D remove signal: delete it, and use --layout fmriprep", config)


def uri_of(path: Path, root: Path) -> str:
    """How a sidecar of ours names a file of the source dataset."""
    return f"bids:{SOURCE_DATASET}:{path.relative_to(root).as_posix()}"


def completed_sidecar(sidecar: Path | None, name: str, uri: str) -> dict[str, Any]:
    """fMRIPrep's fields for the image ``name``, with those that BIDS requires and it leaves out."""
    fields, found = read_json(sidecar) if sidecar else {}, entities(name)
    if "res" in found:
        fields.setdefault("Resolution", f"The template's resolution {found['res']}")
    if "space" in found and not found["space"].startswith(_STANDARD_SPACES):
        fields.setdefault("SpatialReference", uri)
    return fields


def linked_folders(root: Path) -> Iterator[Path]:
    """The datasets on this machine that the description of ``root`` names as its sources."""
    description = _read_description(root)
    links, sources = description.get("DatasetLinks"), description.get("SourceDatasets")
    addresses = [*links.values()] if isinstance(links, dict) else []
    addresses += [own.get("URL") for own in sources or () if isinstance(own, dict)]
    for address in (own for own in addresses if isinstance(own, str)):
        if address.startswith("file:"):
            parts = urlsplit(address)  # BIDS's own examples have file://./sourcedata
            yield root / unquote(parts.netloc.removeprefix("localhost") + parts.path)
        elif "://" not in address:
            yield root / address


def is_derivative(root: Path) -> bool:
    return any(_generators(_read_description(root)))


def _is_ours(description: dict[str, Any]) -> bool:
    """The first generator is the last program that ran."""
    return next(_generators(description), {}).get("Name") == "metaclean"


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
