"""What one file says: its text, its tree, and the positions that link them."""
