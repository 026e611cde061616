"""The figures and pages of the connectome encoders."""
