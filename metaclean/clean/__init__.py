"""Removing noise components and confounds from a run, on arrays."""
