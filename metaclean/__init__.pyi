from .errors import InputError as InputError
from .io.melodic import read_decomposition as read_decomposition
from .pipeline.cleaning import clean_run as clean_run
from .pipeline.decomposing import decompose as decompose
from .pipeline.demo import demo as demo
from .pipeline.full_run import run as run
from .pipeline.labelling import label as label

__version__: str
from .training.adaptation import adapt as adapt
from .training.evaluation import evaluate as evaluate
from .training.train import train as train
