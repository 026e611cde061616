"""The node that adapts the classifier to a site."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, TraitedSpec, traits

import metaclean
from metaclean.core.options.training import AdaptOptions
from metaclean.training.entries import find_personal_labels
from nipype_interfaces.base import MetacleanInterface, inputs_of
from nipype_interfaces.hashing import DeepHashInputSpec, in_folder


class AdaptInputSpec(inputs_of(AdaptOptions, DeepHashInputSpec, out=None)):  # type: ignore[misc]
    out_file = File(
        "adapted.safetensors", usedefault=True, hash_files=False, desc="the model file to write"
    )

    def also_reads(self) -> Iterable[Path | None]:
        for folder in self.labelled or ():
            yield from (*in_folder(folder), find_personal_labels(Path(folder)))
        for folder in self.unlabelled or ():
            yield from in_folder(folder, corrections=False)


class AdaptOutputSpec(TraitedSpec):
    model_file = File(exists=True, desc="for the model input of Label or MetaClean")
    before = traits.Dict(desc="the starting model's scores on these labels")
    after = traits.Dict(desc="the adapted model's, on components that it was not fitted to")


class Adapt(MetacleanInterface):
    """Adapt the classifier to a site's labelled runs, as ``metaclean adapt`` does.

    Examples
    --------
    >>> from nipype_interfaces import Adapt
    >>> example = metaclean.example_run("example")
    >>> import pandas as pd
    >>> ica = metaclean.decompose(example.bold, "run.ica", dim=16)
    >>> table = pd.read_table(metaclean.label(ica).components_file)  # stands in for your review
    >>> table.loc[table["p_signal"].between(0.1, 0.9), "label"] = "unknown"
    >>> table.to_csv(ica / "labels.tsv", index=False)
    >>> outputs = Adapt(labelled=[ica]).run().outputs
    >>> outputs.model_file.rpartition("/")[2]
    'adapted.safetensors'
    """

    input_spec = AdaptInputSpec
    output_spec = AdaptOutputSpec

    def _run_interface(self, runtime: Any) -> Any:
        result = metaclean.adapt(out=Path(runtime.cwd, self.inputs.out_file), **self.options())
        self._results.update(
            model_file=str(result.model_file), before=result.before, after=result.after
        )
        return runtime
