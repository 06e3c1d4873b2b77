"""Training runs and sweeps. Lightning and Hydra live here alone."""
