"""Linear-chain algorithms."""
