"""From a cleaned run on to its connectomes."""

from metaclean.core.errors import InputError
from metaclean.io.atomic import write_json
from metaclean.io.connectome.atlas import SurfaceAtlas, load_atlas
from metaclean.io.connectome.spaces import ANY_MNI, placement_of, require_same_space
from metaclean.io.images import open_image
from metaclean.io.names import entities
from metaclean.io.stamps import file_stamp, stamps_of
from metaclean.layouts.bids.discovery import Image, echo_rank
from metaclean.layouts.bids.job import Job
from metaclean.workflows.connectome.extraction import extract_connectome

# FSL's template, in which the named atlases are drawn. Other MNI templates are millimetres off.
_NAMED_ATLAS_SPACE = "MNI152NLin6Asym"


def add_connectome(job: Job, atlas: str, nthreads: int | None) -> None:
    """Parcellate the cleaned image that is in the atlas's space, and note it in the record."""
    image = _image_in_space_of(job, atlas)
    files = extract_connectome(
        job.cleaned_file(image),
        job.folder,
        atlas=atlas,
        kind=job.outputs.kind,
        mask=image.mask,
        motion=job.run.confounds,
        figure=job.outputs.report,
        nthreads=nthreads,
    )
    written = list(job.folder.glob(f"{files.prefix}_*"))
    record = job.read_record()
    made = {"atlas": file_stamp(atlas), "outputs": stamps_of(job.folder, written)}
    record.setdefault("connectomes", {})[job.connectome_key(atlas)] = made
    write_json(job.record_file, record)


def _image_in_space_of(job: Job, path: str) -> Image:
    atlas = load_atlas(path)
    # By name, so that every run of a study gives the same space.
    images = sorted(job.images, key=lambda image: (echo_rank(image.echo), image.name))
    if isinstance(atlas, SurfaceAtlas):
        fitting = [image for image in images if image.is_cifti]
    else:
        own_space = _NAMED_ATLAS_SPACE if atlas.placement.space == ANY_MNI else None
        ranks = {}
        for image in (image for image in images if image.is_volume):
            space = entities(image.name).get("space", "boldref")
            placement = placement_of(open_image(image.path), space)
            try:
                require_same_space(atlas.placement, placement)
            except InputError:
                continue
            is_on_grid = placement.grid.matches(atlas.placement.grid)
            is_own = space == (own_space or atlas.placement.space)
            ranks[image] = (echo_rank(image.echo), not is_own, not is_on_grid)
        fitting = sorted(ranks, key=ranks.__getitem__)
    if not fitting:
        cause = f"no cleaned image of {job.run.name} is in this atlas's space"
        remedy = "Give an atlas in one of the run's spaces, with that space-<label> in its name"
        raise InputError(path, cause, remedy)
    return fitting[0]
