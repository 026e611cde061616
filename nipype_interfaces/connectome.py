"""Nodes from a cleaned run to its connectome, and from a cohort to its fingerprints."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, OutputMultiObject, traits

import metaclean
from metaclean.core.errors import InputError
from metaclean.core.options import connectome as options
from metaclean.io.applied_labels import find_labels
from metaclean.io.connectome.components import find_components
from metaclean.io.connectome.listing import list_table, listed_files
from metaclean.io.connectome.region_names import find_names_table
from metaclean.io.names import RunFiles, run_name, sidecar_path
from metaclean.io.record import record_at
from nipype_interfaces.base import MetacleanInterface, inputs_of, outputs_of
from nipype_interfaces.hashing import DeepHashInputSpec, beside_run, in_folder

_RUN_FILES = {
    "timeseries_file": "one column per region",
    "record_file": "the time series' JSON sidecar",
    "matrix_file": "the connectome",
    "coverage_file": "each region's share with signal",
    "nodes_file": "each region's name, network and centre",
    "figure_file": "a picture of the matrix",
    "report_file": "the page of the results",
}
_OUT_DIR = {"out_dir": "the results' folder"}


class _FolderInterface(MetacleanInterface):
    _function: str

    def _call(self, runtime: Any) -> Any:
        given = self.options()
        out = self._results["out_dir"] = str(Path(runtime.cwd, given.get("out", "")))
        return getattr(metaclean, self._function)(**given | {"out": out})


_RENAMED = {"bold": "in_file", "out": "out_dir", "ica": "ica_dir", "figure": None}
_RENAMED |= {name: f"{name}_file" for name in ("labels", "motion", "record")}


class ConnectomeInputSpec(inputs_of(options.ConnectomeOptions, DeepHashInputSpec, **_RENAMED)):
    def also_reads(self) -> Iterator[Path | None]:
        yield from beside_run(self.in_file)
        with suppress(InputError):  # the node's run reports it
            if self.reference:
                yield from listed_files(self.reference)
            if self.atlas:
                yield find_names_table(Path(self.atlas))
            elif self.in_file:
                bold = Path(self.in_file)
                record = record_at(Path(self.record_file or sidecar_path(bold)))
                own = RunFiles(Path(self.out_dir or ""), run_name(bold)).ica_dir
                ica = find_components(bold, self.ica_dir or None, record) or own
                yield from (*in_folder(ica), find_labels(ica))


class ConnectomeOutputSpec(outputs_of(**_OUT_DIR, **_RUN_FILES)):
    pass


class Connectome(_FolderInterface):
    """Region time series, coverage and a matrix, under XCP-D's names.

    Examples
    --------
    >>> from nipype_interfaces import Connectome
    >>> example = metaclean.example_run("example")
    >>> outputs = Connectome(in_file=example.bold, atlas=example.atlas).run().outputs
    >>> outputs.matrix_file.endswith("_relmat.tsv")
    True
    """

    _function = "extract_connectome"
    input_spec = ConnectomeInputSpec
    output_spec = ConnectomeOutputSpec

    def _run_interface(self, runtime: Any) -> Any:
        files = self._call(runtime)
        self._results.update({name: str(getattr(files, name)) for name in _RUN_FILES})
        return runtime


class _SummaryOutputSpec(outputs_of(**_OUT_DIR)):
    summary_file = File(exists=True, desc="JSON record of settings and results")
    report_file = File(exists=True, desc="the page of the results")


class _CohortInterface(_FolderInterface):
    """Its other outputs are the summary's values of the same name."""

    _always_run = True  # Nipype's hash would miss a change in the files that a table lists

    def _run_interface(self, runtime: Any) -> Any:
        summary = self._call(runtime)
        names = summary.keys() & self.output_spec().copyable_trait_names()
        self._results.update({name: summary[name] for name in names})
        self._results["summary_file"] = str(Path(self._results["out_dir"], "summary.json"))
        (page,) = (name for name in summary["files"] if name.endswith(".html"))
        self._results["report_file"] = str(Path(self._results["out_dir"], page))
        return runtime


class FingerprintInputSpec(inputs_of(options.FingerprintOptions, out="out_dir")):
    runs = traits.List(traits.Either(traits.Str, traits.Int), desc="use only these runs")


class FingerprintOutputSpec(_SummaryOutputSpec):
    identification_rate = traits.Float(desc="the share of runs matched to the right person")
    iself = traits.Float(desc="the mean similarity of one person's runs")
    iothers = traits.Float(desc="the mean similarity of different people's runs")
    idiff = traits.Float(desc="differential identifiability, from iself minus iothers")


class Fingerprint(_CohortInterface):
    """Identify people across runs by their connectomes.

    Examples
    --------
    >>> from nipype import Node
    >>> from nipype_interfaces import Fingerprint
    >>> table = metaclean.example_cohort("cohort")
    >>> node = Node(Fingerprint(table=[table], kind="tangent"), "fingerprint")
    """

    _function = "fingerprint"
    input_spec = FingerprintInputSpec
    output_spec = FingerprintOutputSpec


class DynamicFingerprintInputSpec(inputs_of(options.DynamicOptions, out="out_dir")):
    pairs = traits.List(traits.Tuple(traits.Any, traits.Any), desc="test and retest runs")


class DynamicFingerprintOutputSpec(_SummaryOutputSpec):
    best_window = traits.Float(desc="the length with the highest dIdiff")


class DynamicFingerprint(_CohortInterface):
    """Identifiability and edgewise reliability across sliding-window lengths.

    Examples
    --------
    >>> from nipype import Node
    >>> from nipype_interfaces import DynamicFingerprint
    >>> table = metaclean.example_cohort("cohort")
    >>> node = Node(DynamicFingerprint(table=table, windows=[60], step=30), "dynamic_fingerprint")
    """

    _function = "dynamic_fingerprint"
    input_spec = DynamicFingerprintInputSpec
    output_spec = DynamicFingerprintOutputSpec


class CompareCleaningInputSpec(inputs_of(options.CompareOptions, out="out_dir")):
    pass


class CompareCleaningOutputSpec(_SummaryOutputSpec):
    measures = traits.Dict(desc="each measure before and after, with its verdict")


class CompareCleaning(_CohortInterface):
    """Identifiability, and dependence on motion and distance, before and after cleaning.

    Examples
    --------
    >>> from nipype import Node
    >>> from nipype_interfaces import CompareCleaning
    >>> before = metaclean.example_cohort("before", noise=2)
    >>> after = metaclean.example_cohort("after")
    >>> node = Node(CompareCleaning(before=before, after=after), "compare_cleaning")
    """

    _function = "compare_cleaning"
    input_spec = CompareCleaningInputSpec
    output_spec = CompareCleaningOutputSpec


# Folders, because a workflow would delete the files that a connected table only lists.
_CONTRAST_DIRS = dict.fromkeys(("hbo_dir", "hbr_dir", "hbt_dir"), "for Fingerprint's table")


class FnirsConnectomeInputSpec(
    inputs_of(options.FnirsOptions, DeepHashInputSpec, source="in_file", out="out_dir")
):
    def also_reads(self) -> Iterator[Path]:
        if self.in_file and not self.in_file.lower().endswith(".snirf"):
            with suppress(InputError):
                yield from list_table(self.in_file, needs_tr=False).paths


class FnirsConnectomeOutputSpec(outputs_of(**_OUT_DIR, **_CONTRAST_DIRS)):
    timeseries_files = OutputMultiObject(File(exists=True), desc="all HbO, then HbR, then HbT")
    matrix_files = OutputMultiObject(File(exists=True), desc="in the same order")


class FnirsConnectome(_FolderInterface):
    """HbO, HbR and HbT connectomes from raw fNIRS.

    Examples
    --------
    >>> from nipype import Node
    >>> from nipype_interfaces import FnirsConnectome
    >>> node = Node(FnirsConnectome(min_snr=10), "fnirs_connectome")
    """

    _function = "fnirs_connectome"
    input_spec = FnirsConnectomeInputSpec
    output_spec = FnirsConnectomeOutputSpec

    def _run_interface(self, runtime: Any) -> Any:
        result = self._call(runtime)
        runs = [files for contrast in result.runs.values() for files in contrast]
        self._results["timeseries_files"] = [str(files.timeseries_file) for files in runs]
        self._results["matrix_files"] = [str(files.matrix_file) for files in runs]
        self._results.update({f"{name}_dir": str(path) for name, path in result.folders.items()})
        return runtime
