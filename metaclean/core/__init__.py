"""What every layer shares: the values that pass between steps, options, errors and threads."""
