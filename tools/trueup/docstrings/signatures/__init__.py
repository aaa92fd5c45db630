"""What a caller can pass to a function or class."""
