"""Turn a value into the text that is stored."""
