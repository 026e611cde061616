"""Labelling components as signal or noise with the three-branch network."""

from pathlib import Path

SHIPPED_MODEL = Path(__file__).with_name("default.safetensors")
