"""Training, with the `train` extra."""
