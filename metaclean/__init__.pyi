from .errors import InputError as InputError
from .io.melodic import read_decomposition as read_decomposition
from .pipeline.cleaning import clean_run as clean_run
from .pipeline.decomposing import decompose as decompose
from .pipeline.demo import demo as demo
from .pipeline.full_run import run as run
from .pipeline.labelling import label as label

__version__: str
from .connectome.comparison import compare_cleaning as compare_cleaning
from .connectome.dynamic.analysis import dynamic_fingerprint as dynamic_fingerprint
from .connectome.extraction import extract_connectome as extract_connectome
from .connectome.fingerprints import fingerprint as fingerprint
from .connectome.fnirs.extraction import fnirs_connectome as fnirs_connectome
from .training.adaptation import adapt as adapt
from .training.evaluation import evaluate as evaluate
from .training.train import train as train
from .bids.fmriprep import Fmriprep as Fmriprep
from .bids.group import summarise_dataset as summarise_dataset
from .bids.participant import clean_dataset as clean_dataset
from .bids.resources import Resources as Resources
from .bids.selection import Selection as Selection
from .bids.settings import Settings as Settings
from .io.memory import estimate_run_memory_gb as estimate_run_memory_gb
from .pipeline.fix import fix as fix
from .pipeline.fix import fix_apply as fix_apply
from .pipeline.fix import fix_classify as fix_classify
