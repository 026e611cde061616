"""The tables, figures and pages of the connectome commands."""
