"""The options of connectomes, and of the analyses of a cohort's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from metaclean.core.errors import InputError
from metaclean.core.options.declare import (
    Data,
    File,
    FileOrFolder,
    FileOrName,
    Folder,
    Image,
    OnDevice,
    Options,
    Output,
    Seeded,
    Threads,
    argument,
    between,
    option,
    output,
    positive,
)
from metaclean.core.options.denoising import Masked, Timing

MAX_WINDOWS = 200
Kind = Literal["pearson", "partial", "tangent"]
Match = Literal["correlation", "geodesic", "ridge"]
_COHORT = "table of participant_id, run, path and tr, or a `bids` output folder"
_RESULTS = "folder for the page, summary.json, tables and figures"
_BAND = "keep this band, in Hz; 0 leaves a side open"


@dataclass(frozen=True)
class _Drawing(Threads):
    figure: bool = option("draw the matrix, and for fMRI write its page", True)


@dataclass(frozen=True)
class ConnectomeOptions(_Drawing, Timing, Masked):
    bold: Image = argument("a cleaned NIfTI or CIFTI run", "BOLD")
    out: Output = output("folder for the tables and the page")
    atlas: FileOrName | None = option(
        "label file, or a name to fetch: schaefer400, aal... (default: the signal components)"
    )
    kind: Kind = option("kind of connectome", "pearson")
    reference: FileOrFolder | None = option(
        "for tangent: the runs at whose mean the space lies (default: the identity)", None, "TABLE"
    )
    min_coverage: float = option(
        "a region with signal in a smaller share of its voxels is n/a", 0.5, "0-1", between(0, 1)
    )
    bandpass: tuple[float, float] | None = option(_BAND, None, "HZ")
    prewhiten: bool = option("remove autocorrelation, with the order by BIC", False)
    ica: Folder | None = option("without an atlas: the ICA folder", None, "DIR")
    labels: Data | None = option("without an atlas: the components' labels", None, "FILE")
    motion: Data | None = option(
        "head motion, whose mean displacement `compare` needs", None, "FILE"
    )
    record: File | None = option("the cleaned run's record (default: beside it)", None, "JSON")
    assume_same_space: bool = option(
        "trust that the atlas is registered to the run, whatever their names and grids say", False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reference and self.kind != "tangent":
            raise InputError("--reference", "only the tangent kind has one", "Add --kind=tangent")
        if self.atlas is not None and (self.ica or self.labels is not None):
            cause = "--ica and --labels choose other nodes"
            raise InputError("--atlas", cause, "Give one or the other")


@dataclass(frozen=True)
class FetchOptions(Options):
    names: Sequence[str] = argument("schaefer400, schaefer200x17, aal...", "NAME")
    out: Output | None = output(
        "folder for them (default: nilearn's, or NILEARN_DATA)", "DIR", None
    )


@dataclass(frozen=True)
class _OfCohort(Threads, Seeded):
    atlas: str | None = option("which atlas, if a folder holds results for several", None, "LABEL")


@dataclass(frozen=True)
class _WithRegions(_OfCohort):
    regions: File | None = option(
        "each region's name, network, x, y and z (default: as `connectome` wrote them)", None, "TSV"
    )


@dataclass(frozen=True)
class FingerprintOptions(OnDevice, _OfCohort):
    table: Sequence[FileOrFolder] = argument(f"{_COHORT}; several are combined", "TABLE")
    out: Output = output(_RESULTS)
    kind: Kind | None = option("kind of connectome (default: tangent; for geodesic, pearson)")
    match: Match = option("how a run is matched to a person", "correlation")
    shrinkage: Literal["cohort", "ledoit-wolf"] = option(
        "for tangent: towards the cohort's mean, or as nilearn does", "cohort"
    )
    runs: Sequence[str | int] | None = option("use only these runs", None, "RUN")
    window: float | None = option(
        "use only this many seconds from each run's start", None, "S", positive
    )
    missing: Literal["auto", "drop", "fill"] = option(
        "regions that are flat in some runs: auto drops them, unless over a fifth are", "auto"
    )
    draws: int = option(
        "also find accuracy by number of runs and regions, from N draws, or 300 if no N",
        0,
        "N",
        between(0, 10_000),
        nargs="?",
        const=300,
    )
    region_counts: Sequence[int] | None = option("the numbers of regions to draw", None, "N")
    model: File | None = option("match the features of a model from `metaclean embed fit`")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.match == "geodesic" and self.kind not in (None, "pearson"):
            cause = f"geodesic distance is defined on Pearson matrices, not {self.kind} ones"
            raise InputError("--match", cause, "Leave out --kind")
        if self.region_counts and not self.draws:
            raise InputError("--region-counts", "it sets the sizes of the draws", "Add --draws")
        if self.model and (self.kind or self.match == "geodesic" or self.region_counts):
            remedy = "Leave out --kind, --region-counts and --match=geodesic"
            raise InputError("--model", "a model makes its own features, from every region", remedy)


def _two_runs(pair: Sequence[str | int]) -> str | None:
    return None if len(pair) == len(set(map(str, pair))) == 2 else "Name two different runs"


@dataclass(frozen=True)
class DynamicOptions(_WithRegions):
    table: FileOrFolder = argument(_COHORT, "TABLE")
    out: Output = output(_RESULTS)
    windows: Sequence[float] | None = option(
        "lengths in seconds (default: those of 7.2 36 72 144 288 576 that fit)", None, "S", positive
    )
    step: float = option("seconds between windows", 7.2, "S", positive)
    pairs: Sequence[Sequence[str | int]] | None = option(
        "a test and a retest run; repeat to average (default: the first half against the second)",
        metavar="RUN",
        check=_two_runs,
        name="--pair",
        action="append",
        nargs=2,
    )
    transients: bool = option("use the changes in the deconvolved signal", False)
    permutations: int = option("shuffles for the ICC null", 100, "N", between(1, 100_000))
    atlas_file: FileOrName | None = option("the NIfTI atlas, for a map of peak time scales")
    neurosynth: Folder | None = option(
        "decode topics from this copy of the database; needs --atlas-file in MNI space", None, "DIR"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (count := len(self.windows or ())) > MAX_WINDOWS:
            raise InputError("--windows", f"got {count}", f"Give at most {MAX_WINDOWS}")
        if self.neurosynth and not self.atlas_file:
            raise InputError("--neurosynth", "decoding needs regions' voxels", "Add --atlas-file")


@dataclass(frozen=True)
class CompareOptions(_WithRegions):
    before: FileOrFolder = argument(_COHORT, "BEFORE")
    after: FileOrFolder = argument("the same runs, cleaned", "AFTER")
    out: Output = output(_RESULTS)


@dataclass(frozen=True)
class FnirsSettings(Options):
    """The defaults are those of Novi et al. (2023)."""

    min_snr: float = option("prune channels whose mean over SD is lower", 8.0, "N", between(0))
    pathlength_factor: float = option("differential pathlength factor", 6.0, "N", positive)
    bandpass: tuple[float, float] = option(_BAND, (0.009, 0.08), "HZ")
    systemic_components: int = option(
        "principal components to remove from HbO and from HbR", 1, "N", between(0)
    )
    motion_correction: bool = option("correct motion with splines and wavelets", True)
    prewhiten: bool = option("remove autocorrelation", True)


@dataclass(frozen=True)
class FnirsOptions(_Drawing, FnirsSettings):
    source: File = argument("a SNIRF file, or a table of participant_id, run and path", "INPUT")
    out: Output = output("folder for the connectomes, and the tables for `fingerprint`")
