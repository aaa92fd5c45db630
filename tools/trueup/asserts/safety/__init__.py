"""The checks that a rewrite keeps every verdict. Each raises `Declined` with the reason that it may not."""
