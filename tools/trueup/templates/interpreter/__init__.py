"""An abstract interpreter: it follows import-time code without running it, and records what that code would store."""
