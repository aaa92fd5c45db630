"""A trigger that several rules share, so that a file is searched once for all of them."""

from trueup.engine.checker import on_patterns

on_truth_or_old_name = on_patterns(r"assert(?:True|False|_\b|\w*Equals|\w*Regexp|DictContains)", "fail(?:If|Unless)")
"""`assertTrue`, `assertFalse` and the methods that Python 3.12 removed."""
