"""Stand-ins for ``nipype.interfaces.fsl.fix``'s Classifier and Cleaner, with their traits."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, TraitedSpec, isdefined, traits

import metaclean
from metaclean.layouts.feat import FeatFolder
from nipype_interfaces.base import KEPT_FOLDER, MetacleanInterface
from nipype_interfaces.fsl import CommandInputSpec
from nipype_interfaces.hashing import DeepHashInputSpec, in_folder

_NIPYPE_HIGHPASS = 100


class ClassifierInputSpec(CommandInputSpec):
    mel_ica = Directory(exists=True, mandatory=True, desc="FEAT folder")
    trained_wts_file = File(exists=True, desc="a metaclean model; otherwise the shipped one")
    thresh = traits.Range(0, 100, desc="percent probability of signal below which to remove")
    tr = traits.Float(desc="repetition time in seconds, if the folder does not say")
    artifacts_list_file = File(desc="accepted, and has no effect, as in FIX's node")


class ClassifierOutputSpec(TraitedSpec):
    artifacts_list_file = File(exists=True, desc="fix4melview_<model>_thr<thresh>.txt")


class Classifier(MetacleanInterface):
    """``fix -c``. It writes into the FEAT folder, where FIX's own Cleaner would look."""

    input_spec = ClassifierInputSpec
    output_spec = ClassifierOutputSpec
    # Its file lies outside the cache. Unchanged labels keep their date, so Cleaner stays cached.
    _always_run = True

    def _run_interface(self, runtime: Any) -> Any:
        options = self.given(
            "tr", model="trained_wts_file", threshold="thresh", nthreads="num_threads"
        )
        result = metaclean.fix_classify(self.inputs.mel_ica, **options)
        self._results["artifacts_list_file"] = str(result.labels_file)
        return runtime


class CleanerInputSpec(CommandInputSpec, DeepHashInputSpec):
    artifacts_list_file = File(exists=True, mandatory=True, desc="labels, in their FEAT folder")
    cleanup_motion = traits.Bool(
        desc="remove 24 motion regressors; FIX's node always does, so only False turns it off"
    )
    highpass = traits.Float(
        desc="the cutoff in seconds for those (default: design.fsf's, or 100 if there is none)"
    )
    aggressive = traits.Bool(desc="also remove the variance that noise shares with signal")
    confound_file = File(exists=True, desc="more columns to remove")
    confound_file_1 = File(exists=True, desc="more columns to remove")
    confound_file_2 = File(exists=True, desc="more columns to remove")
    tr = traits.Float(desc="repetition time in seconds, if the folder does not say")

    def also_reads(self) -> Iterable[Path | None]:
        labels = self.artifacts_list_file
        folder = FeatFolder.of_labels(labels).path if isdefined(labels) else labels
        return in_folder(folder, corrections=False)


class CleanerOutputSpec(TraitedSpec):
    cleaned_functional_file = File(exists=True)


class Cleaner(MetacleanInterface):
    """``fix -a``. It writes into the node's folder, so two Cleaners can share a FEAT folder."""

    input_spec = CleanerInputSpec
    output_spec = CleanerOutputSpec

    def _run_interface(self, runtime: Any) -> Any:
        labels = self.inputs.artifacts_list_file
        options = self.given("highpass", "aggressive", "tr", nthreads="num_threads")
        confounds = [*self.given("confound_file", "confound_file_1", "confound_file_2").values()]
        motion = self.inputs.cleanup_motion is not False
        if not (motion or confounds):
            options.pop("highpass", None)
        elif not FeatFolder.of_labels(labels).design_file.is_file():
            options.setdefault("highpass", _NIPYPE_HIGHPASS)
        result = metaclean.fix_apply(
            labels,
            out=Path(runtime.cwd, KEPT_FOLDER),
            motion=motion,
            confounds=confounds,
            **options,
        )
        self._results["cleaned_functional_file"] = str(result.out_file)
        return runtime
