"""Nodes that decompose, label and clean a run: in one step, or in three."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, OutputMultiObject, isdefined, traits

import metaclean
from metaclean.core.options.denoising import (
    CleanOptions,
    DecomposeOptions,
    LabelOptions,
    RunOptions,
)
from metaclean.io import names
from metaclean.io.applied_labels import PERSONAL_LABELS, find_labels
from metaclean.io.labels import read_labels
from metaclean.io.melodic import find_ica_dir, read_ica_record, read_mixing
from metaclean.io.surfaces import is_surface, surface_extension
from metaclean.layouts.plain import as_runs, files_by_run, run_files
from nipype_interfaces.base import KEPT_FOLDER, MetacleanInterface, inputs_of, outputs_of
from nipype_interfaces.hashing import DeepHashInputSpec, beside_run, in_folder

_OUTPUTS = {
    "out_file": "cleaned run",
    "record_file": "JSON record of settings, results and the volumes to leave out",
    "ica_dir": "MELODIC folder",
    "labels_file": "the labels that apply: a person's, or else the model's",
    "components_file": "the model's labels and probabilities, as a table",
    "report_file": "HTML report",
}


def _outputs(*fields: str) -> Any:
    return outputs_of(**{name: _OUTPUTS[name] for name in fields})


class _RunSpec(DeepHashInputSpec):
    out_dir = Directory(
        hash_files=False, desc="where to write, so that corrections outlive the node's folder"
    )

    def files(self, cwd: str) -> names.RunFiles:
        """Of a visit, those of its first run."""
        return files_by_run(as_runs(self.in_file), Path(cwd, self.out_dir or KEPT_FOLDER))[0]

    def also_reads(self) -> Iterable[Path | None]:
        return [path for bold in as_runs(self.in_file) for path in beside_run(bold)]


class MetaCleanInputSpec(inputs_of(RunOptions, _RunSpec, bold="in_file", out=None)):
    def also_reads(self) -> Iterable[Path | None]:
        yield from super().also_reads()
        if isdefined(self.out_dir) and isdefined(self.in_file):
            yield from (self.files("").ica_dir / name for name in PERSONAL_LABELS)


class MetaCleanOutputSpec(_outputs(*_OUTPUTS)):
    out_file = OutputMultiObject(File(exists=True), desc="cleaned run, or a list for a visit")
    record_file = OutputMultiObject(File(exists=True), desc=_OUTPUTS["record_file"])


class MetaClean(MetacleanInterface):
    """Decompose, label and clean one run or one visit, as ``metaclean run`` does.

    Examples
    --------
    >>> from nipype_interfaces import MetaClean
    >>> example = metaclean.example_run("example")
    >>> outputs = MetaClean(in_file=example.bold, report=False).run().outputs
    >>> outputs.out_file.rpartition("/")[2]
    'sub-01_task-motor_desc-metaclean_bold.nii.gz'
    """

    input_spec = MetaCleanInputSpec
    output_spec = MetaCleanOutputSpec

    def _run_interface(self, runtime: Any) -> Any:
        files = self.inputs.files(runtime.cwd)
        found = metaclean.run(out=files.folder, **self.options())
        paths = {name: getattr(files, name, None) for name in _OUTPUTS}
        paths["labels_file"] = find_labels(files.ica_dir)
        paths["components_file"] = files.ica_dir / names.COMPONENTS
        self._results.update(
            {name: str(own) for name, own in paths.items() if own and own.exists()}
        )
        for name in ("out_file", "record_file") if self.inputs.multi_run else ():
            self._results[name] = [str(getattr(own, name)) for own in found]
        return runtime


class DecomposeInputSpec(inputs_of(DecomposeOptions, _RunSpec, bold="in_file", out=None)):
    pass


class DecomposeOutputSpec(_outputs("ica_dir")):
    tr = traits.Float(desc="the repetition time that was found")
    dummy_scans = traits.Int(desc="the leading volumes that were left out")


class Decompose(MetacleanInterface):
    """Split a run into independent components, as ``metaclean ica`` does.

    Examples
    --------
    >>> from nipype_interfaces import Decompose
    >>> example = metaclean.example_run("example")
    >>> outputs = Decompose(in_file=example.bold).run().outputs
    >>> outputs.tr, outputs.dummy_scans
    (2.0, 3)
    """

    input_spec = DecomposeInputSpec
    output_spec = DecomposeOutputSpec

    def _run_interface(self, runtime: Any) -> Any:
        from metaclean.workflows.decomposing import write_ica

        ica_dir = write_ica(
            DecomposeOptions(out=self.inputs.files(runtime.cwd).ica_dir, **self.options())
        )
        recipe = read_ica_record(ica_dir)["recipe"]
        self._results.update(
            ica_dir=str(ica_dir), tr=recipe["tr"], dummy_scans=recipe["dummy_scans"]
        )
        return runtime


class LabelInputSpec(inputs_of(LabelOptions, DeepHashInputSpec, ica="ica_dir", out=None)):
    def also_reads(self) -> Iterable[Path | None]:
        return in_folder(self.ica_dir)


class LabelOutputSpec(_outputs("labels_file", "components_file")):
    noise_components = traits.List(traits.Int, desc="those in labels_file, counted from 1")


class Label(MetacleanInterface):
    """Label components, as ``metaclean label`` does. The MELODIC or FEAT folder is only read.

    Examples
    --------
    >>> from nipype_interfaces import Label
    >>> example = metaclean.example_run("example")
    >>> ica = metaclean.decompose(example.bold, "run.ica", dim=8)
    >>> outputs = Label(ica_dir=ica).run().outputs
    >>> outputs.labels_file.rpartition("/")[2]
    'metaclean_labels.txt'
    """

    input_spec = LabelInputSpec
    output_spec = LabelOutputSpec

    def _run_interface(self, runtime: Any) -> Any:
        result = metaclean.label(out=Path(runtime.cwd, KEPT_FOLDER), **self.options())
        ica_dir = find_ica_dir(self.inputs.ica_dir)
        applied = find_labels(ica_dir, result.labels_file)
        self._results.update(
            labels_file=str(applied),
            components_file=str(result.components_file),
            noise_components=read_labels(applied, read_mixing(ica_dir)).noise_numbers,
        )
        return runtime


_CLEAN_NAMES = {"bold": "in_file", "ica": "ica_dir", "labels": "labels_file", "out": "out_file"}


class CleanInputSpec(inputs_of(CleanOptions, DeepHashInputSpec, **_CLEAN_NAMES)):
    def also_reads(self) -> Iterable[Path | None]:
        own = in_folder(self.ica_dir, corrections=not isdefined(self.labels_file))
        return [*beside_run(self.in_file), *own]


class CleanOutputSpec(_outputs("out_file", "record_file")):
    variance_removed = traits.Float(desc="a share, from 0 to 1")
    degrees_of_freedom_lost = traits.Int(desc="in local mode, the mean over the brain")


class Clean(MetacleanInterface):
    """Remove labelled components, as ``metaclean clean`` does.

    By default it writes ``<run>_desc-metaclean_bold``.

    Examples
    --------
    >>> from nipype_interfaces import Clean
    >>> example = metaclean.example_run("example")
    >>> ica = metaclean.decompose(example.bold, "run.ica", dim=8)
    >>> _ = (ica / "hand_labels_noise.txt").write_text("[1, 2, 5, 7]")
    >>> outputs = Clean(in_file=example.bold, ica_dir=ica, mode="soft").run().outputs
    >>> outputs.degrees_of_freedom_lost
    4
    """

    input_spec = CleanInputSpec
    output_spec = CleanOutputSpec

    def _run_interface(self, runtime: Any) -> Any:
        bold = self.inputs.in_file
        out = run_files(bold, KEPT_FOLDER).out_file
        if is_surface(bold):
            ending = surface_extension(bold).replace(".gii", ".func.gii")
            out = out.with_name(names.image_stem(out) + ending)
        result = metaclean.clean_run(
            **self.options() | {"out": Path(runtime.cwd, self.inputs.out_file or out)}
        )
        self._results.update(
            out_file=str(result.out_file),
            record_file=str(result.record_file),
            variance_removed=result.variance_removed,
            degrees_of_freedom_lost=result.record["degrees_of_freedom_lost"],
        )
        return runtime
