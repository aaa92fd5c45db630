"""`trueup docstrings`: the arguments that a docstring lists, against those that a caller can pass."""
