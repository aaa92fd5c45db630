"""Build the code that takes the place of an assertion."""
