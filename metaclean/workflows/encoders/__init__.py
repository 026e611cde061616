"""The jobs of ``metaclean embed``."""
