"""The Lightning module, data module, callbacks and devices."""
