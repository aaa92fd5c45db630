"""Decide which files belong to no test, here or on any other machine."""
