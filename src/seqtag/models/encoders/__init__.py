"""Encoders, which give each token its context."""
