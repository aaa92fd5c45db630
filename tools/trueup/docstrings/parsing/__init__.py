"""What a docstring says, and where. There is a module for each style."""
