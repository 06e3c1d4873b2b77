"""Network layers. Their constructors take sizes and sub-layers, never a config."""
