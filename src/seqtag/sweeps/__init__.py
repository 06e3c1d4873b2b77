"""Sweeps: points, jobs, launchers and the comparison table."""
