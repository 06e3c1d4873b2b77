"""Span algorithms."""
