"""`--verify`: run the tests before and after the fixes."""
