"""Training, adapting and evaluating the component classifier."""
