"""Using a trained model: the tagger, its backends, evaluation and the model directory."""
