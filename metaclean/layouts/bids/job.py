"""One run's work: which images to clean, where they go, and whether that is already done."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from metaclean import __version__
from metaclean.core.errors import InputError
from metaclean.core.options.bids import OutputOptions
from metaclean.core.options.denoising import Settings, words_of
from metaclean.io import names
from metaclean.io.applied_labels import personal_labels
from metaclean.io.bold import open_bold
from metaclean.io.names import entities
from metaclean.io.references import refer_to
from metaclean.io.stamps import file_stamp
from metaclean.io.tables import read_json
from metaclean.io.timing import checked_tr
from metaclean.layouts.bids.companions import (
    Companion,
    find_companions,
    find_tissue_maps,
    is_in_place,
)
from metaclean.layouts.bids.dataset import completed_sidecar, uri_of
from metaclean.layouts.bids.discovery import BidsRun, Image, acquisition_of, echo_rank
from metaclean.layouts.bids.events import find_raw_datasets, inherited_events
from metaclean.layouts.bids.selection import in_space
from metaclean.layouts.bids.visits import decomposed_images, require_same_spaces
from metaclean.layouts.plan import Layout, Target, visit_layout

PIPELINE = "bids"


@dataclass(frozen=True)
class Job:
    """``model_stamp`` stands for the model's file, which is then read once for all jobs.

    ``visit`` is all the runs that are decomposed together, if there are several.
    """

    run: BidsRun
    out: Path
    settings: Settings
    model_stamp: str | None
    outputs: OutputOptions
    visit: tuple[BidsRun, ...] = ()

    @cached_property
    def members(self) -> list["Job"]:
        """The jobs that are done as one: those of the visit's runs, or just this."""
        return [replace(self, run=own) for own in self.visit] or [self]

    @cached_property
    def _decomposed_together(self) -> list[Image]:
        return decomposed_images(self.visit, self.folder, self._is_asked_for)

    @property
    def folder(self) -> Path:
        return self.out / self.run.folder

    @property
    def as_fmriprep(self) -> bool:
        return self.outputs.layout == "fmriprep"

    def cleaned_file(self, image: Image) -> Path:
        desc = "_desc-metaclean"
        if self.as_fmriprep:  # most versions give their surfaces no desc
            desc = "_desc-preproc" if image.is_volume or "desc" in entities(image.path) else ""
        return self.folder / f"{image.name}{desc}_bold{image.extension}"

    @property
    def record_file(self) -> Path:
        return names.sidecar_path(self.cleaned_file(self.decomposed))

    @property
    def confounds_name(self) -> str:
        """That of the table which ``--layout fmriprep`` writes."""
        is_older = self.run.confounds and self.run.confounds.name.endswith("_regressors.tsv")
        return f"{self.run.name}_desc-confounds_{'regressors' if is_older else 'timeseries'}.tsv"

    @cached_property
    def decomposed(self) -> Image:
        """The volume whose ICA cleans every space. A volume that has an ICA stays the choice."""
        if self.visit:
            return self._decomposed_together[self.visit.index(self.run)]
        volumes = self.run.require_volumes()
        earlier = [own for own in sorted(self.folder.glob("*.ica")) if self._is_own(own.stem)]
        for ica_dir in earlier:
            if ica_dir.stem not in (image.name for image in volumes):
                cause = "the image that was decomposed is gone, and labels belong to its components"
                raise InputError(ica_dir, cause, "Restore that image, or move this folder away")
        if len(earlier) > 1:
            cause = f"{earlier[0].name} is of the same run, and one decomposition cleans all of it"
            raise InputError(earlier[1], cause, "Keep one of the run's .ica folders here")

        def rank(image: Image) -> tuple[int, ...]:
            found = entities(image.name)
            return (
                not names.RunFiles(self.folder, image.name).ica_dir.is_dir(),
                echo_rank(image.echo),
                not self._is_asked_for(image),
                image.mask is None,
                # The nearer to the scanner's own grid, the smaller and the less blurred.
                "space" in found,
                found.get("space") != "T1w",
                "res" in found,
            )

        return min(volumes, key=rank)

    def _is_own(self, name: str) -> bool:
        parts = {entities(image.name).get("part") for image in self.run.images}
        is_same = acquisition_of(name) == acquisition_of(self.run.name)
        return is_same and not names.is_visit(name) and entities(name).get("part") in parts

    @property
    def _anatomy(self) -> list[Path]:
        return [Path(own) for own in self.outputs.anat_derivatives]

    @property
    def events_copy(self) -> Path:
        return self.folder / f"{self.run.name}_desc-metaclean_events.tsv"

    @cached_property
    def events(self) -> list[Path]:
        """Where the raw dataset is out of reach, our copy keeps the cleaning as it was."""
        if not self.outputs.find_events:
            return []
        raw = find_raw_datasets(self.run, self.outputs.raw_dataset)
        for dataset in (*raw, self.run.root):
            if found := inherited_events(self.run, dataset):
                return found
        return [self.events_copy] if not raw and self.events_copy.is_file() else []

    @cached_property
    def measured(self) -> tuple[Image, dict[str, Path]]:
        """The cleaned volume that confounds are computed from, and its tissue maps."""
        echo = self.decomposed.echo
        for image in (own for own in self.images if own.is_volume and own.echo == echo):
            if maps := find_tissue_maps(self.run, image, self._anatomy):
                return image, maps
        return self.decomposed, {}

    def missing_companions(self) -> dict[Path, Companion]:
        """fMRIPrep's files that are still to be linked, and their sidecars, by their new path."""
        found = find_companions(self.run, self._anatomy) if self.as_fmriprep else {}
        wanted = {self.out / place: own for place, own in found.items()}
        return {path: own for path, own in wanted.items() if not is_in_place(own, path)}

    @property
    def files(self) -> names.RunFiles:
        together = [own.name for own in self._decomposed_together] if self.visit else None
        visit = names.visit_name(together) if together else None
        return names.RunFiles(self.folder, self.decomposed.name, visit)

    @cached_property
    def images(self) -> list[Image]:
        """The decomposed image, those asked for, and those that must not be left out of date."""
        for space in self.outputs.output_spaces:
            if not any(in_space(image, space) for image in self.run.images):
                present = ", ".join(image.path.name for image in self.run.images)
                cause = f"{self.run.name} was not preprocessed in {space}"
                raise InputError("--output-spaces", cause, f"Choose among those of {present}")
        return [self.decomposed] + [
            image
            for image in sorted(self.run.images, key=lambda own: own.space if self.visit else ())
            if image != self.decomposed
            and (self._is_asked_for(image) or self.cleaned_file(image).is_file())
        ]

    def _is_asked_for(self, image: Image) -> bool:
        return not self.outputs.output_spaces or any(
            in_space(image, space) for space in self.outputs.output_spaces
        )

    def layout(self) -> Layout:
        """That of the whole visit, if the run is part of one."""
        if self.visit:
            require_same_spaces([own.images for own in self.members])
        return visit_layout([own._own_layout() for own in self.members])

    def _own_layout(self) -> Layout:
        """Every volume's header is checked here, before any work is done."""
        for path in (
            own for image in self.images for own in (image.path, image.mask, image.sidecar)
        ):
            if path and not path.exists():
                remedy = "Fetch its content, for example with `datalad get`"
                raise InputError(path, "a link to a file that is not there", remedy)
        bold, *others = [open_bold(image.path) for image in self.images if image.is_volume]
        for other in others:
            if other.n_volumes != bold.n_volumes:
                cause = f"has {other.n_volumes} volumes, but {bold.path.name} has {bold.n_volumes}"
                raise InputError(other.path, cause, "Preprocess the run again")
        if self.run.confounds is None and self.settings.dummy_scans is None:
            path = (
                self.run.root / self.run.folder / f"{self.run.name}_desc-confounds_timeseries.tsv"
            )
            remedy = "Restore it, or give --dummy-scans and ask for no confounds or censoring"
            raise InputError(path, "the run's confounds table is missing", remedy)
        return Layout(
            PIPELINE,
            [
                Target(own.path, self.cleaned_file(own), own.mask, self._sidecar(own))
                for own in self.images
            ],
            ica_dir=self.files.ica_dir,
            confounds_file=self.run.confounds,
            events=self.events,
            events_were_found=True,
            tables=f"{self.run.name}_desc-metaclean",
            report_file=self.files.report_file if self.outputs.report else None,
            t_r=self.stated_tr(),
        )

    def _sidecar(self, image: Image) -> dict[str, Any]:
        """fMRIPrep's fields, with those that the cleaning changes."""
        sources = [uri_of(path, self.run.root) for path in (image.path, image.mask) if path]
        fields = completed_sidecar(image.sidecar, image.name, sources[0])
        fields.pop("RawSources", None)
        if image.is_volume:
            fields["SkullStripped"] = bool(image.mask or fields.get("SkullStripped"))
        return fields | {"Sources": sources}

    def stated_tr(self) -> float | None:
        """The option, or else the sidecar of any space."""
        sidecars = (image.sidecar for image in self.images if image.sidecar)
        stated = {path: read_json(path).get("RepetitionTime") for path in sidecars}
        found = {
            path: checked_tr(value, path) for path, value in stated.items() if value is not None
        }
        if self.settings.tr is not None or not found:
            return self.settings.tr
        first, t_r = next(iter(found.items()))
        for path, other in found.items():
            if not math.isclose(other, t_r, rel_tol=1e-3):
                cause = f"its RepetitionTime is {other:g}, and that of {first.name} {t_r:g}"
                raise InputError(path, cause, "Correct one of them, or give --tr")
        return t_r

    @property
    def _plain_settings(self) -> dict[str, Any]:
        confounds = words_of([name.lower() for name in self.settings.confounds])
        return {**self.settings.keywords(), "model": None, "confounds": confounds}

    def signature(self) -> dict[str, Any]:
        """All that the cleaned files depend on. No path is in it, so a study may move."""
        if not self.visit:
            return self._own_signature
        return {"visit": {own.run.name: own._own_signature for own in self.members}}

    @property
    def _own_signature(self) -> dict[str, Any]:
        inputs = [path for own in self.images for path in (own.path, own.mask, own.sidecar)]
        inputs += self.measured[1].values() if self.as_fmriprep else ()
        stamps = {path.name: file_stamp(path) for path in (self.run.confounds, *inputs) if path}
        stamps |= {f"events {n}": file_stamp(own) for n, own in enumerate(self.events, start=1)}
        return {
            "metaclean": __version__,
            "settings": {**self._plain_settings, "model": self.model_stamp},
            "inputs": {
                **stamps,
                names.CORRECTIONS: file_stamp(personal_labels(self.files.ica_dir)),
            },
        }

    def read_record(self) -> dict[str, Any]:
        """The record of the last finished cleaning, or nothing."""
        try:
            record = read_json(self.record_file)
        except InputError:
            return {}
        return record if record.get("pipeline") == PIPELINE else {}

    def is_cleaned(self) -> bool:
        record = self.read_record()
        return (
            record.get("signature") == self.signature()
            and are_intact(self.folder, record["outputs"])
            and (not self.visit or self.files.visit_file.is_file())
            and (not self.outputs.report or self.files.report_file.is_file())
        )

    def connectome_key(self, atlas: Any) -> str:
        return f"{Path(atlas).name} ({self.outputs.kind})"

    def missing_connectomes(self) -> list[Any]:
        """The atlases whose connectome is absent or out of date."""
        recorded = self.read_record().get("connectomes", {})
        return [
            atlas
            for atlas in self.outputs.atlases
            if not (made := recorded.get(self.connectome_key(atlas)))
            or made["atlas"] != file_stamp(atlas)
            or not are_intact(self.folder, made["outputs"])
        ]

    def is_done(self) -> bool:
        try:
            return all(
                own.is_cleaned() and not (own.missing_connectomes() or own.missing_companions())
                for own in self.members
            )
        except (InputError, OSError):
            return False  # trying the run will say what is wrong

    def to_json(self) -> dict[str, Any]:
        """What ``reapply_run`` needs to make this job again."""
        raw = self.outputs.raw_dataset
        return {
            "folder": self.run.folder.as_posix(),
            "run": self.run.name,
            "visit": [own.name for own in self.visit],
            "settings": self._plain_settings,
            "spaces": list(self.outputs.output_spaces),
            "atlases": [
                refer_to(own, self.folder) if Path(own).is_file() else own
                for own in self.outputs.atlases
            ],
            "find_events": self.outputs.find_events,
            "raw": raw and refer_to(raw, self.folder),
            "kind": self.outputs.kind,
            "layout": self.outputs.layout,
            "anatomy": [refer_to(own, self.folder) for own in self._anatomy],
        }


def are_intact(folder: Path, stamps: dict[str, str | None]) -> bool:
    return all(file_stamp(folder / name) == stamp for name, stamp in stamps.items())
