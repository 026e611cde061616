"""Nipype nodes and workflows for metaclean."""

import os

import lazy_loader

os.environ.setdefault("NIPYPE_NO_ET", "1")  # or the first node made looks for updates online

# The public names are listed in __init__.pyi, and load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
