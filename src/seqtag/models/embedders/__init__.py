"""Embedders, which turn tokens into vectors."""
