"""Synthetic runs with a known truth, on the ICBM 152 tissue maps that nilearn bundles."""
