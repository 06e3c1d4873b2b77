"""Scoring: counts, rates, intervals and their output formats."""
