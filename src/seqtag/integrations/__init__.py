"""Adapters that run a model inside other libraries."""
