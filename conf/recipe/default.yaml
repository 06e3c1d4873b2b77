# The tuned settings are those of the tuning, model and embedder files.
name: default
