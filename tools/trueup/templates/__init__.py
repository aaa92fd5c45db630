"""Expand functions that are stamped out at import time into plain definitions."""
