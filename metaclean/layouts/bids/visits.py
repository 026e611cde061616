"""``--multi-run``: which runs are one visit, and in which space they are decomposed."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from metaclean.core.errors import InputError
from metaclean.io.names import entities, visit_name
from metaclean.layouts.bids.discovery import BidsRun, Image, echo_rank

_REMEDY = "Choose spaces with --output-spaces, or runs with --task-id"


def group_visits(runs: Sequence[BidsRun]) -> list[list[BidsRun]]:
    """A visit is a subject's session. A run with no volume stays alone, so that it fails alone."""
    visits: dict[object, list[BidsRun]] = defaultdict(list)
    for run in runs:
        visits[run.folder if run.volumes else run.name].append(run)
    return list(visits.values())


def decomposed_images(
    runs: Sequence[BidsRun], folder: Path, is_asked_for: Callable[[Image], bool]
) -> list[Image]:
    """Each run's volume in one space. A space that has an ICA in ``folder`` stays the choice."""
    by_space: dict[tuple[str, ...], list[Image]] = defaultdict(list)
    for image in (own for run in runs for own in run.volumes):
        by_space[image.space].append(image)
    if not (shared := [images for images in by_space.values() if len(images) == len(runs)]):
        cause = f"{', '.join(run.name for run in runs)} have no volume in a common space"
        raise InputError("--multi-run", cause, "Choose runs with --task-id or --bids-filter-file")

    def rank(images: list[Image]) -> tuple[object, ...]:
        found = entities(images[0].name)
        return (
            not (folder / f"{visit_name([own.name for own in images])}.ica").is_dir(),
            not is_asked_for(images[0]),
            "space" not in found,  # on the scanner's grid, each run is aligned only to itself
            echo_rank(images[0].echo),
            found.get("space") != "T1w",
            "res" in found,
        )

    return min(shared, key=rank)


def require_same_spaces(each_run: Sequence[Sequence[Image]]) -> None:
    """Each run's images to clean, the decomposed one first."""
    for images in each_run:
        is_aligned = "space" in entities(images[0].name)
        for image in images[1:]:
            if is_aligned and "space" not in entities(image.name):
                cause = "on the scanner's grid it is not aligned to the visit's other runs"
                raise InputError(image.path, cause, _REMEDY)
            for others in each_run:
                if image.space not in (own.space for own in others):
                    raise InputError(image.path, f"{others[0].name} lacks this space", _REMEDY)
