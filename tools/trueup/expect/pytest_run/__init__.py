"""Start and follow a pytest run: choose its tests, and gather what they compared."""
