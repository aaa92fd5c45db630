"""Every private name, frame and patch of PyTorch that the exporter relies on."""
