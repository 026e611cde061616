"""Stand-ins for ``nipype.interfaces.fsl``'s MELODIC, FilterRegressor and ICA_AROMA.

They keep the traits that people wire up. One that asks for a result we cannot give is absent, so
that setting it fails when the workflow is built.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, InputMultiObject, TraitedSpec, traits

import metaclean
from metaclean.core.errors import InputError
from metaclean.core.options.denoising import DecomposeOptions, RunOptions
from metaclean.io.applied_labels import PERSONAL_LABELS
from metaclean.io.melodic import find_folder_tr
from metaclean.io.names import image_stem
from metaclean.layouts.aroma import AromaFolder
from metaclean.layouts.feat import FeatFolder
from metaclean.layouts.plan import Target
from metaclean.workflows.decomposing import write_ica
from metaclean.workflows.stand_ins import (
    denoise_like_aroma,
    regress_columns,
    unzip_images,
    write_thresholded_maps,
)
from nipype_interfaces.base import KEPT_FOLDER, MetacleanInterface, ThreadedInputSpec
from nipype_interfaces.hashing import DeepHashInputSpec, beside_run, in_folder

_UNUSED = "accepted, and has no effect"


class CommandInputSpec(ThreadedInputSpec):
    """What Nipype's nodes take because they start a program. Ours start none."""

    terminal_output = traits.Any(nohash=True, desc=_UNUSED)
    environ = traits.Dict(traits.Str, traits.Str, nohash=True, desc=_UNUSED)


class MELODICInputSpec(CommandInputSpec, DeepHashInputSpec):
    in_files = InputMultiObject(File(exists=True), mandatory=True, desc="one 4D run")
    out_dir = Directory(hash_files=False, desc="default: melodic.ica in the node's folder")
    mask = File(exists=True, desc="brain mask; otherwise one is made")
    dim = traits.Int(desc="number of components; a negative number caps the automatic choice")
    tr_sec = traits.Float(desc="repetition time; otherwise from the sidecar or header")
    seed = traits.Int(desc="random seed")
    args = traits.Regex(regex=r"^\s*(--seed[= ]\d+)?\s*$", desc="only --seed=N")
    out_stats = traits.Bool(desc="write stats/thresh_zstat<k> and stats/probmap_<k>")
    out_all = traits.Bool(desc="the same as out_stats")
    mm_thresh = traits.Range(0.0, 1.0, 0.5, usedefault=True, desc="the probability for those")
    report = traits.Bool(desc="write report/00index.html")
    approach = traits.Enum("symm", "concat", "tica", desc="for one run, all three mean symm")
    dim_est = traits.Enum("lap", desc="the Laplace estimate")
    non_linearity = traits.Enum("pow3", desc="MELODIC's default")
    no_bet = traits.Bool(desc=_UNUSED)
    no_mask = traits.Bool(desc=_UNUSED)
    bg_threshold = traits.Float(desc=_UNUSED)
    bg_image = File(exists=True, desc=_UNUSED)
    maxit = traits.Int(desc=_UNUSED)
    max_restart = traits.Int(desc=_UNUSED)
    out_mean = traits.Bool(desc="the mean is always written")
    output_type = traits.Enum("NIFTI_GZ", "NIFTI")

    def also_reads(self) -> Iterable[Path | None]:
        return [path for bold in self.in_files or () for path in beside_run(bold)]


class MELODICOutputSpec(TraitedSpec):
    out_dir = Directory(exists=True)
    report_dir = Directory(exists=True)


class MELODIC(MetacleanInterface):
    """Single-run ICA, into a MELODIC folder."""

    input_spec = MELODICInputSpec
    output_spec = MELODICOutputSpec

    def _run_interface(self, runtime: Any) -> Any:
        inputs = self.inputs
        if len(inputs.in_files) != 1:
            remedy = "Use a MapNode to decompose each run, or FSL's MELODIC for group ICA"
            raise InputError("in_files", f"got {len(inputs.in_files)} runs", remedy)
        options = self.given("mask", "dim", "seed", tr="tr_sec", nthreads="num_threads")
        if seed := re.search(r"\d+", inputs.args or ""):
            options["seed"] = int(seed[0])
        ica_dir = Path(runtime.cwd, inputs.out_dir or "melodic.ica")
        self._results["out_dir"] = str(
            write_ica(DecomposeOptions(inputs.in_files[0], ica_dir, **options))
        )
        if inputs.out_stats or inputs.out_all:
            write_thresholded_maps(ica_dir, inputs.mm_thresh)
        if inputs.report:
            page = ica_dir / "report" / "00index.html"
            metaclean.write_report(ica_dir, page, nthreads=inputs.num_threads)
            self._results["report_dir"] = str(page.parent)
        if inputs.output_type == "NIFTI":
            unzip_images(ica_dir)
        return runtime


class FilterRegressorInputSpec(CommandInputSpec, DeepHashInputSpec):
    in_file = File(exists=True, mandatory=True, desc="4D run")
    design_file = File(exists=True, mandatory=True, desc="a mixing matrix, or any design")
    filter_columns = traits.List(
        traits.Int, mandatory=True, xor=["filter_all"], desc="to remove, counted from 1"
    )
    filter_all = traits.Bool(mandatory=True, xor=["filter_columns"], desc="remove every column")
    mask = File(exists=True, desc="voxels outside it become 0")
    out_file = File(hash_files=False, desc="default: <in_file>_regfilt.nii.gz")
    args = traits.Enum("", "-a", desc="-a for aggressive regression")
    var_norm = traits.Bool(desc=_UNUSED)
    output_type = traits.Enum("NIFTI_GZ", "NIFTI")

    def also_reads(self) -> Iterable[Path | None]:
        return beside_run(self.in_file)


class FilterRegressorOutputSpec(TraitedSpec):
    out_file = File(exists=True)


class FilterRegressor(MetacleanInterface):
    """``fsl_regfilt``: remove some columns of a design."""

    input_spec = FilterRegressorInputSpec
    output_spec = FilterRegressorOutputSpec

    def _run_interface(self, runtime: Any) -> Any:
        inputs = self.inputs
        extension = ".nii" if inputs.output_type == "NIFTI" else ".nii.gz"
        name = inputs.out_file or f"{KEPT_FOLDER}/{image_stem(inputs.in_file)}_regfilt{extension}"
        result = regress_columns(
            Target(inputs.in_file, Path(runtime.cwd, name), inputs.mask or None),
            inputs.design_file,
            None if inputs.filter_all else list(inputs.filter_columns or ()),
            "aggressive" if inputs.args else "soft",
            inputs.num_threads,
        )
        self._results["out_file"] = str(result.out_file)
        return runtime


class ICA_AROMAInputSpec(CommandInputSpec, DeepHashInputSpec):
    in_file = File(exists=True, mandatory=True, xor=["feat_dir"], desc="4D run")
    feat_dir = Directory(exists=True, mandatory=True, xor=["in_file"], desc="FEAT folder")
    out_dir = Directory("out", usedefault=True, hash_files=False)
    denoise_type = traits.Enum("nonaggr", "aggr", "both", "no", usedefault=True)
    mask = File(exists=True, desc="brain mask; otherwise one is made")
    dim = traits.Int(desc="number of components; a negative number caps the automatic choice")
    TR = traits.Float(desc="repetition time; otherwise from the sidecar or header")
    melodic_dir = Directory(exists=True, desc="a decomposition to use")
    seed = traits.Int(desc="random seed")
    model = File(exists=True, desc="model file; otherwise the shipped one")
    threshold = traits.Range(0.0, 100.0, desc="percent probability of signal below which to remove")
    motion_parameters = File(exists=True, desc=_UNUSED)
    mat_file = File(exists=True, desc=_UNUSED)
    fnirt_warp_file = File(exists=True, desc=_UNUSED)
    args = traits.Regex(regex=r"^\s*((-np|-noplots|-ow|-overwrite)\s*)*$", desc=_UNUSED)

    def also_reads(self) -> Iterable[Path | None]:
        yield from (*beside_run(self.in_file), *in_folder(self.feat_dir))
        yield from in_folder(self.melodic_dir)
        if Path(self.out_dir).is_absolute():
            yield from (AromaFolder(Path(self.out_dir)).ica_dir / name for name in PERSONAL_LABELS)


class ICA_AROMAOutputSpec(TraitedSpec):
    aggr_denoised_file = File(exists=True)
    nonaggr_denoised_file = File(exists=True)
    out_dir = Directory(exists=True, desc="also holds melodic.ica and classified_motion_ICs.txt")


class ICA_AROMA(MetacleanInterface):
    """Decompose, label and clean, under ICA-AROMA's file names. It needs no registration."""

    input_spec = ICA_AROMAInputSpec
    output_spec = ICA_AROMAOutputSpec

    def _run_interface(self, runtime: Any) -> Any:
        inputs, bold = self.inputs, self.inputs.in_file
        options = self.given(
            *("mask", "dim", "melodic_dir", "seed", "model", "threshold"),
            tr="TR",
            nthreads="num_threads",
        )
        if inputs.feat_dir:
            feat = FeatFolder.at(inputs.feat_dir)
            found = {"mask": feat.mask, "tr": find_folder_tr(feat.ica_dir)}
            found |= {"melodic_dir": feat.ica_dir} if feat.ica_dir.is_dir() else {}
            bold, options = feat.bold, found | options
        kinds = [kind for kind in AromaFolder.MODES if inputs.denoise_type in (kind, "both")]
        out_dir = Path(runtime.cwd, inputs.out_dir)
        melodic_dir = options.pop("melodic_dir", None)
        cleaned = denoise_like_aroma(RunOptions(bold, out_dir, **options), kinds, melodic_dir)
        self._results = {f"{kind}_denoised_file": str(path) for kind, path in cleaned.items()}
        self._results["out_dir"] = str(out_dir)
        return runtime
