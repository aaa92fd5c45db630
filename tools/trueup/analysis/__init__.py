"""What code means: scopes, names and their uses, within a file and across the project. No code is run."""
