"""Readers, writers and splits. This package does not import torch."""
