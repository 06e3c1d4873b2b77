"""Composing and validating the config of a run."""
