"""ATen operators in terms of ONNX nodes, a module for each family. The registry imports every module here."""
