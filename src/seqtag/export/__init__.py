"""Exporting a model to ONNX, and the contract test of components, which includes an export."""
