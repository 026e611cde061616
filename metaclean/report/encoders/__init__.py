"""The figures of the connectome encoders."""
