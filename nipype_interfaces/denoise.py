"""Nodes that decompose, label and clean a run: in one step, or in three."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, TraitedSpec, isdefined, traits

import metaclean
from metaclean.io import names
from metaclean.io.applied_labels import labels_to_apply
from metaclean.io.melodic import find_ica_dir, read_record
from nipype_interfaces.base import MetacleanInterface
from nipype_interfaces.hashing import DeepHashInputSpec, beside_run, in_folder

_ICA_OPTIONS = ("mask", "tr", "dummy_scans", "dim", "engine", "seed")
_LABEL_OPTIONS = ("model", "head", "threshold")
_CLEAN_OPTIONS = ("mode", "motion", "highpass")


class _TimedInputSpec(DeepHashInputSpec):
    tr = traits.Float(desc="repetition time in seconds; otherwise from the sidecar or header")


class _RunInputSpec(_TimedInputSpec):
    in_file = File(exists=True, mandatory=True, desc="motion-corrected 4D BOLD run")
    mask = File(exists=True, desc="brain mask on the run's grid")
    dummy_scans = traits.Int(desc="leading volumes to keep out of the fit")

    def also_reads(self) -> Iterable[Path | None]:
        return beside_run(self.in_file)


class DecomposeInputSpec(_RunInputSpec):
    dim = traits.Int(desc="number of components; a negative number caps the automatic choice")
    engine = traits.Enum("builtin", "fsl", desc="which ICA to use")
    seed = traits.Int(desc="random seed")
    out_dir = Directory(
        hash_files=False, desc="where to write, so that corrections outlive the node's folder"
    )


class _ModelInputSpec(_TimedInputSpec):
    model = File(exists=True, desc="model file; otherwise the shipped one")
    head = traits.Str(desc="which of the model's classifiers to use")
    threshold = traits.Range(0.0, 100.0, desc="percent probability of signal below which to remove")


class _RegressionInputSpec(_RunInputSpec):
    mode = traits.Enum("soft", "aggressive", desc="how to regress the noise out")
    motion = File(exists=True, desc="motion parameters, to remove as 24 regressors")
    highpass = traits.Float(desc="remove drifts slower than this many seconds")


def _run_files(inputs: Any, cwd: str) -> names.RunFiles:
    out_dir = getattr(inputs, "out_dir", "") or ""
    return names.RunFiles(Path(cwd, out_dir), names.run_name(inputs.in_file))


class MetaCleanInputSpec(DecomposeInputSpec, _ModelInputSpec, _RegressionInputSpec):
    report = traits.Bool(desc="write the HTML report")

    def also_reads(self) -> Iterable[Path | None]:
        yield from super().also_reads()
        if isdefined(self.out_dir) and isdefined(self.in_file):
            yield _run_files(self, "").ica_dir / names.CORRECTIONS


class MetaCleanOutputSpec(TraitedSpec):
    out_file = File(exists=True, desc="cleaned run")
    ica_dir = Directory(exists=True, desc="MELODIC folder")
    labels_file = File(exists=True, desc="the labels that were applied, in FIX's format")
    record_file = File(exists=True, desc="JSON record of settings and results")
    report_file = File(exists=True, desc="HTML report")


class MetaClean(MetacleanInterface):
    """``metaclean run`` as a node."""

    input_spec = MetaCleanInputSpec
    output_spec = MetaCleanOutputSpec

    def _run_interface(self, runtime: Any) -> Any:
        options = self.given(
            *_ICA_OPTIONS, *_LABEL_OPTIONS, *_CLEAN_OPTIONS, "report", nthreads="num_threads"
        )
        folder = _run_files(self.inputs, runtime.cwd).folder
        files = metaclean.run(self.inputs.in_file, folder, **options).files
        for name in ("out_file", "ica_dir", "record_file", "report_file"):
            if getattr(files, name).exists():
                self._results[name] = str(getattr(files, name))
        self._results["labels_file"] = str(labels_to_apply(files.ica_dir, files.labels_file)[0])
        return runtime


class DecomposeOutputSpec(TraitedSpec):
    ica_dir = Directory(exists=True, desc="MELODIC folder")
    tr = traits.Float(desc="the repetition time that was found")
    dummy_scans = traits.Int(desc="the leading volumes that were left out")


class Decompose(MetacleanInterface):
    """``metaclean ica`` as a node."""

    input_spec = DecomposeInputSpec
    output_spec = DecomposeOutputSpec

    def _run_interface(self, runtime: Any) -> Any:
        options = self.given(*_ICA_OPTIONS, nthreads="num_threads")
        ica_dir = _run_files(self.inputs, runtime.cwd).ica_dir
        metaclean.decompose(self.inputs.in_file, ica_dir, **options)
        recipe = read_record(ica_dir)["recipe"]
        self._results.update(
            ica_dir=str(ica_dir), tr=recipe["tr"], dummy_scans=recipe["dummy_scans"]
        )
        return runtime


class LabelInputSpec(_ModelInputSpec):
    ica_dir = Directory(exists=True, mandatory=True, desc="MELODIC or FEAT folder; only read")

    def also_reads(self) -> Iterable[Path | None]:
        return in_folder(self.ica_dir)


class LabelOutputSpec(TraitedSpec):
    labels_file = File(exists=True, desc="the folder's corrections, or else the model's labels")
    components_file = File(exists=True, desc="the model's labels and probabilities, as a table")
    noise_components = traits.List(traits.Int, desc="those in labels_file, counted from 1")


class Label(MetacleanInterface):
    """``metaclean label`` as a node."""

    input_spec = LabelInputSpec
    output_spec = LabelOutputSpec

    def _run_interface(self, runtime: Any) -> Any:
        options = self.given("tr", *_LABEL_OPTIONS, nthreads="num_threads")
        ica_dir = find_ica_dir(self.inputs.ica_dir)
        result = metaclean.label(ica_dir, runtime.cwd, **options)
        applied, numbers = labels_to_apply(ica_dir, result.labels_file)
        self._results.update(
            labels_file=str(applied),
            components_file=str(result.components_file),
            noise_components=numbers,
        )
        return runtime


class CleanInputSpec(_RegressionInputSpec):
    ica_dir = Directory(exists=True, mandatory=True, desc="MELODIC or FEAT folder")
    labels_file = File(exists=True, mandatory=True, desc="FIX, FSLeyes, AROMA or metaclean labels")
    count_from = traits.Enum(1, 0, desc="the first number of a bare list of labels")
    out_file = File(hash_files=False, desc="default: <run>_desc-metaclean_bold.nii.gz")

    def also_reads(self) -> Iterable[Path | None]:
        return [*super().also_reads(), *in_folder(self.ica_dir, corrections=False)]


class CleanOutputSpec(TraitedSpec):
    out_file = File(exists=True, desc="cleaned run")
    variance_removed = traits.Float(desc="a share, from 0 to 1")
    degrees_of_freedom_lost = traits.Int()


class Clean(MetacleanInterface):
    """``metaclean clean`` as a node."""

    input_spec = CleanInputSpec
    output_spec = CleanOutputSpec

    def _run_interface(self, runtime: Any) -> Any:
        options = self.given(
            *("mask", "tr", "dummy_scans", "count_from", *_CLEAN_OPTIONS),
            bold="in_file",
            ica="ica_dir",
            labels="labels_file",
            nthreads="num_threads",
        )
        out = self.inputs.out_file or _run_files(self.inputs, runtime.cwd).out_file
        result = metaclean.clean_run(out=Path(runtime.cwd, out), **options)
        self._results.update(
            out_file=str(result.out_file),
            variance_removed=result.variance_removed,
            degrees_of_freedom_lost=sum(result.dof_lost.values()),
        )
        return runtime
