"""The graph of ATen operators that a capture produces and the translator consumes, and its scalar types."""
