"""Kinds of folders. Each finds a run's inputs and names its outputs, and does nothing else."""
