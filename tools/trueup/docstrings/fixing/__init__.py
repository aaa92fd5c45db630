"""Edits to a docstring, and the check that they change nothing else."""
