"""One run's work: which images to clean, where they go, and whether that is already done."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from metaclean import __version__
from metaclean.core.errors import InputError
from metaclean.io import names
from metaclean.io.stamps import file_stamp
from metaclean.io.tables import read_json
from metaclean.layouts.bids.discovery import SPACE_ENTITIES, BidsRun, Image, entities, without
from metaclean.layouts.bids.selection import in_space
from metaclean.workflows.bids.settings import Settings

PIPELINE = "bids"


@dataclass(frozen=True)
class Job:
    """``model_stamp`` stands for the model's file, which is then read once for all jobs."""

    run: BidsRun
    out: Path
    settings: Settings
    model_stamp: str | None
    spaces: Sequence[str] = ()
    report: bool = True
    atlases: Sequence[str] = ()
    kind: str = "pearson"

    @property
    def folder(self) -> Path:
        return self.out / self.run.folder

    def cleaned_file(self, image: Image, folder: Path | None = None) -> Path:
        return (folder or self.folder) / f"{image.name}_desc-metaclean_bold{image.extension}"

    @cached_property
    def decomposed(self) -> Image:
        """The volume whose ICA cleans every space. Once it has one, it keeps that role."""
        volumes = [image for image in self.run.images if image.is_volume]
        if not volumes:
            remedy = "Run fMRIPrep to the end, with at least one volume among its --output-spaces"
            path = self.run.root / self.run.folder / self.run.name
            raise InputError(path, "the run has no preprocessed NIfTI image to decompose", remedy)
        for ica_dir in self.folder.glob("*.ica"):
            is_this_run = self.run.name in (
                without(ica_dir.stem, *SPACE_ENTITIES, *keys) for keys in ([], ["echo"])
            )
            if is_this_run and ica_dir.stem not in (image.name for image in volumes):
                cause = "the image that was decomposed is gone, and labels belong to its components"
                raise InputError(ica_dir, cause, "Restore that image, or move this folder away")

        def rank(image: Image) -> tuple[bool, ...]:
            found = entities(image.name)
            return (
                not names.RunFiles(self.folder, image.name).ica_dir.is_dir(),
                "echo" in found and "echo" not in entities(self.run.name),
                not self._is_asked_for(image),
                image.mask is None,
                # The nearer to the scanner's own grid, the smaller and the less blurred.
                "space" in found,
                found.get("space") != "T1w",
                "res" in found,
            )

        return min(volumes, key=rank)

    @property
    def files(self) -> names.RunFiles:
        return names.RunFiles(self.folder, self.decomposed.name)

    @cached_property
    def images(self) -> list[Image]:
        """The decomposed image, those asked for, and those that must not be left out of date."""
        for space in self.spaces:
            if not any(in_space(image, space) for image in self.run.images):
                present = ", ".join(image.path.name for image in self.run.images)
                cause = f"{self.run.name} was not preprocessed in {space}"
                raise InputError("--output-spaces", cause, f"Choose among those of {present}")
        return [self.decomposed] + [
            image
            for image in self.run.images
            if image != self.decomposed
            and (self._is_asked_for(image) or self.cleaned_file(image).is_file())
        ]

    def _is_asked_for(self, image: Image) -> bool:
        return not self.spaces or any(in_space(image, space) for space in self.spaces)

    def signature(self) -> dict[str, Any]:
        """All that the cleaned files depend on. No path is in it, so a study may move."""
        inputs = [self.run.confounds, self.files.ica_dir / names.CORRECTIONS]
        inputs += [path for own in self.images for path in (own.path, own.mask, own.sidecar)]
        return {
            "metaclean": __version__,
            "settings": {**self.settings.to_json(), "model": self.model_stamp},
            "inputs": {path.name: file_stamp(path) for path in inputs if path},
        }

    def read_record(self) -> dict[str, Any]:
        """The record of the last finished cleaning, or nothing."""
        try:
            record = read_json(self.files.record_file)
        except InputError:
            return {}
        return record if record.get("pipeline") == PIPELINE else {}

    def is_cleaned(self) -> bool:
        record = self.read_record()
        return (
            record.get("signature") == self.signature()
            and are_intact(self.folder, record["outputs"])
            and (not self.report or self.files.report_file.is_file())
        )

    def connectome_key(self, atlas: str) -> str:
        return f"{Path(atlas).name} ({self.kind})"

    def missing_connectomes(self) -> list[str]:
        """The atlases whose connectome is absent or out of date."""
        recorded = self.read_record().get("connectomes", {})
        return [
            atlas
            for atlas in self.atlases
            if not (made := recorded.get(self.connectome_key(atlas)))
            or made["atlas"] != file_stamp(atlas)
            or not are_intact(self.folder, made["outputs"])
        ]

    def is_done(self) -> bool:
        try:
            return self.is_cleaned() and not self.missing_connectomes()
        except (InputError, OSError):
            return False  # trying the run will say what is wrong

    def to_json(self) -> dict[str, Any]:
        """What ``reapply_run`` needs to make this job again."""
        return {
            "root": str(self.run.root),
            "folder": self.run.folder.as_posix(),
            "run": self.run.name,
            "settings": self.settings.to_json(),
            "spaces": list(self.spaces),
            "atlases": list(self.atlases),
            "kind": self.kind,
        }


def stamps_of(folder: Path, paths: Sequence[Path]) -> dict[str, str | None]:
    return {path.relative_to(folder).as_posix(): file_stamp(path) for path in sorted(paths)}


def are_intact(folder: Path, stamps: dict[str, str | None]) -> bool:
    return all(file_stamp(folder / name) == stamp for name, stamp in stamps.items())
