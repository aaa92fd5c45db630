"""Make assertions show their values, and move suites between unittest and pytest, without changing a verdict."""
