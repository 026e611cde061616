"""A run's memory, told from its header before it is scheduled."""

import math

from metaclean.core.errors import StrPath
from metaclean.io.bold import estimate_memory_gb, open_bold

_BRAIN_SHARE = 0.5  # of the field of view; more than a mask holds in any usual space
_HEADROOM_GB = 0.5  # a scheduler kills at the limit


def estimate_run_memory_gb(bold: StrPath) -> float:
    """What to ask a scheduler for, to decompose, label and clean ``bold``."""
    file = open_bold(bold)
    n_voxels = round(_BRAIN_SHARE * math.prod(file.grid.shape))
    return estimate_memory_gb(file.n_volumes, n_voxels) + _HEADROOM_GB
