from .hfmca import HFMCA as HFMCA
from .models import embed_cohort as embed_cohort
from .models import load_encoder as load_encoder
from .models import make_encoder as make_encoder
from .models import save_encoder as save_encoder
from .varconet import VarCoNet as VarCoNet
