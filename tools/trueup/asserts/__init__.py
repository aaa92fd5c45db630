"""The asserts checker."""
