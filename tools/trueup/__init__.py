"""Find and repair stale docstrings, mute assertions, templated functions and stale expect files."""

__version__ = "0.1.0"
