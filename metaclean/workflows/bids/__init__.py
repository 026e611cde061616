"""``metaclean bids``: from fMRIPrep's derivatives to ours."""
