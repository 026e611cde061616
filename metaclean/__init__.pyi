from .errors import InputError as InputError
from .io.melodic import read_decomposition as read_decomposition
from .pipeline.cleaning import clean_run as clean_run
from .pipeline.decomposing import decompose as decompose
from .pipeline.demo import demo as demo
from .pipeline.full_run import run as run
from .pipeline.group_report import report_group as report_group
from .pipeline.labelling import label as label
from .pipeline.reporting import write_report as write_report
from .pipeline.reviewing import apply_corrections as apply_corrections
from .pipeline.reviewing import review as review

__version__: str
from .connectome.comparison import compare_cleaning as compare_cleaning
from .connectome.dynamic.analysis import dynamic_fingerprint as dynamic_fingerprint
from .connectome.extraction import extract_connectome as extract_connectome
from .connectome.fingerprints import fingerprint as fingerprint
from .connectome.fnirs.extraction import fnirs_connectome as fnirs_connectome
from .training.adaptation import adapt as adapt
from .training.evaluation import evaluate as evaluate
from .training.train import train as train
