"""Decoders: from the scores of a head to spans with probabilities. They work on numpy arrays."""
