"""Models, each an embedder, an encoder and a head."""
