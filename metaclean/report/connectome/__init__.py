"""The tables and figures of the connectome commands."""
