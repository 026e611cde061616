"""Reviewing a whole study: each run's state, the queue, adapting, and the served pages."""
