"""``metaclean fetch-atlas``: download atlases beforehand, for a machine without a network."""

from pathlib import Path

from metaclean.core.options.connectome import FetchOptions
from metaclean.core.options.declare import with_options
from metaclean.core.runtime import log
from metaclean.io.connectome.named_atlases import fetch_atlas


@with_options(FetchOptions)
def fetch_atlases(options: FetchOptions) -> None:
    for name in options.names:
        log.info("%s is at %s", name, fetch_atlas(name, options.out).image)
    if options.out:
        log.info("Set NILEARN_DATA to %s where you use them", Path(options.out).absolute())
