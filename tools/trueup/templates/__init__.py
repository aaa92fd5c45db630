"""The templates checker."""
