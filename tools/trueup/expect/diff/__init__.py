"""Explain how a value differs from the stored one."""
