"""Probabilistic ICA (Beckmann and Smith, 2004), on arrays."""
