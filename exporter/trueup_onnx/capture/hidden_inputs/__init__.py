"""What a model may read that is no input of the file, and that a capture would take for a constant."""
