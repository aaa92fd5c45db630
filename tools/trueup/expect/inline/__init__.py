"""Inline values: find the string literal that a test passed, and rewrite it."""
