"""The readers and writers of each annotation format."""
