from .denoise import MetaClean as MetaClean
from .adaptation import Adapt as Adapt
from .denoise import Clean as Clean
from .denoise import Decompose as Decompose
from .denoise import Label as Label
from .workflows import init_metaclean_wf as init_metaclean_wf
