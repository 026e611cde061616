from .connectome import CompareCleaning as CompareCleaning
from .connectome import Connectome as Connectome
from .connectome import DynamicFingerprint as DynamicFingerprint
from .connectome import Fingerprint as Fingerprint
from .connectome import FnirsConnectome as FnirsConnectome
from .denoise import MetaClean as MetaClean
