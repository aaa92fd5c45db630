"""Building blocks that the symbolic functions share."""
