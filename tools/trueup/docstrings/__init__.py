"""The docstrings checker."""
