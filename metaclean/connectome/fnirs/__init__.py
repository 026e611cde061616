"""Connectomes from functional near-infrared spectroscopy, after Novi et al. (2023)."""
