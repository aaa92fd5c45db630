"""Expect files on disk: their names, their format, and the only code that changes them."""
