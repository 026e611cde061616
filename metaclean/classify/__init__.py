"""Labelling components as signal or noise with the three-branch network."""

from pathlib import Path

# Models of the first architecture read maps at 4 mm whatever the brain's size, and fewer measures.
FIRST_ARCHITECTURE, ARCHITECTURE = 2, 3
SHIPPED_MODEL = Path(__file__).with_name("default.safetensors")
