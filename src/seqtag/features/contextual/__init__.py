"""Contextual features: the first layers of a pretrained transformer, frozen and quantized to int8."""
