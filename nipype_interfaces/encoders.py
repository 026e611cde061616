"""Nodes that train, apply, tune and score connectome encoders."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

from nipype.interfaces.base import File, TraitedSpec, traits

import metaclean
from metaclean.core.options import encoders
from metaclean.io.connectome.listing import listed_files
from metaclean.io.connectome.outputs import SUMMARY_NAME
from nipype_interfaces.base import MetacleanInterface, inputs_of
from nipype_interfaces.hashing import DeepHashInputSpec


class _CohortInputSpec(DeepHashInputSpec):
    def also_reads(self) -> Iterable[Path | None]:
        if self.table:
            yield from listed_files(self.table)
        if tuned := getattr(self, "tuned", None):
            yield Path(tuned, SUMMARY_NAME)


class _TrainingInputSpec(_CohortInputSpec):
    settings = traits.Dict(traits.Str, desc="settings that override the preset, such as steps")


def _written(file_name: str, summary: str) -> File:
    return File(exists=True, desc=summary, file_name=file_name)


class _SummaryOutputSpec(TraitedSpec):
    summary_file = _written(SUMMARY_NAME, "JSON record of settings and results")


class _EncoderNode(MetacleanInterface):
    function: ClassVar[str]
    out_name: ClassVar[str] = "."

    def _run_interface(self, runtime: Any) -> Any:
        options = getattr(self.inputs, "settings", None) or {}
        out = Path(runtime.cwd, self.out_name)
        getattr(metaclean, self.function)(out=out, **{**options, **self.options()})
        for name, trait in self._outputs().items():
            if (path := Path(runtime.cwd, trait.file_name)).exists():
                self._results[name] = str(path)
        return runtime


class FitEncoderInputSpec(inputs_of(encoders.FitOptions, _TrainingInputSpec, out=None)):  # type: ignore[misc]
    pass


class FitEncoderOutputSpec(TraitedSpec):
    model = _written("encoder.safetensors", "the trained encoder")


class FitEncoder(_EncoderNode):
    """Train a connectome encoder, as ``metaclean embed fit`` does.

    Examples
    --------
    >>> from nipype import Node
    >>> from nipype_interfaces import FitEncoder
    >>> table = metaclean.example_cohort("cohort")
    >>> node = Node(FitEncoder(table=table, method="hfmca"), "fit_encoder")
    """

    input_spec = FitEncoderInputSpec
    output_spec = FitEncoderOutputSpec
    function = "fit_encoder"
    out_name = "encoder.safetensors"


class ApplyEncoderInputSpec(inputs_of(encoders.ApplyOptions, _CohortInputSpec, out=None)):  # type: ignore[misc]
    pass


class ApplyEncoderOutputSpec(_SummaryOutputSpec):
    embeddings_file = _written("embeddings.npy", "NumPy array, runs x features")
    runs_file = _written("runs.tsv", "which run each row is")
    edges_file = _written("edges.tsv", "which regions each column joins; VarCoNet only")


class ApplyEncoder(_EncoderNode):
    """Write an encoder's features of every run, as ``metaclean embed apply`` does.

    Examples
    --------
    >>> from nipype import Node
    >>> from nipype_interfaces import ApplyEncoder
    >>> table = metaclean.example_cohort("cohort")
    >>> node = Node(ApplyEncoder(table=table), "apply_encoder")
    """

    input_spec = ApplyEncoderInputSpec
    output_spec = ApplyEncoderOutputSpec
    function = "apply_encoder"


class EvaluateEncoderInputSpec(inputs_of(encoders.ReliabilityOptions, _CohortInputSpec, out=None)):  # type: ignore[misc]
    runs = traits.List(traits.CStr, desc="use only these runs, by name or number")


class EvaluateEncoderOutputSpec(_SummaryOutputSpec):
    report_file = _written("evaluation.html", "the page of the results")
    identification_file = _written("identification.tsv", "rates by pair of durations")
    variation_file = _written("variation.tsv", "each edge's variances and ICC")
    identification_figure = _written("identification.png", "the rates, drawn")
    variation_figure = _written("variation.png", "the variances and ICC, drawn")


class EvaluateEncoder(_EncoderNode):
    """Score identification and reliability, as ``metaclean embed evaluate`` does.

    Examples
    --------
    >>> from nipype import Node
    >>> from nipype_interfaces import EvaluateEncoder
    >>> table = metaclean.example_cohort("cohort")
    >>> node = Node(EvaluateEncoder(table=table, seconds=[120]), "evaluate_encoder")
    """

    input_spec = EvaluateEncoderInputSpec
    output_spec = EvaluateEncoderOutputSpec
    function = "evaluate_encoder"


class TuneEncoderInputSpec(inputs_of(encoders.TuneOptions, _TrainingInputSpec, out=None)):  # type: ignore[misc]
    pass


class TuneEncoderOutputSpec(_SummaryOutputSpec):
    model = _written("model.safetensors", "the best trial's encoder")
    trials_file = _written("trials.tsv", "each trial's settings and objective")
    trials_figure = _written("trials.png", "the objective against each setting")


class TuneEncoder(_EncoderNode):
    """Search VarCoNet's settings, as ``metaclean embed tune`` does.

    Examples
    --------
    >>> from nipype import Node
    >>> from nipype_interfaces import TuneEncoder
    >>> table = metaclean.example_cohort("cohort")
    >>> node = Node(TuneEncoder(table=table, trials=10), "tune_encoder")
    """

    input_spec = TuneEncoderInputSpec
    output_spec = TuneEncoderOutputSpec
    function = "tune_encoder"


class ProbeEncoderInputSpec(inputs_of(encoders.ProbeOptions, _TrainingInputSpec, out=None)):  # type: ignore[misc]
    pass


class ProbeEncoderOutputSpec(_SummaryOutputSpec):
    report_file = _written("probe.html", "the page of the results")
    scores_figure = _written("scores.png", "the scores in each split, drawn")
    scores_file = _written("scores.tsv", "mean scores of each kind of features")
    splits_file = _written("splits.tsv", "scores in each split")
    predictions_file = _written("predictions.tsv", "probabilities for every tested run")
    connections_file = _written("connections.tsv", "the most informative connections")
    connections_figure = _written("connections.png", "those connections, drawn")


class ProbeEncoder(_EncoderNode):
    """Cross-validate a classifier of a phenotype, as ``metaclean embed probe`` does.

    Examples
    --------
    >>> from nipype import Node
    >>> from nipype_interfaces import ProbeEncoder
    >>> table = metaclean.example_cohort("cohort")
    >>> node = Node(ProbeEncoder(table=table, label="group"), "probe_encoder")
    """

    input_spec = ProbeEncoderInputSpec
    output_spec = ProbeEncoderOutputSpec
    function = "probe_encoder"
