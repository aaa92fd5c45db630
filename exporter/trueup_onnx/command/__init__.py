"""The `trueup-onnx` command."""
