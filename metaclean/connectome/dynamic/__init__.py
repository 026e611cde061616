"""Fingerprints across time scales, after Van De Ville et al., "When makes you unique"."""
