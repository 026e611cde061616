"""Learned connectomes: VarCoNet and HFMCA."""
