"""The arguments of `export`: the example inputs, their names and dynamic dimensions, and the caller's model."""
