"""From cleaned runs to region time series, connectomes and fingerprints."""
