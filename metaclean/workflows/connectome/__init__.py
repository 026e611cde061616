"""From cleaned runs to connectomes, and from cohorts to fingerprints."""
