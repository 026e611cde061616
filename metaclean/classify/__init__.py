"""Labelling components as signal or noise with the three-branch network."""
