"""fMRIPrep's derivatives, and ours."""
