"""Nodes that train, apply, tune and score connectome encoders."""

from pathlib import Path
from typing import Any, ClassVar

from nipype.interfaces.base import Directory, File, TraitedSpec, traits

from metaclean import encoders
from metaclean.encoders.settings import CONTROLS, METHODS, PRESETS, SCHEMES
from nipype_interfaces.base import MetacleanInterface, ThreadedInputSpec


class _CohortInputSpec(ThreadedInputSpec):
    table = traits.Either(
        File(exists=True),
        Directory(exists=True),
        mandatory=True,
        desc="table of participant_id, run, path and tr, or a `bids` output folder",
    )
    atlas = traits.Str(desc="which atlas, if the folder holds several")
    device = traits.Str(desc="cpu or cuda")


class _TrainingInputSpec(_CohortInputSpec):
    preset = traits.Enum(*PRESETS, desc="paper gives the published sizes")
    settings = traits.Dict(traits.Str, desc="settings that override the preset, such as steps")
    seed = traits.Int(desc="random seed")


class _EncoderNode(MetacleanInterface):
    """Hands its inputs to one function of ``metaclean.encoders``, under the same names."""

    function: ClassVar[str]
    out_name: ClassVar[str] = "."
    files: ClassVar[dict[str, str]]

    def _run_interface(self, runtime: Any) -> Any:
        names = set(self.inputs.copyable_trait_names()) - {"num_threads"}
        options = self.given(*names, nthreads="num_threads")
        options = {**options.pop("settings", {}), **options}
        getattr(encoders, self.function)(out=Path(runtime.cwd, self.out_name), **options)
        paths = {key: Path(runtime.cwd, name) for key, name in self.files.items()}
        self._results = {key: str(path) for key, path in paths.items() if path.exists()}
        return runtime


class FitEncoderInputSpec(_TrainingInputSpec):
    method = traits.Enum(*METHODS, desc="which encoder")
    tuned = File(exists=True, desc="TuneEncoder's summary_file, whose settings to use")
    model = File(exists=True, desc="a trained model to start from")
    label = traits.Str(desc="fine-tune to predict this column")


class FitEncoderOutputSpec(TraitedSpec):
    model = File(exists=True, desc="the trained encoder")


class FitEncoder(_EncoderNode):
    """``metaclean embed fit`` as a node."""

    input_spec = FitEncoderInputSpec
    output_spec = FitEncoderOutputSpec
    function = "fit_encoder"
    out_name = "encoder.safetensors"
    files: ClassVar = {"model": out_name}


class _SummaryOutputSpec(TraitedSpec):
    summary_file = File(exists=True, desc="JSON record of settings and results")


class ApplyEncoderInputSpec(_CohortInputSpec):
    model = File(exists=True, mandatory=True, desc="a trained encoder")


class ApplyEncoderOutputSpec(_SummaryOutputSpec):
    embeddings_file = File(exists=True, desc="NumPy array, runs x features")
    runs_file = File(exists=True, desc="which run each row is")
    edges_file = File(desc="which regions each column joins; VarCoNet only")


class ApplyEncoder(_EncoderNode):
    """``metaclean embed apply`` as a node."""

    input_spec = ApplyEncoderInputSpec
    output_spec = ApplyEncoderOutputSpec
    function = "apply_encoder"
    files: ClassVar = {
        "summary_file": "summary.json",
        "embeddings_file": "embeddings.npy",
        "runs_file": "runs.tsv",
        "edges_file": "edges.tsv",
    }


class EvaluateEncoderInputSpec(ApplyEncoderInputSpec):
    seconds = traits.List(traits.Float, desc="window lengths")
    windows = traits.Int(desc="windows of each length in a run")
    runs = traits.List(traits.Either(traits.Str, traits.Int), desc="use only these runs")


class EvaluateEncoderOutputSpec(_SummaryOutputSpec):
    identification_file = File(exists=True, desc="rates by pair of durations")
    variation_file = File(exists=True, desc="each edge's variances and ICC")
    identification_figure = File(exists=True)
    variation_figure = File(exists=True)


class EvaluateEncoder(_EncoderNode):
    """``metaclean embed evaluate`` as a node."""

    input_spec = EvaluateEncoderInputSpec
    output_spec = EvaluateEncoderOutputSpec
    function = "evaluate_encoder"
    files: ClassVar = {
        "summary_file": "summary.json",
        "identification_file": "identification.tsv",
        "variation_file": "variation.tsv",
        "identification_figure": "identification.png",
        "variation_figure": "variation.png",
    }


class TuneEncoderInputSpec(_TrainingInputSpec):
    trials = traits.Int(desc="settings to try")


class TuneEncoderOutputSpec(_SummaryOutputSpec):
    model = File(exists=True, desc="the best trial's encoder")
    trials_file = File(exists=True, desc="each trial's settings and objective")
    trials_figure = File(exists=True)


class TuneEncoder(_EncoderNode):
    """``metaclean embed tune`` as a node."""

    input_spec = TuneEncoderInputSpec
    output_spec = TuneEncoderOutputSpec
    function = "tune_encoder"
    files: ClassVar = {
        "summary_file": "summary.json",
        "model": "model.safetensors",
        "trials_file": "trials.tsv",
        "trials_figure": "trials.png",
    }


class ProbeEncoderInputSpec(FitEncoderInputSpec):
    label = traits.Str(mandatory=True, desc="the table's column to predict")
    positive = traits.Str(desc="the class that F1 and the connections are about")
    site = traits.Str(desc="the column of sites")
    schemes = traits.List(traits.Enum(*SCHEMES), desc="how to hold people out")
    folds = traits.Int(desc="folds of k-fold")
    repeats = traits.Int(desc="repeats of k-fold")
    controls = traits.List(traits.Enum(*CONTROLS), desc="also score the encoder in these forms")


class ProbeEncoderOutputSpec(_SummaryOutputSpec):
    scores_file = File(exists=True, desc="mean scores of each kind of features")
    splits_file = File(exists=True, desc="scores in each split")
    predictions_file = File(exists=True, desc="probabilities for every tested run")
    connections_file = File(exists=True, desc="the most informative connections")
    connections_figure = File(exists=True)


class ProbeEncoder(_EncoderNode):
    """``metaclean embed probe`` as a node."""

    input_spec = ProbeEncoderInputSpec
    output_spec = ProbeEncoderOutputSpec
    function = "probe_encoder"
    files: ClassVar = {
        "summary_file": "summary.json",
        "scores_file": "scores.tsv",
        "splits_file": "splits.tsv",
        "predictions_file": "predictions.tsv",
        "connections_file": "connections.tsv",
        "connections_figure": "connections.png",
    }
