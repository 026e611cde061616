from .denoise import MetaClean as MetaClean
