"""Self-contained HTML pages: one for each run, and one for a group."""
