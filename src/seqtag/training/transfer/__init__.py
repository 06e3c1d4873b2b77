"""Learning from another model: distillation and warm start."""
