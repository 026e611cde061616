"""The node that decomposes, labels and cleans one run."""

from typing import Any

from nipype.interfaces.base import Directory, File, TraitedSpec, traits

import metaclean
from nipype_interfaces.base import MetacleanInterface, ThreadedInputSpec


class MetaCleanInputSpec(ThreadedInputSpec):
    in_file = File(exists=True, mandatory=True, desc="motion-corrected 4D BOLD run")
    mask = File(exists=True, desc="brain mask on the run's grid")
    tr = traits.Float(desc="repetition time in seconds; otherwise from the sidecar or header")
    dummy_scans = traits.Int(desc="leading volumes to keep out of the fit")
    dim = traits.Int(desc="number of components; a negative number caps the automatic choice")
    engine = traits.Enum("builtin", "fsl", desc="which ICA to use")
    model = File(exists=True, desc="model file; otherwise the shipped one")
    head = traits.Str(desc="which of the model's classifiers to use")
    threshold = traits.Range(0.0, 100.0, desc="percent probability of signal below which to remove")
    mode = traits.Enum("soft", "aggressive", desc="how to regress the noise out")
    motion = File(exists=True, desc="motion parameters, to remove as 24 regressors")
    highpass = traits.Float(desc="remove drifts slower than this many seconds")
    seed = traits.Int(desc="random seed")
    report = traits.Bool(desc="write the HTML report")


class MetaCleanOutputSpec(TraitedSpec):
    out_file = File(exists=True, desc="cleaned run")
    ica_dir = Directory(exists=True, desc="MELODIC folder")
    labels_file = File(exists=True, desc="labels in FIX's format")
    record_file = File(exists=True, desc="JSON record of settings and results")


class MetaClean(MetacleanInterface):
    """``metaclean run`` as a node."""

    input_spec = MetaCleanInputSpec
    output_spec = MetaCleanOutputSpec

    def _run_interface(self, runtime: Any) -> Any:
        options = self.given(
            *("mask", "tr", "dummy_scans", "dim", "engine", "model", "head", "threshold"),
            *("mode", "motion", "highpass", "seed", "report"),
            nthreads="num_threads",
        )
        files = metaclean.run(self.inputs.in_file, runtime.cwd, **options).files
        for name in ("out_file", "ica_dir", "labels_file", "record_file"):
            self._results[name] = str(getattr(files, name))
        return runtime
