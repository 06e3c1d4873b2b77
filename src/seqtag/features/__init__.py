"""Tokens to arrays: vocabularies, subwords and vectors. No torch is used here."""
