"""How code is changed: edits, the lines and imports around them, and declining a fix."""
