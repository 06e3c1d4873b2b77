"""Heads, which turn token states into scores."""
