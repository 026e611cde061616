"""The files of connectomes: atlases, series, cohorts and fNIRS recordings."""
