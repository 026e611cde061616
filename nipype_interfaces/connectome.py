"""Nodes from a cleaned run to its connectome, and from a cohort to its fingerprints."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from nipype.interfaces.base import (
    Directory,
    File,
    InputMultiObject,
    OutputMultiObject,
    TraitedSpec,
    traits,
)

from nipype_interfaces.base import MetacleanInterface, ThreadedInputSpec

_KINDS = ("pearson", "partial", "tangent")


def _cohort(**metadata: Any) -> Any:
    """A table of participant_id, run, path and tr, or a ``metaclean bids`` output folder."""
    return traits.Either(File(exists=True), Directory(exists=True), **metadata)


def _atlas(desc: str) -> Any:
    return traits.Either(File(exists=True), traits.Str(), desc=desc)


class _FolderInputSpec(ThreadedInputSpec):
    out_dir = Directory(hash_files=False, desc="where to write (default: the node's folder)")


class _FolderInterface(MetacleanInterface):
    """A node whose inputs are its function's keywords, but for those in ``_renamed``."""

    _renamed: tuple[tuple[str, str], ...] = ()  # the keyword, then the input

    def _call(self, function: Callable[..., Any], runtime: Any) -> Any:
        renamed = {"nthreads": "num_threads", "out": "out_dir", **dict(self._renamed)}
        names = set(self.inputs.copyable_trait_names()) - set(renamed.values())
        options = self.given(*names, **renamed)
        options["out"] = Path(runtime.cwd, options.get("out", ""))
        self._results["out_dir"] = str(options["out"])
        return function(**options)

    def _summarise(self, summary: dict[str, Any], *keys: str) -> None:
        self._results["summary_file"] = str(Path(self._results["out_dir"], "summary.json"))
        self._results.update({key: summary[key] for key in keys})


class _FolderOutputSpec(TraitedSpec):
    out_dir = Directory(exists=True)


class _SummaryOutputSpec(_FolderOutputSpec):
    summary_file = File(exists=True)


class ConnectomeInputSpec(_FolderInputSpec):
    in_file = File(exists=True, mandatory=True, desc="a cleaned NIfTI or CIFTI run")
    atlas = _atlas("label file, or a name such as schaefer400 (default: the signal components)")
    kind = traits.Enum(*_KINDS, usedefault=True)
    reference = _cohort(desc="for tangent: the runs at whose mean the space lies")
    mask = File(exists=True, desc="brain mask on the run's grid")
    min_coverage = traits.Range(0.0, 1.0, desc="a region with less is n/a (default: 0.5)")
    bandpass = traits.Tuple(traits.Float, traits.Float, desc="low and high in Hz; 0 is open")
    prewhiten = traits.Bool(desc="remove autocorrelation")
    ica_dir = Directory(exists=True, xor=["atlas"], desc="the ICA whose components are the nodes")
    labels_file = File(exists=True, xor=["atlas"], desc="those components' labels")
    motion_file = File(exists=True, desc="to record the mean displacement")
    tr = traits.Float(desc="repetition time in seconds")
    dummy_scans = traits.Int(desc="leading volumes to drop")
    assume_same_space = traits.Bool(desc="trust that the atlas is registered to the run")


class ConnectomeOutputSpec(_FolderOutputSpec):
    timeseries_file = File(exists=True)
    record_file = File(exists=True, desc="the time series' JSON sidecar")
    matrix_file = File(exists=True)
    coverage_file = File(exists=True)
    nodes_file = File(exists=True, desc="each region's name, network and centre")
    figure_file = File(exists=True)


class Connectome(_FolderInterface):
    """Region time series, coverage and a matrix, under XCP-D's names."""

    input_spec = ConnectomeInputSpec
    output_spec = ConnectomeOutputSpec
    _renamed = (
        ("bold", "in_file"),
        ("ica", "ica_dir"),
        ("labels", "labels_file"),
        ("motion", "motion_file"),
    )

    def _run_interface(self, runtime: Any) -> Any:
        from metaclean.workflows.connectome.extraction import extract_connectome

        files = self._call(extract_connectome, runtime)
        for name in set(self.output_spec().copyable_trait_names()) - {"out_dir"}:
            self._results[name] = str(getattr(files, name))
        return runtime


class _CohortInputSpec(_FolderInputSpec):
    atlas = traits.Str(desc="which one, if a folder holds several")
    seed = traits.Int()


class FingerprintInputSpec(_CohortInputSpec):
    table = InputMultiObject(_cohort(), mandatory=True, desc="the runs; several are combined")
    kind = traits.Enum(*_KINDS, desc="default: tangent, or pearson for geodesic matching")
    match = traits.Enum("correlation", "geodesic", "ridge")
    shrinkage = traits.Enum("cohort", "ledoit-wolf")
    runs = traits.List(traits.Either(traits.Str, traits.Int), desc="use only these runs")
    window = traits.Float(desc="use each run's first seconds")
    missing = traits.Enum("auto", "drop", "fill", desc="for regions that are flat in some runs")
    draws = traits.Int(desc="draws for the accuracy by number of runs and regions")
    region_counts = traits.List(traits.Int)
    model = File(exists=True, desc="a model from `metaclean embed fit`")
    device = traits.Str()


class FingerprintOutputSpec(_SummaryOutputSpec):
    identification_rate = traits.Float()
    iself = traits.Float()
    iothers = traits.Float()
    idiff = traits.Float()


class Fingerprint(_FolderInterface):
    """Identify people across runs by their connectomes."""

    input_spec = FingerprintInputSpec
    output_spec = FingerprintOutputSpec
    _always_run = True  # Nipype's hash would miss a change in the files that a table lists

    def _run_interface(self, runtime: Any) -> Any:
        from metaclean.workflows.connectome.fingerprints import fingerprint

        summary = self._call(fingerprint, runtime)
        self._summarise(summary, "identification_rate", "iself", "iothers", "idiff")
        return runtime


class DynamicFingerprintInputSpec(_CohortInputSpec):
    table = _cohort(mandatory=True, desc="the runs")
    windows = traits.List(traits.Float, desc="window lengths in seconds")
    step = traits.Float(desc="seconds between windows")
    pairs = traits.List(traits.Tuple(traits.Any, traits.Any), desc="test and retest runs")
    transients = traits.Bool(desc="use the changes in the deconvolved signal")
    permutations = traits.Int(desc="for the ICC null")
    regions = File(exists=True, desc="each region's name and network")
    atlas_file = _atlas("the NIfTI atlas, for maps and decoding")
    neurosynth = Directory(exists=True, desc="a copy of the Neurosynth database")


class DynamicFingerprintOutputSpec(_SummaryOutputSpec):
    best_window = traits.Float(desc="the length with the highest dIdiff")


class DynamicFingerprint(_FolderInterface):
    """Identifiability and edgewise reliability across sliding-window lengths."""

    input_spec = DynamicFingerprintInputSpec
    output_spec = DynamicFingerprintOutputSpec
    _always_run = True

    def _run_interface(self, runtime: Any) -> Any:
        from metaclean.workflows.connectome.dynamic import dynamic_fingerprint

        self._summarise(self._call(dynamic_fingerprint, runtime), "best_window")
        return runtime


class CompareCleaningInputSpec(_CohortInputSpec):
    before = _cohort(mandatory=True, desc="the runs before cleaning")
    after = _cohort(mandatory=True, desc="the same runs, cleaned")
    regions = File(exists=True, desc="each region's name, x, y and z")


class CompareCleaningOutputSpec(_SummaryOutputSpec):
    measures = traits.Dict(desc="each measure before and after, with its verdict")


class CompareCleaning(_FolderInterface):
    """Identifiability, and dependence on motion and distance, before and after cleaning."""

    input_spec = CompareCleaningInputSpec
    output_spec = CompareCleaningOutputSpec
    _always_run = True

    def _run_interface(self, runtime: Any) -> Any:
        from metaclean.workflows.connectome.comparison import compare_cleaning

        self._summarise(self._call(compare_cleaning, runtime), "measures")
        return runtime


class FnirsConnectomeInputSpec(_FolderInputSpec):
    in_file = File(exists=True, mandatory=True, desc="a SNIRF file, or a table of them")
    min_snr = traits.Float(desc="prune channels whose mean over SD is lower")
    pathlength_factor = traits.Float()
    bandpass = traits.Tuple(traits.Float, traits.Float, desc="low and high in Hz")
    systemic_components = traits.Int(desc="principal components to remove")
    motion_correction = traits.Bool()
    prewhiten = traits.Bool()
    figure = traits.Bool()


class FnirsConnectomeOutputSpec(_FolderOutputSpec):
    timeseries_files = OutputMultiObject(File(exists=True), desc="all HbO, then HbR, then HbT")
    matrix_files = OutputMultiObject(File(exists=True), desc="in the same order")
    # Folders, because a workflow would delete the files that a connected table only lists.
    hbo_dir = Directory(exists=True, desc="for Fingerprint's table")
    hbr_dir = Directory(exists=True)
    hbt_dir = Directory(exists=True)


class FnirsConnectome(_FolderInterface):
    """HbO, HbR and HbT connectomes from raw fNIRS."""

    input_spec = FnirsConnectomeInputSpec
    output_spec = FnirsConnectomeOutputSpec
    _renamed = (("source", "in_file"),)

    def _run_interface(self, runtime: Any) -> Any:
        from metaclean.workflows.connectome.fnirs import fnirs_connectome

        result = self._call(fnirs_connectome, runtime)
        runs = [files for contrast in result.runs.values() for files in contrast]
        self._results["timeseries_files"] = [str(files.timeseries_file) for files in runs]
        self._results["matrix_files"] = [str(files.matrix_file) for files in runs]
        self._results.update({f"{name}_dir": str(path) for name, path in result.folders.items()})
        return runtime
