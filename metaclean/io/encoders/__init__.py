"""The files of the connectome encoders."""
